import type { RunReport } from "../core/instruments.js";

/** A conflict or an abort is no fault of the run. */
export function isFailure(result: RunReport["result"]): boolean {
  return result === "error" || result === "terminal" || result === "timeout";
}

/** Users' code can put anything in `message`, and a hook must not throw. */
export function messageOf({ message }: { readonly message: unknown }): string {
  return typeof message === "string" ? message : "";
}
