import { ignore } from "../../core/async.js";

/** A promise that knows whether anybody has asked for its outcome. */
class Noticed<T> extends Promise<T> {
  static override readonly [Symbol.species] = Promise;
  isAwaited = false;

  override then<A = T, B = never>(
    onValue?: ((value: T) => A | PromiseLike<A>) | null,
    onError?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isAwaited = true;
    return super.then(onValue, onError);
  }
}

/** The writes of one run. One that fails with nobody awaiting it fails the run, rather than the process or nothing. */
export class PendingWrites {
  readonly #pending = new Set<Promise<void>>();
  readonly #failures: { readonly error: unknown; readonly write: Noticed<unknown> }[] = [];

  get size(): number {
    return this.#pending.size;
  }

  get hasFailed(): boolean {
    return this.#failures.length > 0;
  }

  add<T>(work: () => Promise<T>): Promise<T> {
    // Booked first, so that a write is counted while its own work starts.
    const writing = Promise.resolve().then(work);
    const settled = writing
      .then(ignore, (error: unknown) => void this.#failures.push({ error, write }))
      .then(() => void this.#pending.delete(settled));
    this.#pending.add(settled);
    const write = new Noticed<T>((resolve) => resolve(settled.then(() => writing)));
    write.catch(ignore);
    write.isAwaited = false;
    return write;
  }

  /** Waits for them all, and throws the first failure that nobody has heard of. */
  async finish(): Promise<void> {
    while (this.#pending.size > 0) await Promise.all(this.#pending);
    const unheard = this.#failures.find(({ write }) => !write.isAwaited);
    if (unheard) throw unheard.error;
  }
}
