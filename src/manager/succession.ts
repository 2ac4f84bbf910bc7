/** Remembers what is still ending under each name, so that a replacement can wait for it. */
export class Succession {
  readonly #ending = new Map<string, Promise<void>>();

  get all(): Promise<void>[] {
    return [...this.#ending.values()];
  }

  predecessorOf(name: string): Promise<void> | undefined {
    return this.#ending.get(name);
  }

  /** Resolves when this ending and all earlier ones of the name are over. */
  retire(name: string, ending: Promise<void>): Promise<void> {
    const over: Promise<void> = Promise.all([this.#ending.get(name), ending]).then(() => {
      if (this.#ending.get(name) === over) this.#ending.delete(name);
    });
    this.#ending.set(name, over);
    return over;
  }
}
