import { onAbort } from "../../core/async.js";
import { pause } from "../../core/clock.js";
import { ConflictError } from "../../core/errors.js";
import { Candidate, durationOf, holderOf, sight, type Sighting } from "../lease/candidate.js";
import { Deadline } from "../lease/deadline.js";
import type { Setting } from "../lease/setting.js";
import type { Lease } from "../lease/store.js";
import { Term } from "../lease/term.js";
import { Trouble } from "../lease/trouble.js";
import { electionVerbs } from "../verbs.js";

/** Standbys started together would otherwise poll in step. */
const pollJitter = 0.2;

/** One candidate's way through an election: standing by, leading, and stepping down. */
export class Campaign {
  readonly #name: string;
  readonly #path: string;
  readonly #setting: Setting;
  readonly #candidate: Candidate;
  /** The Lease as last seen in other hands. */
  #rival: (Sighting & { readonly deleted?: true }) | undefined;
  /** A write whose reply was lost may have won. */
  #mayHold = false;

  constructor(name: string, setting: Setting) {
    this.#name = name;
    this.#path = `${setting.store.namespace}/${name}`;
    this.#setting = setting;
    this.#candidate = new Candidate(setting);
  }

  async run(): Promise<void> {
    const won = await this.#standBy();
    if (won) await this.#lead(won.lease, won.deadline);
    else if (this.#mayHold) await this.#release();
  }

  async #standBy(): Promise<{ lease: Lease; deadline: Deadline } | undefined> {
    const { clock, signal, timing } = this.#setting;
    const trouble = new Trouble(this.#setting, `acquire the Lease ${this.#path}`, electionVerbs);
    const stopped = () => signal.aborted;
    while (!stopped()) {
      try {
        const won = await this.#tryToAcquire();
        trouble.clear();
        if (won && !stopped()) {
          const deadline = Deadline.start(clock, timing.renewDeadlineMs, this.#path, won.sentAt);
          if (deadline.holds()) return { lease: won.lease, deadline };
        }
      } catch (error) {
        if (!stopped() && !(error instanceof ConflictError)) trouble.report(error);
      }
      const pollMs = timing.retryMs * (1 + pollJitter * clock.random());
      const untilExpiry = (this.#rival?.expiresAt ?? 0) - clock.now();
      await pause(clock, this.#rival && untilExpiry > 0 ? Math.min(pollMs, untilExpiry) : pollMs, signal);
    }
    return undefined;
  }

  async #tryToAcquire(): Promise<{ lease: Lease; sentAt: number } | undefined> {
    const { clock, signal, store } = this.#setting;
    const found = await store.get(this.#name, signal);
    this.#observe(found);
    if (this.#rival && clock.now() < this.#rival.expiresAt) return undefined;
    const sentAt = clock.now();
    this.#mayHold = true;
    // Shutdown does not abort the write, or it could land after the release.
    const lease = await (found ? this.#candidate.take(found) : this.#candidate.create({ name: this.#name }));
    return { lease, sentAt };
  }

  #observe(found: Lease | undefined): void {
    const { clock, logger, timing } = this.#setting;
    const rival = this.#rival;
    const leader = holderOf(found);
    this.#mayHold = leader === this.#candidate.identity;
    if (!found) {
      // Deleting a Lease does not stop its holder, which may have renewed since we last looked.
      if (!rival || rival.deleted) return;
      this.#rival = { ...rival, deleted: true, expiresAt: clock.now() + durationOf(rival.lease, timing) };
    } else if (leader === undefined || this.#mayHold) {
      this.#rival = undefined;
    } else {
      if (leader !== holderOf(rival?.lease)) logger.info({ lease: this.#path, leader }, "Standing by");
      this.#rival = sight(found, rival, this.#setting);
    }
  }

  async #lead(lease: Lease, deadline: Deadline): Promise<void> {
    const { logger, signal } = this.#setting;
    logger.info({ lease: this.#path, identity: this.#candidate.identity }, "Became the leader");
    const term = new Term(this.#name, undefined, deadline, this.#setting);
    const unlink = onAbort(signal, () => term.drain(signal.reason));
    const renewing = this.#keepRenewing(lease, deadline);
    let loss;
    try {
      loss = await term.serve();
    } finally {
      unlink();
      deadline.end("was given up");
      await renewing;
      // After a loss the work may not have settled, so the Lease is left to run out.
      if (!loss) await this.#release();
    }
    if (loss) throw loss;
  }

  async #keepRenewing(acquired: Lease, deadline: Deadline): Promise<void> {
    const { clock, instruments, timing } = this.#setting;
    const { signal } = deadline;
    const trouble = new Trouble(this.#setting, `renew the Lease ${this.#path}`, electionVerbs);
    const onSlowPath = () => instruments?.leaseSlowPath?.(this.#name);
    let lease = acquired;
    let sentAt = deadline.since;
    for (;;) {
      await pause(clock, sentAt + timing.retryMs - clock.now(), signal);
      if (!deadline.holds()) return;
      sentAt = clock.now();
      try {
        lease =
          (await this.#candidate.renew(lease, signal, onSlowPath)) ??
          (await this.#candidate.create({ name: this.#name }, signal));
      } catch (error) {
        deadline.cause = error;
        if (!signal.aborted) trouble.report(error);
        continue;
      }
      const holder = holderOf(lease);
      if (holder !== this.#candidate.identity) {
        deadline.end(holder ? `was lost to ${holder}` : "was lost: someone else released it");
        return;
      }
      trouble.clear();
      deadline.extend(sentAt);
    }
  }

  async #release(): Promise<void> {
    const { logger } = this.#setting;
    try {
      await this.#candidate.release(this.#name);
      logger.info({ lease: this.#path }, "Left the election");
    } catch (err) {
      logger.warn(
        { err, lease: this.#path },
        "Could not release the Lease; a standby takes it once it expires",
      );
    }
  }
}
