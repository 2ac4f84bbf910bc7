import { setMaxListeners } from "node:events";
import type { Clock } from "./clock.js";
import { toError } from "./errors.js";

export interface Deferred<T> {
  readonly promise: Promise<T>;
  readonly resolve: (value: T) => void;
  readonly reject: (reason: unknown) => void;
}

const once = { once: true };

export function ignore(): void {
  // Stands where an outcome is handled elsewhere.
}

/** A promise settled from outside. Rejecting it while nobody waits is not an unhandled rejection. */
export function deferred<T = void>(): Deferred<T> {
  let resolve: Deferred<T>["resolve"] = ignore;
  let reject: Deferred<T>["reject"] = ignore;
  const promise = new Promise<T>((onValue, onError) => {
    resolve = onValue;
    reject = onError;
  });
  promise.catch(ignore);
  return { promise, resolve, reject };
}

/** What can end a wait. Given a `LinkedAbort` itself, and not its signal, a wait costs much less. */
export type AbortSource = AbortSignal | LinkedAbort;

/** Calls back when the signal aborts, at once if it has. The result removes the listener. */
export function onAbort(signal: AbortSource | undefined, callback: () => void): () => void {
  if (signal?.aborted) callback();
  if (!signal || signal.aborted) return ignore;
  if (signal instanceof LinkedAbort) return signal.listen(callback);
  signal.addEventListener("abort", callback, once);
  return () => signal.removeEventListener("abort", callback);
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, () => resolve()));
}

/** Stops waiting for a promise when the signal aborts. The work behind it goes on. */
export function abortable<T>(promise: Promise<T>, signal: AbortSource | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const release = onAbort(signal, () => reject(toError(signal.reason)));
    promise.then(resolve, reject).finally(release).catch(ignore);
  });
}

/** Whether a promise settles in time, either way. It leaves no timer behind, even if the signal ends the wait. */
export function settlesWithin(
  clock: Clock,
  ms: number,
  promise: Promise<unknown>,
  signal?: AbortSignal,
): Promise<boolean> {
  const verdict = deferred<boolean>();
  const cancel = clock.after(ms, () => verdict.resolve(false));
  const settled = () => verdict.resolve(true);
  promise.then(settled, settled);
  return abortable(verdict.promise, signal).finally(cancel);
}

/**
 * An AbortController that also aborts with any of its parents, until released.
 * `AbortSignal.any` is no substitute: on Node 20 a long-lived parent retains every signal made from it.
 */
export class LinkedAbort {
  /** Made on first use, as it is costly, and most requests end without anybody having asked for a signal. */
  #controller: AbortController | undefined;
  #listeners: Set<() => void> | undefined;
  readonly #links: (() => void)[] = [];

  constructor(...parents: (AbortSource | undefined)[]) {
    for (const parent of parents) {
      if (parent && !this.aborted) this.#links.push(onAbort(parent, () => this.abort(parent.reason)));
    }
  }

  get signal(): AbortSignal {
    return this.#made().signal;
  }

  get aborted(): boolean {
    return this.#controller?.signal.aborted ?? false;
  }

  get reason(): unknown {
    return this.#controller?.signal.reason as unknown;
  }

  throwIfAborted(): void {
    this.#controller?.signal.throwIfAborted();
  }

  /** The part of `onAbort` for an abort that is yet to come. The callback must not throw. */
  listen(callback: () => void): () => void {
    (this.#listeners ??= new Set()).add(callback);
    return () => this.#listeners?.delete(callback);
  }

  abort(reason?: unknown): void {
    this.release();
    this.#made().abort(reason);
    for (const listener of this.#listeners ?? []) {
      this.#listeners?.delete(listener);
      listener();
    }
  }

  release(): void {
    while (this.#links.length > 0) this.#links.pop()?.();
  }

  #made(): AbortController {
    if (this.#controller) return this.#controller;
    this.#controller = new AbortController();
    // Many waits rightly share one signal, and Node would warn of a leak past ten.
    setMaxListeners(0, this.#controller.signal);
    return this.#controller;
  }
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === "function";
}
