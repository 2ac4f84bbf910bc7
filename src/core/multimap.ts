const none: ReadonlySet<never> = new Set();

/** A map from keys to sets that keeps no empty set. */
export class MultiMap<Key, Value> {
  readonly #sets = new Map<Key, Set<Value>>();

  /** The number of keys. */
  get size(): number {
    return this.#sets.size;
  }

  keys(): Key[] {
    return [...this.#sets.keys()];
  }

  get(key: Key): ReadonlySet<Value> {
    return this.#sets.get(key) ?? none;
  }

  add(key: Key, value: Value): void {
    const values = this.#sets.get(key);
    if (values) values.add(value);
    else this.#sets.set(key, new Set([value]));
  }

  delete(key: Key, value: Value): void {
    const values = this.#sets.get(key);
    if (values?.delete(value) && values.size === 0) this.#sets.delete(key);
  }

  /** Every value, under whatever key. */
  values(): Value[] {
    return [...this.#sets.values()].flatMap((values) => [...values]);
  }
}
