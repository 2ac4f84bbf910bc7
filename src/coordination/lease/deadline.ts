import { ignore, LinkedAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { LeaseLostError } from "../../core/errors.js";

/**
 * One unbroken run of timely renewals. Time counts from before each was sent, and others count from after they
 * saw it, so this passes first however slow the network is. Once passed it never revives.
 */
export class Deadline {
  /** When the run began. */
  readonly since: number;
  /** The latest reason for a failed renewal, to explain a loss. */
  cause: unknown;
  readonly #clock: Clock;
  readonly #ms: number;
  readonly #lease: string;
  readonly #passed = new LinkedAbort();
  #at: number;
  #cancel = ignore;

  private constructor(clock: Clock, ms: number, lease: string, sentAt: number) {
    this.#clock = clock;
    this.#ms = ms;
    this.#lease = lease;
    this.#at = sentAt + ms;
    this.since = clock.now();
  }

  static start(clock: Clock, ms: number, lease: string, sentAt: number): Deadline {
    const deadline = new Deadline(clock, ms, lease, sentAt);
    deadline.extend(sentAt);
    return deadline;
  }

  /** Aborts with a `LeaseLostError`. */
  get signal(): AbortSignal {
    return this.#passed.signal;
  }

  /** Reads the clock, since a stalled process misses timers. */
  holds(): boolean {
    if (!this.signal.aborted && this.#clock.now() >= this.#at) this.#expire();
    return !this.signal.aborted;
  }

  extend(sentAt: number): void {
    if (!this.holds()) return;
    this.#at = sentAt + this.#ms;
    this.cause = undefined;
    this.#cancel();
    this.#cancel = this.#clock.after(this.#at - this.#clock.now(), () => this.#expire());
  }

  /** `why` follows the Lease's name in the error. */
  end(why: string): void {
    this.#cancel();
    const options = this.cause === undefined ? {} : { cause: this.cause };
    this.#passed.abort(new LeaseLostError(`The Lease ${this.#lease} ${why}.`, options));
  }

  #expire(): void {
    this.end(
      `was lost: it was not renewed within renewDeadlineMs (${this.#ms}). ` +
        `The API server was out of reach or too slow, or this process stalled`,
    );
  }
}
