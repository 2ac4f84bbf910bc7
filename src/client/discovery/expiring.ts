import type { Clock } from "../../core/clock.js";

const lifetimeMs = 30_000;

interface Load<T> {
  readonly startedAt: number;
  readonly value: Promise<T>;
  loaded?: T;
}

/** A document that is loaded when needed, shared among those who wait for it, and kept for 30 s. */
export class Expiring<T> {
  readonly #clock: Clock;
  readonly #load: () => Promise<T>;
  #latest: Load<T> | undefined;

  constructor(clock: Clock, load: () => Promise<T>) {
    this.#clock = clock;
    this.#load = load;
  }

  /** The kept document, if it has arrived and not expired. */
  get cached(): T | undefined {
    return this.#unexpired()?.loaded;
  }

  /** The kept document if it is `enough`, and otherwise one that was asked for after this call began. */
  async get(enough: (value: T) => boolean, fresh = false): Promise<T> {
    const kept = this.#unexpired();
    if (!kept || fresh) return this.#reload();
    const value = await kept.value;
    if (enough(value)) return value;
    return this.#latest && this.#latest !== kept ? this.#latest.value : this.#reload();
  }

  #unexpired(): Load<T> | undefined {
    return this.#latest && this.#clock.now() - this.#latest.startedAt < lifetimeMs ? this.#latest : undefined;
  }

  #reload(): Promise<T> {
    const latest: Load<T> = { startedAt: this.#clock.now(), value: this.#load() };
    this.#latest = latest;
    latest.value.then(
      (value) => (latest.loaded = value),
      () => {
        if (this.#latest === latest) this.#latest = undefined;
      },
    );
    return latest.value;
  }
}
