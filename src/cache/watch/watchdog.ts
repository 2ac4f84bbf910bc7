import type { Clock } from "../../core/clock.js";

/** Calls back after a silence. Feeding it touches no timer, so it is cheap enough for every event. */
export class Watchdog {
  readonly #clock: Clock;
  readonly #onSilence: () => void;
  #fedAt = 0;
  #cancel: (() => void) | undefined;

  constructor(clock: Clock, onSilence: () => void) {
    this.#clock = clock;
    this.#onSilence = onSilence;
  }

  arm(limitMs: number): void {
    this.feed();
    this.stop();
    const check = () => {
      const leftMs = this.#fedAt + limitMs - this.#clock.now();
      if (leftMs > 0) this.#cancel = this.#clock.after(leftMs, check);
      else this.#onSilence();
    };
    check();
  }

  feed(): void {
    this.#fedAt = this.#clock.now();
  }

  stop(): void {
    this.#cancel?.();
  }
}
