/** Keys in the order of their arrival, each with its time of arrival. Every operation is O(1). */
export class Line {
  readonly #since = new Map<string, number>();
  /** A fresh iterator for each peek would step over every deleted entry again, which is quadratic. This one sees new ones. */
  #cursor: Iterator<string, undefined> | undefined;
  #removals = 0;
  #head: string | undefined;

  get size(): number {
    return this.#since.size;
  }

  /** The first key, and when it arrived. */
  peek(): { key: string; since: number } | undefined {
    // An exhausted iterator stays exhausted, so it is never advanced past the last key.
    if (this.#since.size > 0) this.#head ??= (this.#cursor ??= this.#since.keys()).next().value;
    return this.#head === undefined
      ? undefined
      : { key: this.#head, since: this.#since.get(this.#head) ?? 0 };
  }

  push(key: string, since: number): void {
    this.#since.set(key, since);
  }

  /** Returns when the key arrived, if it was in the line. */
  remove(key: string): number | undefined {
    const since = this.#since.get(key);
    this.#since.delete(key);
    if (key === this.#head) this.#head = undefined;
    // An iterator that stands still keeps alive every table that its Map has outgrown, so it is replaced now and then.
    if (++this.#removals > this.#since.size) [this.#cursor, this.#removals] = [undefined, 0];
    return since;
  }
}
