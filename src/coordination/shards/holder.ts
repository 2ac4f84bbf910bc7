import { deferred, ignore, onAbort } from "../../core/async.js";
import { toError } from "../../core/errors.js";
import { durationOf, holderOf } from "../lease/candidate.js";
import type { Deadline } from "../lease/deadline.js";
import type { Setting } from "../lease/setting.js";
import type { Lease } from "../lease/store.js";
import { Term } from "../lease/term.js";
import { assign } from "./assignment.js";
import { metadataFor, shardOf, type Layout } from "./format.js";
import type { GroupView, Member, Shard } from "./group-view.js";
import type { GroupWatch } from "./group-watch.js";
import { LeaseWriter, type LeaseWrite } from "./lease-writer.js";
import { Membership } from "./membership.js";
import { describeShards, type ShardStatus } from "./status.js";

export interface Group {
  readonly layout: Layout;
  readonly view: GroupView;
  readonly watch: GroupWatch;
  readonly onStatus: (status: ShardStatus) => void;
}

/** A step looks at every shard, so a burst of events shares one. */
const stepGapMs = 10;

/**
 * Holds one identity's share of the shards. Every decision is made afresh from the view, so nothing depends on
 * having seen a particular event or reply.
 */
export class ShardHolder {
  readonly #group: Group;
  readonly #setting: Setting;
  readonly #membership: Membership;
  readonly #identity: string;
  readonly #writer: LeaseWriter;
  readonly #terms = new Map<string, Term>();
  /** Shards whose release may be on its way. Work on them may not start again until it has landed. */
  readonly #releasing = new Set<string>();
  readonly #finished = deferred();
  #admitted = false;
  #failure: Error | undefined;
  #state: "idle" | "due" | "finished" = "idle";
  #steppedAt = -Infinity;
  #cancelStep = ignore;
  #wakeAt = Infinity;
  #cancelWake = ignore;
  #farewell: { readonly until: number; readonly failures: number } | undefined;

  constructor(group: Group, setting: Setting) {
    this.#group = group;
    this.#setting = setting;
    this.#membership = new Membership(group.layout, group.watch, setting);
    this.#identity = this.#membership.candidate.identity;
    this.#writer = new LeaseWriter(setting, this.#schedule);
  }

  /** Resolves after leaving, or once the membership is gone. Rejects, after leaving, if refused or work fails. */
  async run(): Promise<void> {
    this.#group.view.onChange = this.#schedule;
    this.#group.view.onShard = this.#noticeLoss;
    const unlink = onAbort(this.#setting.signal, this.#schedule);
    const renewing = this.#membership.run(this.#schedule);
    await this.#finished.promise;
    unlink();
    await Promise.all([renewing, this.#writer.close()]);
    await this.#membership.withdraw();
    if (this.#failure) throw this.#failure;
  }

  readonly #schedule = (): void => {
    if (this.#state !== "idle") return;
    this.#state = "due";
    const { clock } = this.#setting;
    this.#cancelStep = clock.after(this.#steppedAt + stepGapMs - clock.now(), () => this.#step());
  };

  /** This cannot wait for a step: the renewal that follows in the stream would extend the lost term. */
  readonly #noticeLoss = (name: string, lease: Lease | undefined): void => {
    if (holderOf(lease) === this.#identity) return;
    this.#terms.get(name)?.lose(lease ? "was lost: someone else changed its holder" : "was deleted");
  };

  #step(): void {
    const { clock, signal } = this.#setting;
    this.#state = "idle";
    this.#steppedAt = clock.now();
    this.#wakeAt = Infinity;
    const { layout, view, onStatus } = this.#group;
    const members = view.members();
    const shards = view.shards();
    this.#checkMembership(members);
    const leaving = signal.aborted || this.#failure !== undefined;
    if (leaving) this.#membership.announceLeaving();
    const standing = leaving ? undefined : this.#membership.standing;

    const takers = members.filter((member) => member.fits && !member.leaving);
    const plan = assign(
      shards.map(({ holder }) => holder),
      takers.map(({ identity }) => identity),
    );
    const writes: LeaseWrite[] = [];
    shards.forEach((shard, number) => {
      const write = this.#tend(number, shard, !leaving && plan[number] === this.#identity, standing);
      if (write) writes.push(write);
    });
    if (standing) writes.push(...this.#evictions(members, takers, standing));
    this.#writer.want(this.#membership.ended ? [] : writes);

    this.#cancelWake();
    if (this.#terms.size === 0 && (this.#membership.ended || (leaving && this.#hasLeft(writes)))) {
      this.#state = "finished";
      this.#cancelStep();
      this.#membership.end("was given up");
      this.#finished.resolve();
    } else if (this.#wakeAt < Infinity) {
      this.#cancelWake = clock.after(this.#wakeAt - clock.now(), this.#schedule);
    }
    const joined = this.#admitted && this.#membership.standing !== undefined;
    onStatus({
      ...layout,
      identity: this.#identity,
      joined,
      ...describeShards(members, shards, this.#terms),
    });
  }

  #checkMembership(members: readonly Member[]): void {
    const { logger } = this.#setting;
    const { view } = this.#group;
    if (this.#membership.standing && !members.some(({ identity }) => identity === this.#identity)) {
      logger.warn("This replica's member Lease was deleted. Stopped work on all shards; rejoining");
      this.#membership.end("was deleted");
    }
    this.#failure ??= view.refusal({ joining: !this.#admitted });
    this.#admitted ||= !this.#failure && this.#membership.standing !== undefined;
  }

  /** Moves one shard towards the plan. New work and claims need `standing`. */
  #tend(
    number: number,
    shard: Shard,
    wanted: boolean,
    standing: Deadline | undefined,
  ): LeaseWrite | undefined {
    const { candidate } = this.#membership;
    const { name, lease, holder, freeAt } = shard;
    const isOurs = lease !== undefined && holder === this.#identity;
    if (!isOurs) this.#releasing.delete(name);

    const term = this.#terms.get(name);
    if (term) {
      if (!wanted) term.drain();
      return undefined;
    }
    if (isOurs && (!wanted || this.#releasing.has(name))) {
      this.#releasing.add(name);
      return { verb: "release", name, lease, send: (signal) => candidate.vacate(lease, signal) };
    }
    if (!wanted || !standing) return undefined;
    if (isOurs) {
      void this.#serve(number, name, standing);
      return undefined;
    }
    if (holder !== this.#identity && !this.#isDue(freeAt)) return undefined;
    const send = (signal: AbortSignal) =>
      lease ? candidate.take(lease, signal) : candidate.create(metadataFor(this.#group.layout, name), signal);
    return { verb: "claim", name, lease, send };
  }

  async #serve(number: number, name: string, standing: Deadline): Promise<void> {
    const { logger } = this.#setting;
    const { layout } = this.#group;
    const term = new Term(name, { number, of: (key) => shardOf(layout, key) }, standing, this.#setting);
    this.#terms.set(name, term);
    logger.debug({ lease: name }, "Gained a shard");
    try {
      const err = await term.serve();
      // A lapsed membership loses every shard, and is logged once.
      if (err && standing.holds()) logger.warn({ err, lease: name }, "Lost a shard");
      else logger.debug({ lease: name }, "Stopped work on a shard");
    } catch (error) {
      this.#failure ??= toError(error);
    }
    this.#terms.delete(name);
    this.#schedule();
  }

  /** Deletes the Leases of members that stopped renewing. The version check fails if one renewed after all. */
  #evictions(members: readonly Member[], takers: readonly Member[], standing: Deadline): LeaseWrite[] {
    const { clock, logger, store, timing } = this.#setting;
    // The first live member acts at once and the others in turn, so that they do not all send the same request.
    const live = takers.filter(
      ({ identity, expiresAt }) => identity === this.#identity || expiresAt > clock.now(),
    );
    const turnMs = (live.findIndex(({ identity }) => identity === this.#identity) * timing.retryMs) / 2;
    // After an outage of the server everyone is late, and gets time to come back to its own shards.
    const evictAt = ({ lease, expiresAt }: Member) =>
      Math.max(expiresAt, standing.since + durationOf(lease, timing)) + turnMs;
    return members
      .filter(({ identity }) => identity !== this.#identity)
      .filter((member) => this.#isDue(member.expiresAt) && this.#isDue(evictAt(member)))
      .map(({ identity, lease }) => {
        const { name, resourceVersion } = lease.metadata;
        const send = async (signal: AbortSignal) => {
          await store.delete(name, resourceVersion, signal);
          logger.info({ member: identity }, "Removed a replica that stopped renewing");
        };
        return { verb: "delete", name, lease, send };
      });
  }

  /** Releases are a courtesy, since shards also come free by expiry. They never hold up a shutdown for long. */
  #hasLeft(releases: readonly LeaseWrite[]): boolean {
    const { clock, timing } = this.#setting;
    const { failures, idle } = this.#writer;
    this.#farewell ??= { until: clock.now() + timing.requestMs, failures };
    if (releases.length === 0 && idle) return true;
    return failures > this.#farewell.failures || this.#isDue(this.#farewell.until);
  }

  /** If the time has not come, arranges another step for when it does. */
  #isDue(time: number): boolean {
    if (time <= this.#setting.clock.now()) return true;
    this.#wakeAt = Math.min(this.#wakeAt, time);
    return false;
  }
}
