// What `ctx.remember` keeps for one object, and how it is disposed of.
import { ignore } from "../../core/async.js";
import { toError } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import { checkFunction } from "../../core/options.js";

/** Starts the disposal of a remembered value, and never throws. */
export type Dispose = (value: unknown) => void;

export class Memory {
  readonly #dispose: Dispose;
  /** The map is weak, so that a function made anew in each run leaks nothing. */
  readonly #values = new WeakMap<object, unknown>();
  /** The values that may need disposing of, which a weak map could not list, under the function of each. */
  readonly #disposables = new Map<WeakRef<object>, unknown>();
  /** For the code of each function, the run that first passed it. */
  readonly #firstRuns = new Map<string, number>();

  constructor(dispose: Dispose) {
    this.#dispose = dispose;
  }

  /** `onFutile` is called if `create` is a new function with the same code as one from an earlier run. */
  remember(create: () => unknown, run: number, onFutile: () => void): unknown {
    checkFunction("ctx.remember", "its argument", create);
    if (this.#values.has(create)) return this.#values.get(create);
    const code = String(create);
    if ((this.#firstRuns.get(code) ?? run) !== run) onFutile();
    else this.#firstRuns.set(code, run);

    const value = create();
    this.#values.set(create, value);
    const maker = new WeakRef(create);
    if (value instanceof Promise || disposerOf(value)) this.#disposables.set(maker, value);
    if (value instanceof Promise) this.#follow(value, maker, code);
    return value;
  }

  /** Disposes of the values whose function no longer exists, as no run can ask for them again. */
  dropUnreachable(): void {
    for (const [maker, value] of this.#disposables) {
      if (maker.deref()) continue;
      this.#disposables.delete(maker);
      this.#dispose(value);
    }
  }

  /** Disposes of every value, the newest first. */
  clear(): void {
    for (const value of [...this.#disposables.values()].reverse()) this.#dispose(value);
    this.#disposables.clear();
  }

  /** Forgets a promise that rejects, or a connection that failed once would fail every later run. */
  #follow(promise: Promise<unknown>, maker: WeakRef<object>, code: string): void {
    promise.then(
      (value) => {
        if (!disposerOf(value)) this.#disposables.delete(maker);
      },
      () => {
        const create = maker.deref();
        if (create) this.#values.delete(create);
        this.#disposables.delete(maker);
        this.#firstRuns.delete(code);
      },
    );
  }
}

/** The disposals of one controller. They hold no worker, and the controller's stop waits for them. */
export class Disposals {
  readonly #log: Logger;
  readonly #pending = new Set<Promise<void>>();

  constructor(log: Logger) {
    this.#log = log;
  }

  /** A promise that is still pending is not waited for, as it may never settle. Its value is disposed of when it comes. */
  start(key: string, remembered: unknown): void {
    Promise.resolve(remembered).then((value) => this.#dispose(key, value), ignore);
  }

  /** An error's message is left out of the log, as it may quote a password that no run is left to mask. */
  #dispose(key: string, value: unknown): void {
    const done = Promise.resolve()
      .then(() => disposerOf(value)?.call(value))
      .then(ignore, (thrown: unknown) => {
        const { name, code } = toError(thrown) as NodeJS.ErrnoException;
        this.#log.warn({ object: key, error: name, code }, "Disposing of a value from ctx.remember failed");
      })
      .finally(() => this.#pending.delete(done));
    this.#pending.add(done);
  }

  async finish(): Promise<void> {
    // A value that is there already has its disposal started one step after `start`.
    await Promise.resolve();
    await Promise.all(this.#pending);
  }
}

function disposerOf(value: unknown): (() => unknown) | undefined {
  const resource = value as Partial<AsyncDisposable & Disposable> | null | undefined;
  return resource?.[Symbol.asyncDispose] ?? resource?.[Symbol.dispose];
}
