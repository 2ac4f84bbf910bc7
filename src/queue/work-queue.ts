import { type Backoff, backoffMs, type Clock } from "../core/clock.js";
import { Backlog, higher, type Priority } from "./backlog.js";
import { namespaceOf } from "./lane.js";
import { Pace } from "./pace.js";
import type { SharedWorkers, Sharer } from "./shared-workers.js";

export interface WorkQueueOptions {
  readonly workers: number;
  readonly clock: Clock;
  /** Must not reject. The key is held until it settles. */
  readonly work: (key: string, waitedMs: number) => Promise<void>;
  /** The most keys that start in a second, evenly spaced. Default: no limit. */
  readonly perSecond?: number | undefined;
  /** Workers, and a pace in place of `perSecond`, for which it takes turns with other queues. Default: its own. */
  readonly shared?: SharedWorkers | undefined;
  /** Whether its runs are held up by something of its own, so that they should not count against the shared workers. */
  readonly isStalled?: (() => boolean) | undefined;
  readonly onReady?: (() => void) | undefined;
}

interface Delayed {
  readonly at: number;
  readonly priority: Priority;
  readonly cancel: () => void;
}

export const retryBackoff: Backoff = { firstMs: 5, maxMs: 1_000_000, jitter: 0.1 };
/** With fewer workers than this, keeping one free for other namespaces would cost too large a share. */
const fewestWorkersToSpare = 4;

/**
 * Runs work for keys. A key is in at most one of three places (in the backlog, delayed, or running), except
 * that a running key may have its next run booked. So adds merge, and a key never runs twice at once.
 */
export class WorkQueue implements Sharer {
  readonly #options: WorkQueueOptions;
  #backlog = new Backlog();
  readonly #delayed = new Map<string, Delayed>();
  readonly #running = new Map<string, { readonly since: number; again?: Priority | undefined }>();
  readonly #failures = new Map<string, number>();
  readonly #heldUntil = new Map<string, number>();
  #firstNamespace: string | undefined;
  #hasSeveralNamespaces = false;
  #isDispatchDue = false;
  #isClosed = false;
  /** Keys wait for their turn in the backlog, and hold no worker. */
  readonly #pace: Pace;
  /** The running keys that have given their worker back. */
  readonly #parked = new Set<string>();

  constructor(options: WorkQueueOptions) {
    this.#options = options;
    this.#pace = options.shared?.pace ?? new Pace(options.clock, options.perSecond);
  }

  get load(): number {
    return this.#options.isStalled?.() ? 0 : this.#workersInUse;
  }

  get isReady(): boolean {
    return this.#workersInUse < this.#options.workers && this.#backlog.hasAny(this.#monopolist());
  }

  get stats() {
    return {
      fresh: this.#backlog.fresh,
      /** The waiting keys of every lower priority. */
      background: this.#backlog.size - this.#backlog.fresh,
      delayed: this.#delayed.size,
      /** For each running key, when its run began. */
      running: new Map([...this.#running].map(([key, { since }]) => [key, since])),
    };
  }

  /** For each key that last failed, how often in a row it has. */
  get failures(): ReadonlyMap<string, number> {
    return this.#failures;
  }

  /** When a delayed key is due, on the monotonic clock. */
  dueAt(key: string): number | undefined {
    return this.#delayed.get(key)?.at;
  }

  /** Of several adds, the earliest time and the highest priority win. */
  add(
    key: string,
    { priority = "fresh", delayMs = 0 }: { priority?: Priority; delayMs?: number } = {},
  ): void {
    if (this.#isClosed) return;
    const now = this.#options.clock.now();
    const at = Math.max(now + delayMs, this.#heldUntil.get(key) ?? 0);
    if (this.#backlog.has(key)) {
      this.#backlog.add(key, priority, now);
    } else if (at > now) {
      this.#delay(key, at, priority);
    } else {
      this.#makeReady(key, priority);
    }
  }

  /** Counts a failure, and adds the key after a delay, which by default is its backoff. Returns that delay. */
  retry(key: string, priority: Priority = "retry", afterMs?: number): number {
    const failures = (this.#failures.get(key) ?? 0) + 1;
    if (!this.#isClosed) this.#failures.set(key, failures);
    const delayMs = afterMs ?? backoffMs(this.#options.clock, retryBackoff, failures);
    this.add(key, { priority, delayMs });
    return delayMs;
  }

  /** Gives back the share of `perSecond` that a key took when it started, as it turned out to need no work. */
  refund(): void {
    this.#pace.refund();
  }

  /** Frees the worker of a run that waits for something slow. The run goes on, and its key stays held. */
  park(key: string): void {
    if (this.#running.has(key)) this.#parked.add(key);
    this.dispatchSoon();
  }

  resetBackoff(key: string): void {
    this.#failures.delete(key);
  }

  /** Called during a key's run, it keeps the next from starting for a while. Adds are put off, never dropped. */
  hold(key: string, ms: number): void {
    this.#heldUntil.set(key, this.#options.clock.now() + ms);
    const booked = this.#cancelDelay(key);
    if (booked) this.add(key, { priority: booked.priority, delayMs: booked.at - this.#options.clock.now() });
  }

  /** Drops the key's backoff, hold and booked run. A run in progress goes on. */
  forget(key: string): void {
    this.#failures.delete(key);
    this.#heldUntil.delete(key);
    this.#cancelDelay(key);
    this.#backlog.remove(key);
    const run = this.#running.get(key);
    if (run) run.again = undefined;
  }

  /** Brings every delay closer, for tests that will not wait. */
  fastForward(ms: number): void {
    const now = this.#options.clock.now();
    this.#pace.refund(ms);
    this.dispatchSoon();
    for (const [key, until] of this.#heldUntil) this.#heldUntil.set(key, until - ms);
    for (const [key, { at, priority }] of [...this.#delayed]) {
      this.#cancelDelay(key);
      this.add(key, { priority, delayMs: at - ms - now });
    }
  }

  /** Abandons the backlog. Runs in progress go on. */
  close(): void {
    this.#isClosed = true;
    if (!this.#options.shared) this.#pace.close();
    for (const key of this.#delayed.keys()) this.#cancelDelay(key);
    this.#backlog = new Backlog();
    this.#failures.clear();
    this.#heldUntil.clear();
  }

  #delay(key: string, wantedAt: number, wanted: Priority): void {
    const { clock } = this.#options;
    const earlier = this.#cancelDelay(key);
    const at = Math.min(wantedAt, earlier?.at ?? Infinity);
    const priority = higher(wanted, earlier?.priority);
    const cancel = clock.after(at - clock.now(), () => this.#makeReady(key, priority));
    this.#delayed.set(key, { at, priority, cancel });
  }

  #cancelDelay(key: string): Delayed | undefined {
    const delayed = this.#delayed.get(key);
    delayed?.cancel();
    this.#delayed.delete(key);
    return delayed;
  }

  #makeReady(key: string, wanted: Priority): void {
    const priority = higher(wanted, this.#cancelDelay(key)?.priority);
    this.#heldUntil.delete(key);
    const run = this.#running.get(key);
    if (run) {
      run.again = higher(priority, run.again);
      return;
    }
    this.#hasSeveralNamespaces ||= namespaceOf(key) !== (this.#firstNamespace ??= namespaceOf(key));
    this.#backlog.add(key, priority, this.#options.clock.now());
    this.#options.onReady?.();
    this.dispatchSoon();
  }

  /** Waiting a turn merges a burst into one run, and lets I/O and Lease renewals through between runs. */
  readonly dispatchSoon = (): void => {
    this.#options.shared?.offer(this);
    if (this.#isDispatchDue || this.#options.shared) return;
    this.#isDispatchDue = true;
    setImmediate(() => {
      this.#isDispatchDue = false;
      while (this.isReady && this.#pace.takeTurn(this.#options.clock.now(), this.dispatchSoon))
        this.startNext();
    });
  };

  /** Starts the key whose turn it is. Only the dispatch calls it, and only while the queue is ready. */
  startNext(): void {
    const now = this.#options.clock.now();
    const next = this.#backlog.take(now, this.#monopolist());
    if (next) void this.#run(next.key, now, now - next.since);
  }

  get #workersInUse(): number {
    return this.#running.size - this.#parked.size;
  }

  /**
   * The namespace that holds every worker but one, if others have had work too. It does not get the last one, since
   * turns are of no use to the others while its runs hang.
   */
  #monopolist(): string | undefined {
    const { workers } = this.#options;
    if (!this.#hasSeveralNamespaces || workers < fewestWorkersToSpare || this.#workersInUse < workers - 1)
      return undefined;
    let namespace: string | undefined;
    for (const key of this.#running.keys())
      if (!this.#parked.has(key) && namespaceOf(key) !== (namespace ??= namespaceOf(key))) return undefined;
    return namespace;
  }

  async #run(key: string, since: number, waitedMs: number): Promise<void> {
    const run: { since: number; again?: Priority } = { since };
    this.#running.set(key, run);
    await this.#options.work(key, waitedMs);
    this.#running.delete(key);
    this.#parked.delete(key);
    if (run.again) this.add(key, { priority: run.again });
    this.dispatchSoon();
  }
}
