import type { Clock } from "../core/clock.js";

/** Timers fire late. A start that is no later than this keeps its place, or high rates would never be reached. */
const timerSlackMs = 10;

/** Spaces starts evenly, so that there are at most so many in a second. */
export class Pace {
  readonly #clock: Clock;
  readonly #gapMs: number;
  /** The earliest time for the next start. */
  #nextStartAt = -Infinity;
  #cancel: (() => void) | undefined;

  /** Without `perSecond`, there is no limit. */
  constructor(clock: Clock, perSecond: number | undefined) {
    this.#clock = clock;
    this.#gapMs = perSecond ? 1000 / perSecond : 0;
  }

  /** Whether something may start now. If not, `onDue` is called when it may. */
  takeTurn(now: number, onDue: () => void): boolean {
    if (this.#gapMs === 0) return true;
    this.#cancel?.();
    const lateMs = now - this.#nextStartAt;
    if (lateMs < 0) this.#cancel = this.#clock.after(-lateMs, onDue);
    else this.#nextStartAt = (lateMs <= timerSlackMs ? this.#nextStartAt : now) + this.#gapMs;
    return lateMs >= 0;
  }

  /** Brings the next start closer, by default by the share that one start took. */
  refund(ms = this.#gapMs): void {
    this.#nextStartAt -= ms;
  }

  close(): void {
    this.#cancel?.();
  }
}
