import { ignore, onAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { toError } from "../../core/errors.js";

/** Timers fire late. What is earned meanwhile is kept for the waiters, or high rates would never be reached. */
const timerSlackMs = 10;

/** A token bucket that serves its waiters in order. One who gives up costs the others nothing. */
export class RateLimiter {
  readonly qps: number;
  readonly #burst: number;
  readonly #clock: Clock;
  readonly #waiters = new Set<() => void>();
  #tokens: number;
  #filledAt: number | undefined;
  #cancelTimer = ignore;

  constructor(clock: Clock, qps: number, burst = Math.ceil(qps)) {
    this.qps = qps;
    this.#burst = this.#tokens = burst;
    this.#clock = clock;
  }

  /** Takes a token if nobody is waiting and there is one. */
  tryTake(): boolean {
    return this.#waiters.size === 0 && this.#spend();
  }

  take(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const admit = () => {
        release();
        resolve();
      };
      const release = onAbort(signal, () => {
        this.#waiters.delete(admit);
        if (this.#waiters.size === 0) this.#cancelTimer();
        reject(toError(signal.reason));
      });
      if (this.#waiters.add(admit).size === 1) this.#serve();
    });
  }

  #serve(): void {
    for (const admit of this.#waiters) {
      if (!this.#spend()) {
        const waitMs = Math.ceil(((1 - this.#tokens) / this.qps) * 1000);
        this.#cancelTimer = this.#clock.after(waitMs, () => this.#serve());
        return;
      }
      this.#waiters.delete(admit);
      admit();
    }
  }

  #spend(): boolean {
    const now = this.#clock.now();
    const earned = ((now - (this.#filledAt ?? now)) * this.qps) / 1000;
    const slack = this.#waiters.size > 0 ? (this.qps * timerSlackMs) / 1000 : 0;
    this.#tokens = Math.min(this.#burst + slack, this.#tokens + earned);
    this.#filledAt = now;
    if (this.#tokens < 1 - 1e-9) return false;
    this.#tokens--;
    return true;
  }
}
