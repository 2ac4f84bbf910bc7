import { type Backoff, backoffMs, type Clock } from "../core/clock.js";
import { Line } from "./line.js";

/** Start-up and resync work is `background`, and gives way to `fresh` changes. */
export type Priority = "fresh" | "background";

export interface WorkQueueOptions {
  readonly workers: number;
  readonly clock: Clock;
  /** Must not reject. The key is held until it settles. */
  readonly work: (key: string, waitedMs: number) => Promise<void>;
  readonly onReady?: (() => void) | undefined;
}

interface Delayed {
  readonly at: number;
  readonly priority: Priority;
  readonly cancel: () => void;
}

const retryBackoff: Backoff = { firstMs: 5, maxMs: 1_000_000, jitter: 0.1 };
/** Background work that has waited this long gets every second turn, so it finishes under any load. */
const agedMs = 1000;

/**
 * Runs work for keys. A key is in at most one of three places (waiting in a line, delayed, or running), except
 * that a running key may have its next run booked. So adds merge, and a key never runs twice at once.
 */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #lines = { fresh: new Line(), background: new Line() };
  readonly #delayed = new Map<string, Delayed>();
  readonly #running = new Map<string, { readonly since: number; again?: Priority | undefined }>();
  readonly #failures = new Map<string, number>();
  readonly #heldUntil = new Map<string, number>();
  #lastTurn: Priority = "background";
  #isDispatchDue = false;
  #isClosed = false;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
  }

  get stats() {
    return {
      fresh: this.#lines.fresh.size,
      background: this.#lines.background.size,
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
    if (this.#isClosed || this.#lines.fresh.has(key)) return;
    const now = this.#options.clock.now();
    const at = Math.max(now + delayMs, this.#heldUntil.get(key) ?? 0);
    if (this.#lines.background.has(key)) {
      if (priority === "fresh") this.#lines.fresh.push(key, this.#lines.background.remove(key) ?? now);
    } else if (at > now) {
      this.#delay(key, at, priority);
    } else {
      this.#makeReady(key, priority);
    }
  }

  /** Counts a failure, and adds the key after its backoff. Returns that delay. */
  retry(key: string, priority: Priority = "fresh"): number {
    const failures = (this.#failures.get(key) ?? 0) + 1;
    if (!this.#isClosed) this.#failures.set(key, failures);
    const delayMs = backoffMs(this.#options.clock, retryBackoff, failures);
    this.add(key, { priority, delayMs });
    return delayMs;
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
    this.#lines.fresh.remove(key);
    this.#lines.background.remove(key);
    const run = this.#running.get(key);
    if (run) run.again = undefined;
  }

  /** Brings every delay closer, for tests that will not wait. */
  fastForward(ms: number): void {
    const now = this.#options.clock.now();
    for (const [key, until] of this.#heldUntil) this.#heldUntil.set(key, until - ms);
    for (const [key, { at, priority }] of [...this.#delayed]) {
      this.#cancelDelay(key);
      this.add(key, { priority, delayMs: at - ms - now });
    }
  }

  /** Abandons the backlog. Runs in progress go on. */
  close(): void {
    this.#isClosed = true;
    for (const key of this.#delayed.keys()) this.#cancelDelay(key);
    this.#lines.fresh = new Line();
    this.#lines.background = new Line();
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
    this.#lines[priority].push(key, this.#options.clock.now());
    this.#options.onReady?.();
    this.#dispatchSoon();
  }

  /** Waiting a turn merges a burst into one run, and lets I/O and Lease renewals through between runs. */
  #dispatchSoon(): void {
    if (this.#isDispatchDue) return;
    this.#isDispatchDue = true;
    setImmediate(() => {
      this.#isDispatchDue = false;
      while (this.#running.size < this.#options.workers && this.#startNext());
    });
  }

  #startNext(): boolean {
    const now = this.#options.clock.now();
    const [fresh, background] = [this.#lines.fresh.peek(), this.#lines.background.peek()];
    const isAgedTurn = background && now - background.since >= agedMs && this.#lastTurn === "fresh";
    const next = isAgedTurn ? background : (fresh ?? background);
    if (!next) return false;
    this.#lastTurn = next === fresh ? "fresh" : "background";
    this.#lines[this.#lastTurn].remove(next.key);
    void this.#run(next.key, now, now - next.since);
    return true;
  }

  async #run(key: string, since: number, waitedMs: number): Promise<void> {
    const run: { since: number; again?: Priority } = { since };
    this.#running.set(key, run);
    await this.#options.work(key, waitedMs);
    this.#running.delete(key);
    if (run.again) this.add(key, { priority: run.again });
    this.#dispatchSoon();
  }
}

function higher(one: Priority, other: Priority | undefined): Priority {
  return other === "fresh" ? other : one;
}
