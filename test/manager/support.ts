import { defineController } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { expect } from "vitest";

export { deferred, whenAborted } from "../../src/core/async.js";

/** Tries often, and is not lost however slow the machine is. */
export const sturdyLease = { leaseMs: 600_000, renewDeadlineMs: 300_000, retryMs: 100 };

/** A ConfigMap controller that notes the name of each object it runs for. */
export function recorder(name, { reconcile, ...options } = {}) {
  const seen = [];
  const controller = defineController({
    name,
    for: ConfigMap,
    ...options,
    reconcile(object, ctx) {
      seen.push(object.metadata.name);
      return reconcile?.(object, ctx);
    },
  });
  return { controller, seen, sees: (key) => expect.poll(() => seen).toContain(key) };
}

/** A source that yields nothing, and throws what the promise resolves to. */
export function failsWith(promise) {
  return () => ({ [Symbol.asyncIterator]: () => ({ next: async () => Promise.reject(await promise) }) });
}

/** Lets a test ask whether a promise has settled yet. */
export function track(promise) {
  const state = { settled: false, promise };
  const settle = () => (state.settled = true);
  promise.then(settle, settle);
  return state;
}
