import { type Clock, systemClock } from "../../core/clock.js";

/**
 * The date as a sandbox's operator reads it. It belongs to the sandbox, so that it outlasts a crash.
 *
 * Once set, it stands still until the test moves it. If it ran on, a timer for 12:00 would be late by as long as its
 * run took, so a move to 12:00 would fire it on some machines and not on others.
 */
export class Calendar {
  /** Only `date` differs from the clock underneath. Timers and Leases go by `now`, which never jumps. */
  readonly clock: Clock;
  #time: number | undefined;

  constructor(base: Clock = systemClock) {
    this.clock = {
      now: () => base.now(),
      date: () => (this.#time === undefined ? base.date() : new Date(this.#time)),
      after: (ms, callback) => base.after(ms, callback),
      random: () => base.random(),
    };
  }

  get isSet(): boolean {
    return this.#time !== undefined;
  }

  /** Gives the milliseconds by which the date has gone forward, or 0 if it has gone back. */
  set(time: number): number {
    const jumpMs = time - this.clock.date().getTime();
    this.#time = time;
    return Math.max(0, jumpMs);
  }

  /** Moves a date that has been set, and leaves the real one alone. */
  advance(ms: number): number {
    if (this.#time !== undefined) this.#time += ms;
    return ms;
  }
}
