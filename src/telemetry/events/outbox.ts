import { RateLimiter } from "../../client/call/rate-limiter.js";
import { LinkedAbort, settlesWithin } from "../../core/async.js";
import { type Clock, pause } from "../../core/clock.js";
import { ApiError, ForbiddenError, isNamespaceTerminating, toError } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import type { Series } from "./series.js";

const mostWaiting = 1000;
const mostSenders = 4;
const [perSecond, burst] = [25, 100];
const mostTries = 12;
const retryMs = 10_000;
const flushMs = 2000;

/** Writes Events in the background. Under pressure it drops them, as nothing may depend on an Event. */
export class Outbox {
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #limiter: RateLimiter;
  readonly #waiting = new Set<Series>();
  /** A series has one write at a time, so that its count never goes back. */
  readonly #sending = new Map<Series, Promise<void>>();
  readonly #warned = new Set<string>();
  readonly #closing = new LinkedAbort();
  readonly #closed = new LinkedAbort();
  #pausing = 0;

  constructor(clock: Clock, log: Logger) {
    this.#clock = clock;
    this.#log = log;
    this.#limiter = new RateLimiter(clock, perSecond, burst);
  }

  /** Those that wait to be tried again do not count. */
  get isSending(): boolean {
    return this.#sending.size > this.#pausing;
  }

  add(series: Series): void {
    if (series.count === series.writtenCount) return;
    if (this.#waiting.size >= mostWaiting) {
      this.#warnOnce(`Dropping Events, as ${mostWaiting} are waiting to be written`);
      return;
    }
    series.writtenAt = this.#clock.now();
    this.#waiting.add(series);
    this.#dispatch();
  }

  /** Gives what is waiting one try each, for a short while. */
  async close(): Promise<void> {
    this.#closing.abort();
    const emptied = async () => {
      while (this.#sending.size > 0) await Promise.all(this.#sending.values());
    };
    if (this.#sending.size > 0) await settlesWithin(this.#clock, flushMs, emptied());
    this.#waiting.clear();
    this.#closed.abort();
    await emptied();
  }

  /** Drops what is waiting, and aborts what is being written. */
  discard(): void {
    this.#waiting.clear();
    this.#closed.abort();
    this.#closing.abort();
  }

  #dispatch(): void {
    for (const series of this.#waiting) {
      if (this.#sending.size >= mostSenders) return;
      if (this.#sending.has(series)) continue;
      this.#waiting.delete(series);
      const sent = this.#send(series).then(() => {
        this.#sending.delete(series);
        this.#dispatch();
      });
      this.#sending.set(series, sent);
    }
  }

  async #send(series: Series): Promise<void> {
    const { signal } = this.#closed;
    for (let tries = 1; series.count > series.writtenCount; tries++) {
      try {
        signal.throwIfAborted();
        if (!this.#limiter.tryTake()) await this.#limiter.take(signal);
        await series.write(signal);
        return;
      } catch (thrown) {
        if (signal.aborted) return;
        if (isFinal(thrown) || tries === mostTries || this.#closing.signal.aborted) {
          this.#report(toError(thrown));
          return;
        }
      }
      this.#pausing++;
      await pause(this.#clock, retryMs * (0.75 + this.#clock.random() / 2), this.#closing.signal);
      this.#pausing--;
    }
  }

  #report(err: Error): void {
    if (isNamespaceGoing(err)) return;
    const remedy = 'Allow "create" and "patch" on "events" in the API group "events.k8s.io"';
    this.#warnOnce(
      err instanceof ForbiddenError ? `Cannot write Events. ${remedy}` : "Dropping an Event",
      err,
    );
  }

  #warnOnce(message: string, err?: Error): void {
    this.#log[this.#warned.has(message) ? "debug" : "warn"]({ err }, message);
    this.#warned.add(message);
  }
}

function isFinal(error: unknown): boolean {
  return error instanceof ApiError && error.code < 500 && error.code !== 429;
}

/** Objects are reconciled as their namespace is deleted, when it takes no more Events. */
function isNamespaceGoing(error: Error): boolean {
  return (error instanceof ApiError && error.code === 404) || isNamespaceTerminating(error);
}
