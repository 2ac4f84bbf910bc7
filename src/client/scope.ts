import { setMaxListeners } from "node:events";
import { abortable, LinkedAbort } from "../core/async.js";
import { UsageError } from "../core/errors.js";
import type { Sender } from "./caller.js";

/** Aborts when the call's signal or any of the client's does, or the client is closed. Release it after use. */
export function scopeOf(sender: Sender, signal: AbortSignal | undefined): LinkedAbort {
  if (signal !== undefined && !(signal instanceof EventTarget)) {
    throw new UsageError("signal must be an AbortSignal, such as an AbortController's signal.");
  }
  const signals = [...(signal ? [signal] : []), ...sender.signals];
  // Many calls rightly share one signal, and Node would warn of a leak past ten.
  if (signals.length > 0) setMaxListeners(0, ...signals);
  return new LinkedAbort(...signals, sender.identity.signal);
}

/** Waits for work that others may share, so an abort ends only the wait. */
export async function waitFor<T>(
  sender: Sender,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T> {
  const scope = scopeOf(sender, signal);
  try {
    scope.signal.throwIfAborted();
    return await abortable(work(), scope.signal);
  } finally {
    scope.release();
  }
}
