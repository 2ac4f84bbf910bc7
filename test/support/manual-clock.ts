import { setImmediate as nextTurn } from "node:timers/promises";

/** A seeded stand-in for Math.random. */
export function seededRandom(seed) {
  let state = seed >>> 0;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/** A clock that moves only when told to. */
export class ManualClock {
  #now = 0;
  #timers = new Set();

  constructor(random = seededRandom(1)) {
    this.random = random;
  }

  get pendingTimers() {
    return this.#timers.size;
  }

  get nextTimerAt() {
    return Math.min(...[...this.#timers].map(({ at }) => at));
  }

  now() {
    return this.#now;
  }

  date() {
    return new Date(Date.UTC(2030, 0, 1) + this.#now);
  }

  after(ms, callback) {
    const timer = { at: this.#now + Math.max(0, ms), callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Moves time without firing timers, as a stalled event loop does. */
  stall(ms) {
    this.#now += ms;
  }

  /** Fires the timers that fall due, in order, and lets promises settle after each. */
  async advance(ms) {
    const end = this.#now + ms;
    for (;;) {
      await nextTurn();
      let next;
      for (const timer of this.#timers) if (timer.at <= end && (!next || timer.at < next.at)) next = timer;
      if (!next) break;
      this.#timers.delete(next);
      this.#now = Math.max(this.#now, next.at);
      next.callback();
    }
    this.#now = Math.max(this.#now, end);
  }
}
