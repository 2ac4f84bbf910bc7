/*
 * Which keys a loop may run. A key must be covered by a tenure, and the caches of its namespace must hold everything
 * that the last holder wrote, or its work would be done twice.
 *
 * 1. A tenure is gained. Each declared kind must have been listed somewhere, which shows that its CRD is there.
 * 2. Every watch is asked for a list that is newer than the tenure. Until it has one, it lags.
 * 3. The tenure waits for the watches across the cluster, as every key needs them. For those of single namespaces it
 *    waits a moment only, so that a namespace which is forbidden or slow holds up no other.
 * 4. A sweep wakes every key that the tenure covers.
 * 5. A key that needs a lagging watch is put aside, and comes back when that watch has caught up.
 */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { InformerHandle } from "../../cache/handle.js";
import type { SharedInformer } from "../../cache/shared-informer.js";
import { abortable, ignore, LinkedAbort, settlesWithin, whenAborted } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { ForbiddenError } from "../../core/errors.js";
import { keyOf, refOf } from "../../core/refs.js";
import { type Tenure, TenureSet } from "../../core/tenure.js";

interface HeldKeysOptions {
  readonly clock: Clock;
  /** The informer whose objects are the keys. */
  readonly subject: InformerHandle;
  readonly informers: () => readonly InformerHandle[];
  /** Aborts when the loop starts no more runs. */
  readonly draining: AbortSignal;
  /** Called each time work begins for a tenure. */
  readonly onWorking: () => void;
  /** Asks for a run, which no change has caused. */
  readonly start: (key: string) => void;
  /** Called for each key in use when its tenure ends. */
  readonly release: (key: string) => void;
}

interface Holding {
  /** The keys for which the loop may be keeping something. */
  readonly keys: Set<string>;
  /** The watches that have yet to list since the tenure began. */
  readonly behind: Set<SharedInformer>;
}

/** How long a tenure waits for the watch of one namespace. It saves the keys that read across namespaces a second run. */
const graceMs = 3000;
/** A sweep lets other work through after this many keys, so that no Lease renewal is late. */
const keysPerSlice = 1000;

export class HeldKeys {
  /** The tenures for which keys run. */
  readonly tenures = new TenureSet();
  readonly #options: HeldKeysOptions;
  readonly #holdings = new Map<Tenure, Holding>();
  /** The keys that were put aside, under the watch that they wait for. */
  readonly #waiting = new Map<SharedInformer, Set<string>>();
  /** The tenures that the next sweep is for. Those gained during one sweep share the next. */
  #unswept = new Set<Tenure>();
  #isSweeping = false;

  constructor(options: HeldKeysOptions) {
    this.#options = options;
  }

  /** Whether there are keys whose run is due but not yet in the queue. */
  get hasPendingKeys(): boolean {
    return this.#isSweeping || [...this.#waiting.values()].some((keys) => keys.size > 0);
  }

  /** Holds a tenure's keys until it drains. No key runs before `predecessor` resolves. */
  async serve(tenure: Tenure, predecessor: Promise<void> | undefined): Promise<void> {
    const { signal } = new LinkedAbort(tenure.draining, this.#options.draining);
    const holding: Holding = { keys: new Set(), behind: new Set() };
    // This rejects only when the loop is stopped or the tenure ends.
    await this.#catchUp(tenure, holding, predecessor, signal).catch(ignore);
    if (signal.aborted) return;
    this.#holdings.set(tenure, holding);
    this.tenures.add(tenure);
    this.sweep([tenure]);
    this.#options.onWorking();

    await whenAborted(signal);
    this.tenures.delete(tenure);
    this.#holdings.delete(tenure);
    if (!this.#options.draining.aborted) for (const key of holding.keys) this.#options.release(key);
  }

  /** The tenure under which a key may start a run. */
  tenureOf(key: string): Tenure | undefined {
    const tenure = this.tenures.find(key);
    return tenure && !tenure.draining.aborted && !this.#options.draining.aborted ? tenure : undefined;
  }

  /** Like `tenureOf`, and notes the key as one to release when the tenure ends. */
  use(key: string): Tenure | undefined {
    const tenure = this.tenureOf(key);
    if (tenure) this.#holdings.get(tenure)?.keys.add(key);
    return tenure;
  }

  forget(key: string): void {
    const tenure = this.tenures.find(key);
    if (tenure) this.#holdings.get(tenure)?.keys.delete(key);
    for (const keys of this.#waiting.values()) keys.delete(key);
  }

  /**
   * Whether a watch's store may lack something that was written before a tenure began. So does that of a namespace
   * which has become forbidden, since unlike an outage that may last for good while writes go on.
   */
  lags(member: SharedInformer, tenure: Tenure): boolean {
    if (!member.isSynced) return true;
    if (member.namespace !== undefined && member.health.error instanceof ForbiddenError) return true;
    return (this.#holdings.get(tenure)?.behind.has(member) ?? false) && !member.isCurrent(tenure.since);
  }

  /** A lagging watch of the key's own namespace. A kind that was added a moment ago holds up only its readers. */
  obstacleFor(key: string, tenure: Tenure): SharedInformer | undefined {
    const { namespace } = refOf(key);
    for (const informer of this.#options.informers()) {
      const member = informer.isAvailable ? informer.memberFor(namespace) : undefined;
      if (member && this.lags(member, tenure)) return member;
    }
    return undefined;
  }

  /** Starts a key again once a watch has caught up, or is no longer used. */
  startAfter(member: SharedInformer, key: string): void {
    if (!this.use(key)) return;
    const keys = this.#waiting.get(member);
    if (keys) {
      keys.add(key);
      return;
    }
    this.#waiting.set(member, new Set([key]));
    // This rejects only when the loop is stopped.
    this.#follow(member).catch(ignore);
  }

  /** Starts every key of some tenures. */
  sweep(tenures: Iterable<Tenure> = this.tenures): void {
    for (const tenure of tenures) this.#unswept.add(tenure);
    if (!this.#isSweeping) void this.#sweep();
  }

  async #sweep(): Promise<void> {
    const { subject, start, draining } = this.#options;
    this.#isSweeping = true;
    while (this.#unswept.size > 0) {
      const tenures = this.#unswept;
      this.#unswept = new Set();
      let count = 0;
      // An object that comes or goes between two slices has an event of its own.
      for (const { metadata } of subject.members.flatMap(({ store }) => store.list())) {
        const key = keyOf(metadata);
        const tenure = this.tenureOf(key);
        if (tenure && tenures.has(tenure)) start(key);
        if (++count % keysPerSlice === 0) await nextTurn();
        if (draining.aborted) break;
      }
    }
    this.#isSweeping = false;
  }

  async #follow(member: SharedInformer): Promise<void> {
    const { informers, draining, start } = this.#options;
    for (let keys; (keys = this.#waiting.get(member))?.size;) {
      await member.nextNews(draining);
      const isUsed =
        !member.isStopped && informers().some((each) => each.memberFor(member.namespace) === member);
      if (isUsed && !member.isSynced) continue;
      for (const key of keys) {
        const tenure = this.tenureOf(key);
        if (tenure && isUsed && this.lags(member, tenure)) continue;
        keys.delete(key);
        start(key);
      }
    }
    this.#waiting.delete(member);
  }

  async #catchUp(
    tenure: Tenure,
    { behind }: Holding,
    predecessor: Promise<void> | undefined,
    signal: AbortSignal,
  ) {
    const { informers, subject, clock } = this.#options;
    const available = informers().map((informer) => informer.available.catch(ignore));
    await abortable(Promise.all([predecessor, ...available]), signal);
    for (const { members, isGated } of informers()) {
      for (const member of members) {
        // Under a gate, other shards' namespaces are current already or are none of this replica's concern.
        const isOthers =
          member.namespace && isGated && subject.isNamespaced && !tenure.covers(`${member.namespace}/`);
        if (!isOthers && !member.isCurrent(tenure.since)) behind.add(member);
      }
    }
    const [needed, awaited]: [Promise<void>[], Promise<void>[]] = [[], []];
    for (const member of behind) {
      const caughtUp = member.catchUp(tenure.since, signal).then(() => void behind.delete(member), ignore);
      if (member.namespace === undefined) needed.push(caughtUp);
      else awaited.push(member.untilCurrentOrFailing(tenure.since, signal).catch(ignore));
    }
    if (awaited.length > 0) await settlesWithin(clock, graceMs, Promise.all(awaited), signal);
    await Promise.all(needed);
  }
}
