import { deferred } from "../core/async.js";

/** Remembers what is still ending under each name, so that a replacement can wait for it. */
export class Succession {
  readonly #ending = new Map<string, Promise<void>>();

  get all(): Promise<void>[] {
    return [...this.#ending.values()];
  }

  predecessorOf(name: string): Promise<void> | undefined {
    return this.#ending.get(name);
  }

  /**
   * Resolves when this ending and all earlier ones of the name are over. It is on record before `end` is called,
   * since that aborts signals whose listeners may start the replacement.
   */
  retire(name: string, end: () => Promise<void>): Promise<void> {
    const ending = deferred();
    const over: Promise<void> = Promise.all([this.#ending.get(name), ending.promise]).then(() => {
      if (this.#ending.get(name) === over) this.#ending.delete(name);
    });
    this.#ending.set(name, over);
    end().then(ending.resolve, ending.reject);
    return over;
  }
}
