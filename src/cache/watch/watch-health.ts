import type { Clock } from "../../core/clock.js";
import { ForbiddenError } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";

export type WatchState = "starting" | "watching" | "failing" | "missing";

/** How often a failure that persists is logged again. */
const repeatLogMs = 60_000;

/** Keeps the state of one watch, and logs its changes rather than every retry. */
export class WatchHealth {
  state: WatchState = "starting";
  /** When the state was entered, on the monotonic clock. */
  since: number;
  error: Error | undefined;
  failures = 0;
  readonly #name: string;
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #onNews: (() => void) | undefined;
  #loggedAt = -Infinity;

  /** `onNews` is called after each attempt that fails or finds the kind missing, and at the recovery. */
  constructor(name: string, clock: Clock, log: Logger, onNews?: () => void) {
    this.#onNews = onNews;
    this.#name = name;
    this.#clock = clock;
    this.#log = log;
    this.since = clock.now();
  }

  watching(): void {
    if (this.error) this.#log.info(`Watching ${this.#name} again`);
    this.#enter("watching", undefined);
  }

  failed(err: Error): void {
    this.failures++;
    if (!this.#enter("failing", err)) return;
    const remedy =
      err instanceof ForbiddenError ? "Waiting for permission to list and watch" : "Retrying to watch";
    this.#log.warn({ err }, `${remedy} ${this.#name}`);
  }

  /** Records that the kind is not served. Only one that never was gets a warning, as that is probably a mistake. */
  missing(err: Error, { wasServed }: { wasServed: boolean }): void {
    const isNews = this.state !== "missing";
    const isDue = this.#enter("missing", err);
    if (!wasServed && isDue) this.#log.warn({ err }, `Waiting for the CRD of ${this.#name}`);
    if (wasServed && isNews) this.#log.info(`${this.#name} is no longer served. Waiting for it to return`);
  }

  /** Enters a state, and returns whether that is worth a line in the log. */
  #enter(state: WatchState, error: Error | undefined): boolean {
    const now = this.#clock.now();
    const isDue =
      state !== this.state || error?.name !== this.error?.name || now - this.#loggedAt >= repeatLogMs;
    if (state !== this.state) this.since = now;
    if (isDue) this.#loggedAt = now;
    const isNews = error !== undefined || this.error !== undefined;
    this.state = state;
    this.error = error;
    if (isNews) this.#onNews?.();
    return isDue;
  }
}
