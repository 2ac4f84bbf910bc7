import { setMaxListeners } from "node:events";
import { abortable, LinkedAbort } from "../../core/async.js";
import { checkSignal } from "../../core/options.js";
import type { Sender } from "./sender.js";

/** Aborts when the call's signal or any of the client's does, or the client is closed. Release it after use. */
export function scopeOf(sender: Sender, signal: AbortSignal | undefined): LinkedAbort {
  checkSignal(signal);
  // Many calls rightly share one signal, and Node would warn of a leak past ten.
  if (signal) setMaxListeners(0, signal);
  return new LinkedAbort(signal, ...sender.signals, sender.identity.signal);
}

/** Waits for work until the scope aborts. Work that others share ignores the signal, and goes on. */
export async function waitFor<T>(
  sender: Sender,
  signal: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const scope = scopeOf(sender, signal);
  try {
    scope.signal.throwIfAborted();
    return await abortable(work(scope.signal), scope.signal);
  } finally {
    scope.release();
  }
}
