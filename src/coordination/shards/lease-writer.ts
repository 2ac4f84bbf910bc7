import { LinkedAbort } from "../../core/async.js";
import { pause } from "../../core/clock.js";
import { ConflictError } from "../../core/errors.js";
import type { Setting } from "../lease/setting.js";
import type { Lease } from "../lease/store.js";
import { Trouble } from "../lease/trouble.js";
import { shardingVerbs } from "../verbs.js";

/** One conditional write that the view calls for. */
export interface LeaseWrite {
  readonly verb: "claim" | "release" | "delete";
  readonly name: string;
  /** The version that it was decided on. */
  readonly lease: Lease | undefined;
  send(signal: AbortSignal): Promise<unknown>;
}

/** Leaves the connection free for the renewal. */
const mostAtOnce = 8;

/**
 * Sends the writes that the view calls for. Replies are not used: a write has happened when the view shows it,
 * which covers lost replies too. One that is still called for after `retryMs` is sent again.
 */
export class LeaseWriter {
  readonly #setting: Setting;
  readonly #onChange: () => void;
  readonly #troubles: Record<LeaseWrite["verb"], Trouble>;
  readonly #closed = new LinkedAbort();
  /** The writes sent lately, each with the means to end its wait. */
  readonly #sent = new Map<string, LinkedAbort>();
  readonly #tasks = new Set<Promise<void>>();
  /** Names that a create found taken. */
  readonly #taken = new Set<string>();
  #inFlight = 0;
  #failures = 0;

  constructor(setting: Setting, onChange: () => void) {
    this.#setting = setting;
    this.#onChange = onChange;
    const trouble = (action: string) => new Trouble(setting, action, shardingVerbs);
    this.#troubles = {
      claim: trouble("claim shards"),
      release: trouble("release shards"),
      delete: trouble("delete the Leases of dead replicas"),
    };
  }

  /** How many writes have failed for a reason other than a race. */
  get failures(): number {
    return this.#failures;
  }

  get idle(): boolean {
    return this.#inFlight === 0;
  }

  /** Takes all the writes that are called for now. */
  want(writes: readonly LeaseWrite[]): void {
    const wanted = new Map(
      writes.map((write) => [
        `${write.verb} ${write.name} ${write.lease?.metadata.resourceVersion ?? ""}`,
        write,
      ]),
    );
    for (const key of this.#taken) if (!wanted.has(key)) this.#taken.delete(key);
    for (const [key, wait] of this.#sent) if (!wanted.has(key)) wait.abort();
    for (const [key, write] of wanted) {
      if (this.#sent.size >= mostAtOnce) break;
      if (this.#sent.has(key)) continue;
      const task = this.#send(key, write).finally(() => this.#tasks.delete(task));
      this.#tasks.add(task);
    }
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await Promise.all(this.#tasks);
  }

  async #send(key: string, write: LeaseWrite): Promise<void> {
    const { clock, timing } = this.#setting;
    const wait = new LinkedAbort(this.#closed.signal);
    this.#sent.set(key, wait);
    this.#inFlight++;
    try {
      await write.send(this.#closed.signal);
      this.#troubles[write.verb].clear();
    } catch (error) {
      this.#failed(key, write, error);
    }
    this.#inFlight--;
    this.#onChange();
    await pause(clock, timing.retryMs, wait.signal);
    wait.release();
    this.#sent.delete(key);
    this.#onChange();
  }

  #failed(key: string, { verb, lease }: LeaseWrite, error: unknown): void {
    if (this.#closed.signal.aborted) return;
    const isRace = error instanceof ConflictError;
    if (!isRace) this.#failures++;
    // A name that stays taken by a Lease which the view never shows is no race: that Lease lacks our label.
    if (!isRace || this.#taken.has(key)) this.#troubles[verb].report(error);
    else if (!lease) this.#taken.add(key);
  }
}
