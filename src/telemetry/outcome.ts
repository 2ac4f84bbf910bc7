import { isFailedFetch } from "../core/errors.js";
import type { RunReport } from "../core/instruments.js";

/** A conflict or an abort is no fault of the run. */
export function isFailure(result: RunReport["result"]): boolean {
  return result === "error" || result === "terminal" || result === "timeout";
}

/** What Go would have panicked on. */
export function isBug(error: unknown): boolean {
  return [TypeError, RangeError, ReferenceError].some((bug) => error instanceof bug) && !isFailedFetch(error);
}
