import type { Clock } from "../core/clock.js";

const lifetimeMs = 30_000;

/** A document that is loaded when needed, shared among those who wait for it, and kept for 30 s. */
export class Expiring<T> {
  readonly #clock: Clock;
  readonly #load: () => Promise<T>;
  #latest: { readonly startedAt: number; readonly value: Promise<T> } | undefined;

  constructor(clock: Clock, load: () => Promise<T>) {
    this.#clock = clock;
    this.#load = load;
  }

  /** The kept document if it is `enough`, and otherwise one that was asked for after this call began. */
  async get(enough: (value: T) => boolean, fresh = false): Promise<T> {
    const kept = this.#latest;
    if (!kept || fresh || this.#clock.now() - kept.startedAt >= lifetimeMs) return this.#reload();
    const value = await kept.value;
    if (enough(value)) return value;
    return this.#latest && this.#latest !== kept ? this.#latest.value : this.#reload();
  }

  #reload(): Promise<T> {
    const latest = { startedAt: this.#clock.now(), value: this.#load() };
    this.#latest = latest;
    latest.value.catch(() => {
      if (this.#latest === latest) this.#latest = undefined;
    });
    return latest.value;
  }
}
