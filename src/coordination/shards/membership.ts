import { LinkedAbort, onAbort } from "../../core/async.js";
import { pause } from "../../core/clock.js";
import { ConflictError } from "../../core/errors.js";
import { Candidate } from "../lease/candidate.js";
import { Deadline } from "../lease/deadline.js";
import type { Setting } from "../lease/setting.js";
import type { Lease } from "../lease/store.js";
import { Trouble } from "../lease/trouble.js";
import { shardingVerbs } from "../verbs.js";
import { markLeaving, memberLeaseName, metadataFor, type Layout } from "./format.js";
import type { GroupWatch } from "./group-watch.js";

/**
 * Keeps one member Lease renewed. Others take its deletion as final, so it is never made again: the replica
 * rejoins under a new identity. A renewal that is merely late proves that no shard was taken, and work resumes.
 */
export class Membership {
  readonly candidate: Candidate;
  readonly #name: string;
  readonly #path: string;
  readonly #layout: Layout;
  readonly #watch: GroupWatch;
  readonly #setting: Setting;
  readonly #ended = new LinkedAbort();
  #lease: Lease | undefined;
  #deadline: Deadline | undefined;
  #leaving = false;
  #rest: LinkedAbort | undefined;

  constructor(layout: Layout, watch: GroupWatch, setting: Setting) {
    this.candidate = new Candidate(setting);
    this.#name = memberLeaseName(layout, this.candidate.identity);
    this.#path = `${setting.store.namespace}/${this.#name}`;
    this.#layout = layout;
    this.#watch = watch;
    this.#setting = setting;
  }

  /** The deadline that shards are held under, while it holds. */
  get standing(): Deadline | undefined {
    return this.#deadline?.holds() ? this.#deadline : undefined;
  }

  get ended(): boolean {
    return this.#ended.signal.aborted;
  }

  /** Renews until `end`, or until the Lease is gone. Calls back when `standing` or `ended` changes. */
  async run(onChange: () => void): Promise<void> {
    const { clock, timing } = this.#setting;
    const { signal } = this.#ended;
    const trouble = new Trouble(this.#setting, `keep the member Lease ${this.#path}`, shardingVerbs);
    while (!signal.aborted) {
      const sentAt = clock.now();
      const rest = (this.#rest = new LinkedAbort(signal));
      try {
        const lease = await this.#write();
        if (!lease) break;
        trouble.clear();
        // A renewal counts once it is in our view, and with it any earlier change to our shards. A replica that
        // cannot see the group thus stops renewing, and its shards go to those that can.
        await this.#watch.reach(lease.metadata.resourceVersion, signal);
        this.#confirm(sentAt, onChange);
      } catch (error) {
        if (this.#deadline) this.#deadline.cause = error;
        if (!this.ended) trouble.report(error);
      }
      await pause(clock, sentAt + timing.retryMs - clock.now(), rest.signal);
      rest.release();
    }
    this.end("was deleted");
    onChange();
  }

  /** Tells the others at once to share out our shards, so that each moves as soon as it has drained. */
  announceLeaving(): void {
    if (this.#leaving) return;
    this.#leaving = true;
    if (this.#lease) this.#rest?.abort();
  }

  /** `why` follows the Lease's name in the error that its shards are lost with. */
  end(why: string): void {
    this.#ended.abort();
    this.#deadline?.end(why);
  }

  async withdraw(): Promise<void> {
    try {
      await this.#setting.store.delete(this.#name);
    } catch (err) {
      this.#setting.logger.warn(
        { err, lease: this.#path },
        "Could not delete the member Lease; another replica does once it expires",
      );
    }
  }

  /** Gives `undefined` if the Lease is no longer ours. */
  async #write(): Promise<Lease | undefined> {
    const { instruments, store } = this.#setting;
    const { signal } = this.#ended;
    if (!this.#lease) {
      try {
        // Ending does not abort this, or it could land after the withdrawal.
        return (this.#lease = await this.candidate.create(metadataFor(this.#layout, this.#name)));
      } catch (error) {
        if (!(error instanceof ConflictError)) throw error;
      }
      // The reply to an earlier try was lost.
      this.#lease = await store.get(this.#name, signal);
      if (!this.#lease) return undefined;
    }
    const renewed = await this.candidate.renew(
      this.#lease,
      signal,
      () => instruments?.leaseSlowPath?.(`${this.#layout.name}-member`),
      (lease) => (this.#leaving ? markLeaving(lease) : lease),
    );
    const isOurs = this.candidate.holds(renewed) && renewed.metadata.uid === this.#lease.metadata.uid;
    return isOurs ? (this.#lease = renewed) : undefined;
  }

  #confirm(sentAt: number, onChange: () => void): void {
    const { clock, logger, timing } = this.#setting;
    if (this.ended) return;
    const { standing } = this;
    if (standing) {
      standing.extend(sentAt);
      return;
    }
    const deadline = Deadline.start(clock, timing.renewDeadlineMs, this.#path, sentAt);
    if (!deadline.holds()) return;
    this.#deadline = deadline;
    logger.info({ sharding: this.#layout.name, identity: this.candidate.identity }, "Joined the replicas");
    onAbort(deadline.signal, () => {
      if (!this.ended) logger.warn({ err: deadline.signal.reason }, "Stopped work on all shards; rejoining");
      onChange();
    });
    onChange();
  }
}
