import { deferred, ignore } from "../core/async.js";

/**
 * The life cycle of named loops, which the engine's controllers and the handlers' chains share. A life is current
 * from `add` until `retire`, then ending while its runs settle, and then gone.
 *
 * A name is free as soon as its life is retired, so a replacement can start while the old runs are still going.
 * The replacement runs no key until `predecessorOf` its name has resolved, which keeps a key from running twice
 * at once. A life is known by its object and never by its name, so one that is ending cannot touch its replacement.
 */
export class Registry<Life extends object> {
  readonly #drain: (life: Life) => Promise<void>;
  readonly #current = new Map<string, Life>();
  readonly #names = new Map<Life, string>();
  readonly #endings = new WeakMap<Life, Promise<void>>();
  /** For each name, the moment when all of its retired lives will have ended. */
  readonly #lastEnding = new Map<string, Promise<void>>();
  #isClosed = false;

  /** `drain` makes a life start no more runs, and resolves when it has let go of everything. */
  constructor(drain: (life: Life) => Promise<void>) {
    this.#drain = drain;
  }

  /** Whether the manager is stopping, after which nothing may be added. */
  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** The lives that hold their names. */
  get current(): Life[] {
    return [...this.#current.values()];
  }

  /** The current lives, and those that are still ending. */
  get all(): Life[] {
    return [...this.#names.keys()];
  }

  get(name: string): Life | undefined {
    return this.#current.get(name);
  }

  add(name: string, life: Life): void {
    this.#current.set(name, life);
    this.#names.set(life, name);
  }

  predecessorOf(name: string): Promise<void> | undefined {
    return this.#lastEnding.get(name);
  }

  isRetired(life: Life): boolean {
    return this.#endings.has(life);
  }

  /** Frees the name at once. Resolves when this life and all earlier ones of its name have ended. */
  retire(life: Life): Promise<void> {
    const name = this.#names.get(life);
    if (name === undefined || this.isRetired(life)) return this.#endings.get(life) ?? Promise.resolve();
    if (this.#current.get(name) === life) this.#current.delete(name);

    // The ending is on record before the drain begins, since that aborts signals whose listeners may start the replacement.
    const drained = deferred();
    const ending: Promise<void> = Promise.all([this.#lastEnding.get(name), drained.promise]).then(() => {
      if (this.#lastEnding.get(name) === ending) this.#lastEnding.delete(name);
    });
    ending.catch(ignore);
    this.#endings.set(life, ending);
    this.#lastEnding.set(name, ending);
    this.#drain(life)
      .finally(() => this.#names.delete(life))
      .then(drained.resolve, drained.reject);
    return ending;
  }

  /** Retires every life, and lets the runs under way finish. */
  async close(): Promise<void> {
    this.#isClosed = true;
    for (const life of this.current) void this.retire(life);
    await Promise.all(this.#lastEnding.values());
  }
}
