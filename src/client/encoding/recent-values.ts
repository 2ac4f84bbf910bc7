/** Folds a part's hash into that of its whole. */
export function mix(hash: number, part: number): number {
  const product = Math.imul(hash ^ part, 0x9e3779b1) + 1;
  return product ^ (product >>> 15);
}

/** Enough for the recurring parts of some hundreds of Pod templates. The table starts small, as most lists are. */
const slots = { first: 256, most: 32_768 };
/** How many new values a slot turns away after its own was found. Most are names and IDs, which never come again. */
const reprieves = 3;

/** Values by their hash, with one slot for each, so that neither its size nor colliding hashes can grow the cost. */
export class RecentValues {
  #hashes = new Int32Array(0);
  #reprieves = new Uint8Array(0);
  /** Each slot's type and value, side by side. */
  #entries: unknown[] = [];
  #kept = 0;

  /** A value of that type and hash, which may or may not be the one that is sought. */
  find(hash: number, type: object): unknown {
    const slot = hash & (this.#hashes.length - 1);
    if (this.#hashes[slot] !== hash || this.#entries[slot * 2] !== type) return undefined;
    this.#reprieves[slot] = reprieves;
    return this.#entries[slot * 2 + 1];
  }

  keep<T>(hash: number, type: object, value: T): T {
    if (this.#hashes.length < slots.most && ++this.#kept > this.#hashes.length) this.#grow();
    const slot = hash & (this.#hashes.length - 1);
    const left = this.#reprieves[slot];
    if (left) {
      this.#reprieves[slot] = left - 1;
    } else {
      this.#hashes[slot] = hash;
      this.#entries[slot * 2] = type;
      this.#entries[slot * 2 + 1] = value;
    }
    return value;
  }

  /** Starts again with more slots. What recurs is soon back. */
  #grow(): void {
    const size = Math.min(Math.max(slots.first, this.#hashes.length * 8), slots.most);
    this.#hashes = new Int32Array(size);
    this.#reprieves = new Uint8Array(size);
    this.#entries = new Array<unknown>(size * 2).fill(undefined);
  }
}
