import { abortable, ignore, LinkedAbort, onAbort, whenAborted } from "../../core/async.js";
import { LeaseLostError } from "../../core/errors.js";
import type { Shard, Tenure } from "../../core/tenure.js";
import type { Deadline } from "./deadline.js";
import type { Setting } from "./setting.js";

/** A tenure that lasts at most as long as a deadline holds. */
export class Term implements Tenure {
  readonly name: string;
  readonly since: number;
  readonly shard: Shard | undefined;
  readonly #setting: Setting;
  readonly #deadline: Deadline;
  readonly #lost: LinkedAbort;
  readonly #draining: LinkedAbort;

  /** Without a shard, it covers every key. */
  constructor(name: string, shard: Shard | undefined, deadline: Deadline, setting: Setting) {
    this.name = name;
    this.since = setting.clock.now();
    this.shard = shard;
    this.#setting = setting;
    this.#deadline = deadline;
    this.#lost = new LinkedAbort(deadline.signal);
    this.#draining = new LinkedAbort(this.#lost.signal);
  }

  get draining(): AbortSignal {
    return this.#draining.signal;
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  covers(key: string): boolean {
    return !this.shard || this.shard.of(key) === this.shard.number;
  }

  readonly assertHeld = (): void => {
    this.#deadline.holds();
    this.lost.throwIfAborted();
  };

  drain(reason?: unknown): void {
    this.#draining.abort(reason);
  }

  /** `why` follows the Lease's name in the error. */
  lose(why: string): void {
    this.#lost.abort(new LeaseLostError(`The Lease ${this.#setting.store.namespace}/${this.name} ${why}.`));
  }

  /**
   * Runs the work until it has drained. Resolves with the reason if the Lease was lost first, and rejects if the
   * work failed. Either way the tenure refuses writes from then on, so the Lease is safe to release.
   */
  async serve(): Promise<LeaseLostError | undefined> {
    const { clock, instruments, timing, work } = this.#setting;
    const patience = new LinkedAbort();
    let cancelGrace = ignore;
    instruments?.leaseHeld?.(this.name, true);
    onAbort(this.lost, () => {
      instruments?.leaseHeld?.(this.name, false);
      cancelGrace = clock.after(timing.graceMs, () => patience.abort());
    });
    try {
      await abortable(work(this), patience.signal);
      await whenAborted(this.draining);
      return this.#loss();
    } catch (error) {
      const loss = this.#loss();
      if (!loss) throw error;
      return loss;
    } finally {
      this.lose("was given up");
      cancelGrace();
    }
  }

  #loss(): LeaseLostError | undefined {
    this.#deadline.holds();
    return this.lost.aborted ? (this.lost.reason as LeaseLostError) : undefined;
  }
}
