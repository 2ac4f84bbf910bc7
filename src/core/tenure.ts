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
  /** Whether a `namespace/name` or `name` key belongs to this tenure. The answer never changes. */
  covers(key: string): boolean;
  /** Throws `LeaseLostError` past the deadline. It reads the clock, since a stalled process misses timers. */
  assertHeld(): void;
}

/** Works until the tenure drains, and resolves once that work has settled. The Lease is kept until then. */
export type TenureWork = (tenure: Tenure) => Promise<void>;
