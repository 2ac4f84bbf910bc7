import type { Clock } from "../core/clock.js";
import { Pace } from "./pace.js";

/** What the shared workers need of a queue. */
export interface Sharer {
  /** How many workers it holds. */
  readonly load: number;
  /** Whether it has a key that it could start. */
  readonly isReady: boolean;
  startNext(): void;
}

/** Workers, and a pace, that several queues share. The queues that have work take turns, one key each. */
export class SharedWorkers {
  readonly pace: Pace;
  readonly #workers: number;
  readonly #clock: Clock;
  /** In the order of their next turns. */
  readonly #waiting = new Set<Sharer>();
  readonly #busy = new Set<Sharer>();
  #isDispatchDue = false;

  constructor(workers: number, clock: Clock, perSecond: number | undefined) {
    this.#workers = workers;
    this.#clock = clock;
    this.pace = new Pace(clock, perSecond);
  }

  /** Called when a queue may have work to start, or has given a worker back. */
  offer(queue: Sharer): void {
    this.#waiting.add(queue);
    this.#dispatchSoon();
  }

  readonly #dispatchSoon = (): void => {
    if (this.#isDispatchDue) return;
    this.#isDispatchDue = true;
    setImmediate(() => {
      this.#isDispatchDue = false;
      this.#dispatch();
    });
  };

  #dispatch(): void {
    let free = this.#workers;
    for (const queue of this.#waiting) this.#busy.add(queue);
    for (const queue of this.#busy) {
      free -= queue.load;
      if (queue.load === 0) this.#busy.delete(queue);
    }
    // A queue that is added again comes up again, after the others.
    for (const queue of this.#waiting) {
      if (queue.isReady && (free <= 0 || !this.pace.takeTurn(this.#clock.now(), this.#dispatchSoon))) return;
      this.#waiting.delete(queue);
      if (!queue.isReady) continue;
      const before = queue.load;
      queue.startNext();
      free -= queue.load - before;
      this.#busy.add(queue);
      this.#waiting.add(queue);
    }
  }
}
