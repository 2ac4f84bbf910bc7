import { whenAborted } from "./async.js";

/** One unbroken period in which this process may work on some keys: a term as leader, or a held shard. */
export interface Tenure {
  /** For logs, such as the Lease's name. */
  readonly name: string;
  /**
   * When the Lease was gained, on the monotonic clock. Caches listed before then may lack the last holder's
   * writes.
   */
  readonly since: number;
  /** Aborts when no new work may start: on a handover, at shutdown, and also when the Lease is lost. */
  readonly draining: AbortSignal;
  /** Aborts when work in progress must stop too. */
  readonly lost: AbortSignal;
  /** Present for a shard: its number, and the way to find that of any key. */
  readonly shard?: Shard | undefined;
  /** Whether a `namespace/name` or `name` key belongs to this tenure. The answer never changes. */
  covers(key: string): boolean;
  /** Throws `LeaseLostError` past the deadline. It reads the clock, since a stalled process misses timers. */
  assertHeld(): void;
}

export interface Shard {
  readonly number: number;
  readonly of: (key: string) => number;
}

/** Some tenures, of which the one for a key is found in one step, however many shards there are. */
export class TenureSet implements Iterable<Tenure> {
  readonly #all = new Set<Tenure>();
  readonly #unsharded = new Set<Tenure>();
  readonly #byShard = new Map<number, Tenure>();
  #shardOf: Shard["of"] | undefined;

  get size(): number {
    return this.#all.size;
  }

  add(tenure: Tenure): void {
    this.#all.add(tenure);
    this.#shardOf = tenure.shard?.of ?? this.#shardOf;
    if (tenure.shard) this.#byShard.set(tenure.shard.number, tenure);
    else this.#unsharded.add(tenure);
  }

  delete(tenure: Tenure): void {
    this.#all.delete(tenure);
    this.#unsharded.delete(tenure);
    // A shard can be gained again while the work of its last tenure is still ending.
    if (tenure.shard && this.#byShard.get(tenure.shard.number) === tenure)
      this.#byShard.delete(tenure.shard.number);
  }

  /** The newest tenure that covers a key. */
  find(key: string): Tenure | undefined {
    let found = this.#shardOf && this.#byShard.get(this.#shardOf(key));
    for (const tenure of this.#unsharded) if (tenure.covers(key)) found = tenure;
    return found;
  }

  [Symbol.iterator](): Iterator<Tenure> {
    return this.#all.values();
  }
}

/** Works until the tenure drains, and resolves once that work has settled. The Lease is kept until then. */
export type TenureWork = (tenure: Tenure) => Promise<void>;

/** Brings the tenures that this process holds together with the workers that need them, as both come and go. */
export class Tenures {
  readonly #workers = new Set<TenureWork>();
  readonly #working = new Map<Tenure, Set<Promise<void>>>();

  get tenures(): Tenure[] {
    return [...this.#working.keys()];
  }

  /** Offers a tenure to every worker, present and future. Resolves once it has drained and they are done. */
  readonly serve: TenureWork = async (tenure) => {
    const working = new Set<Promise<void>>();
    this.#working.set(tenure, working);
    for (const work of this.#workers) begin(work, tenure, working);
    await whenAborted(tenure.draining);
    this.#working.delete(tenure);
    await Promise.all(working);
  };

  /** `work` is called for each tenure and must not reject. The result ends the offers, not the work begun. */
  join(work: TenureWork): () => void {
    this.#workers.add(work);
    for (const [tenure, working] of this.#working) begin(work, tenure, working);
    return () => this.#workers.delete(work);
  }
}

function begin(work: TenureWork, tenure: Tenure, working: Set<Promise<void>>): void {
  const done = work(tenure).finally(() => working.delete(done));
  working.add(done);
}
