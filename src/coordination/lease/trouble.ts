import { ApiError, ForbiddenError, NotFoundError, toError } from "../../core/errors.js";
import type { Setting } from "./setting.js";

/** Logs why something that is tried again and again fails: once for each cause, and once when it recovers. */
export class Trouble {
  readonly #setting: Setting;
  readonly #action: string;
  readonly #verbs: readonly string[];
  readonly #reported = new Set<string>();

  /** `action` is worded to follow "cannot". `verbs` are all that the mode needs, so one fix is enough. */
  constructor(setting: Setting, action: string, verbs: readonly string[]) {
    this.#setting = setting;
    this.#action = action;
    this.#verbs = verbs;
  }

  report(thrown: unknown): void {
    const err = toError(thrown);
    const cause = err instanceof ApiError ? String(err.code) : "network";
    if (this.#reported.has(cause)) return;
    this.#reported.add(cause);
    const remedy = this.#remedyFor(err);
    const { logger } = this.#setting;
    if (remedy) logger.error({ err }, `Cannot ${this.#action}. ${remedy} No restart is needed.`);
    else logger.warn({ err }, `Cannot ${this.#action}; still trying`);
  }

  clear(): void {
    if (this.#reported.size > 0) this.#setting.logger.info(`Able to ${this.#action} again`);
    this.#reported.clear();
  }

  #remedyFor(error: Error): string | undefined {
    const { namespace } = this.#setting.store;
    const details = error instanceof ApiError ? error.status.details : undefined;
    if (error instanceof NotFoundError && details?.kind === "namespaces") {
      return `The namespace "${namespace}" does not exist: create it.`;
    }
    if (!(error instanceof ForbiddenError)) return undefined;
    if (details?.causes?.some(({ reason }) => reason === "NamespaceTerminating")) {
      return `The namespace "${namespace}" is being deleted: create it again once it has gone.`;
    }
    return `Grant ${this.#verbs.join(", ")} on leases.coordination.k8s.io in the namespace "${namespace}".`;
  }
}
