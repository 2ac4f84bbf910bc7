import type { RunContext } from "../index.js";
import type { Plan } from "./plan.js";

export const failureReason = "FailedToUpdateEndpointSlices";

/** Publishes one Service's Events, each when its news first holds rather than in every run. */
export class Announcer {
  #warning: string | undefined;
  #autoHints: Plan["autoHints"] = [];

  announce({ warnings, autoHints }: Plan, ctx: RunContext): void {
    const [first] = warnings;
    const warning = first && warnings.length > 1 ? `${first} (and ${warnings.length - 1} more)` : first;
    if (warning && warning !== this.#warning) {
      ctx.log.warn(warning);
      ctx.event("Warning", failureReason, warning);
    }
    this.#warning = warning;

    const disabled = (addressType: string, problem: string) =>
      ctx.event(
        "Warning",
        "TopologyAwareHintsDisabled",
        `${addressType} endpoints have no hints: ${problem}`,
      );
    for (const { addressType, problem } of autoHints) {
      if (this.#autoHints.some((last) => last.addressType === addressType && last.problem === problem))
        continue;
      if (problem) disabled(addressType, problem);
      else ctx.event("Normal", "TopologyAwareHintsEnabled", `${addressType} endpoints have hints`);
    }
    for (const { addressType, problem } of autoHints.length === 0 ? this.#autoHints : []) {
      if (!problem) disabled(addressType, "the topology mode is no longer Auto");
    }
    this.#autoHints = autoHints;
  }
}
