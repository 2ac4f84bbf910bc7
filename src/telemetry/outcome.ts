import type { RunReport } from "../core/instruments.js";

/** A conflict or an abort is no fault of the run. */
export function isFailure(result: RunReport["result"]): boolean {
  return result === "error" || result === "terminal" || result === "timeout";
}

/** Only a failed fetch has its cause added. Another error may wrap one in order to hide what that quotes. */
export function messageOf(error: Error): string {
  // Users' code can put anything in `message`, and a hook must not throw.
  const { message }: { readonly message: unknown } = error;
  if (typeof message !== "string") return "";
  if (!isFailedFetch(error)) return message;
  // When several addresses were tried, there is only a code.
  return `${message}: ${error.cause.message || (error.cause.code ?? error.cause.name)}`;
}

/** What Go would have panicked on. */
export function isBug(error: unknown): boolean {
  return [TypeError, RangeError, ReferenceError].some((bug) => error instanceof bug) && !isFailedFetch(error);
}

/** `fetch` reports a network's failure as a TypeError, with the reason in its cause. */
function isFailedFetch(error: unknown): error is TypeError & { cause: NodeJS.ErrnoException } {
  return (
    error instanceof TypeError &&
    error.cause instanceof Error &&
    /^(fetch failed|terminated)$/.test(error.message)
  );
}
