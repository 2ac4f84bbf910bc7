import { deferred, type Deferred } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { groupKindOf } from "../../core/kind.js";
import { MultiMap } from "../../core/multimap.js";
import { keyOf, type KubeObject, type Ref } from "../../core/object.js";
import { isOlder, isOrdered } from "../../core/resource-version.js";
import type { Write, WriteOutcome } from "../../core/writes.js";
import { contradicts, type Effect, type Expectation, VersionOrder } from "./expectation.js";
import type { InformerEvent } from "../informer.js";
import type { OwnWrite } from "./own-write.js";
import type { Selection } from "../selection.js";
import { Store } from "../store/store.js";

interface TrackedCache {
  readonly selection: Selection;
  readonly store: Store;
  readonly resourceVersion: string;
}

/** By then a live watch has delivered whatever it was going to. */
const forgetAfterMs = 5 * 60_000;

/**
 * Compares one informer with this process's writes. It answers both "is the cache behind us?", which reads
 * wait on, and "is this event ours?", which keeps a run from waking itself.
 */
export class WriteTracker {
  readonly #cache: TrackedCache;
  readonly #groupKind: string;
  readonly #clock: Clock;
  readonly #inFlight: ReadonlySet<OwnWrite>;
  readonly #expected = new MultiMap<string, Expectation>();
  readonly #byVersion = new VersionOrder();
  /** The expectations that the cache contradicts now, each with a promise if a read waits for it. */
  readonly #unmet = new Map<Expectation, Deferred<void> | undefined>();
  readonly #suspects = new WeakMap<InformerEvent, OwnWrite[]>();
  /** Deletes whose event overtook their reply, so there is nothing left to expect. */
  readonly #deletedEarly = new WeakMap<OwnWrite, string>();

  constructor(cache: TrackedCache, inFlight: ReadonlySet<OwnWrite>, clock: Clock) {
    this.#cache = cache;
    this.#groupKind = groupKindOf(cache.selection.kind);
    this.#inFlight = inFlight;
    this.#clock = clock;
  }

  /** The number of objects tracked. */
  get size(): number {
    return this.#expected.size;
  }

  record(own: OwnWrite, outcome: WriteOutcome): void {
    if (outcome.type === "refused") return;
    const { namespace, name = "", subresource } = own.write;
    const ref = { namespace, name: outcome.type === "stored" ? outcome.object.metadata.name : name };
    const { uid, resourceVersion } = own.result ?? {};
    if (outcome.type === "stored" && resourceVersion !== undefined) {
      // A Scale shows neither the labels nor the fields that selectors look at.
      const selected = subresource === "scale" ? undefined : this.#cache.selection.matches(outcome.object);
      const effect = { type: "version", resourceVersion, selected: selected ?? true } as const;
      this.#expect(ref, isOrdered(resourceVersion) ? effect : { type: "unknown" }, own);
    } else if (uid === undefined) {
      this.#expect(ref, { type: "unknown" }, own);
    } else if (this.#deletedEarly.get(own) !== uid) {
      this.#expect(ref, { type: "gone", uid }, own);
    }
  }

  /** The server refused a write as outdated, so the next read of the object must not trust the cache. */
  doubt(ref: Ref): void {
    this.#expect(ref, { type: "unknown" }, undefined);
  }

  /** Called for each event after the store has changed, and before subscribers hear of it. */
  observe(event: InformerEvent): void {
    if (this.#inFlight.size + this.#expected.size === 0) return;
    const { uid } = event.object.metadata;
    const suspects: OwnWrite[] = [];
    for (const own of this.#inFlight) {
      if (own.groupKind !== this.#groupKind || !own.mayConcern(event.object)) continue;
      suspects.push(own);
      if (event.type === "delete") this.#deletedEarly.set(own, uid);
    }
    for (const expectation of this.#expected.get(keyOf(event.object.metadata))) {
      const { cause, effect } = expectation;
      if (cause) suspects.push(cause);
      if (event.type === "delete" && effect.type === "gone" && effect.uid === uid) this.#forget(expectation);
      else this.#review(expectation);
    }
    if (event.type !== "delete") this.#expectIfGhost(event.object);
    if (suspects.length > 0) this.#suspects.set(event, suspects);
  }

  /** Called after each change. The watch has passed these versions, whether or not it showed them. */
  advance(): void {
    for (const expectation of this.#byVersion.takeUpTo(this.#cache.resourceVersion))
      this.#forget(expectation);
  }

  /** A consistent list holds every write that ended before it began, even if versions have since gone back. */
  listed(beganAt: number): void {
    this.#reviewAll(({ recordedAt }) => recordedAt < beganAt);
  }

  /** Called when the watch is seen to be current. */
  sweep(): void {
    this.#reviewAll((expectation) => {
      const isOld = this.#clock.now() - expectation.recordedAt > forgetAfterMs;
      return isOld && (!this.#unmet.has(expectation) || this.isDoubt(expectation));
    });
  }

  has(ref: Ref): boolean {
    return this.#expected.get(keyOf(ref)).size > 0;
  }

  isStale(copy: KubeObject): boolean {
    const { resourceVersion, uid } = copy.metadata;
    for (const { effect } of this.#expected.get(keyOf(copy.metadata))) {
      if (contradicts(copy, effect)) return true;
    }
    // What the cache has caught up with is forgotten here, but then the store shows it.
    if (isOlder(this.#cache.resourceVersion, resourceVersion)) return false;
    const cached = this.#cache.store.get(copy.metadata)?.metadata;
    if (cached?.uid !== uid || cached.resourceVersion !== resourceVersion) return true;
    return this.unmet(cached).length > 0;
  }

  /** Whether an event echoes one of the writes that `counts` accepts. A promise only if it overtook a reply. */
  isOwn(event: InformerEvent, counts: (write: Write) => boolean): boolean | Promise<boolean> {
    const suspects = this.#suspects.get(event)?.filter((own) => counts(own.write));
    if (!suspects) return false;
    const verdict = () => suspects.some((own) => own.caused(event));
    if (verdict()) return true;
    return (
      suspects.some((own) => !own.isSettled) && Promise.all(suspects.map((own) => own.settled)).then(verdict)
    );
  }

  /** What keeps the cache from answering for one object, one namespace or everything. */
  unmet({ namespace, name }: Partial<Ref>): Expectation[] {
    if (this.#unmet.size === 0) return [];
    if (name === undefined) {
      return [...this.#unmet.keys()].filter(
        (unmet) => namespace === undefined || unmet.namespace === namespace,
      );
    }
    return [name, ""]
      .flatMap((each) => [...this.#expected.get(keyOf({ namespace, name: each }))])
      .filter((expectation) => this.#unmet.has(expectation));
  }

  whenMet(expectation: Expectation): Promise<void> {
    if (!this.#unmet.has(expectation)) return Promise.resolve();
    const met = this.#unmet.get(expectation) ?? deferred();
    this.#unmet.set(expectation, met);
    return met.promise;
  }

  /**
   * Whether only the server can settle it. A deletion has no version, so a namesake in the cache may be from
   * before it or from after.
   */
  isDoubt(expectation: Expectation): boolean {
    const { effect } = expectation;
    if (effect.type !== "gone") return effect.type === "unknown";
    const cached = this.#cache.store.get(expectation);
    return cached !== undefined && cached.metadata.uid !== effect.uid;
  }

  /** Replaces doubts by what a later list from the server, which covered them all, found in their place. */
  learn(doubts: readonly Expectation[], found: readonly KubeObject[], resourceVersion: string): void {
    // Versions without an order cannot say when the cache has caught up.
    if (!isOrdered(resourceVersion)) return;
    const listed = new Store();
    for (const object of found) listed.set(object);
    const absent = { type: "version", resourceVersion, selected: false } as const;
    const present = ({ metadata }: KubeObject) =>
      ({ type: "version", resourceVersion: metadata.resourceVersion, selected: true }) as const;

    for (const doubt of doubts.filter((each) => this.#isKept(each))) {
      const expect = (ref: Ref, effect: Effect) => this.#expect(ref, effect, undefined, doubt.recordedAt);
      if (doubt.name) {
        const object = listed.get(doubt);
        expect(doubt, object ? present(object) : absent);
      } else {
        const objects = listed.list(doubt.namespace);
        const alive = new Set(objects.map(({ metadata }) => metadata.uid));
        for (const object of objects) expect(object.metadata, present(object));
        for (const { metadata } of this.#cache.store.list(doubt.namespace)) {
          if (!alive.has(metadata.uid)) expect(metadata, absent);
        }
        expect(doubt, { ...absent, alive });
      }
      this.#forget(doubt);
    }
  }

  /** An object that a list of its namespace no longer had can still arrive, ahead of its delete. */
  #expectIfGhost({ metadata }: KubeObject): void {
    const { namespace, uid } = metadata;
    for (const { effect, recordedAt } of this.#expected.get(keyOf({ namespace, name: "" }))) {
      if (effect.type !== "version" || effect.alive?.has(uid)) continue;
      this.#expect(metadata, effect, undefined, recordedAt);
    }
  }

  #expect(
    { namespace, name }: Ref,
    effect: Effect,
    cause: OwnWrite | undefined,
    recordedAt = this.#clock.now(),
  ): void {
    const expectation = { namespace, name, effect, cause, recordedAt };
    this.#expected.add(keyOf(expectation), expectation);
    this.#review(expectation);
    if (effect.type === "version" && this.#isKept(expectation)) {
      this.#byVersion.add(effect.resourceVersion, expectation);
    }
  }

  #isKept(expectation: Expectation): boolean {
    return this.#expected.get(keyOf(expectation)).has(expectation);
  }

  #reviewAll(isObsolete: (expectation: Expectation) => boolean): void {
    for (const expectation of this.#expected.values()) {
      if (isObsolete(expectation)) this.#forget(expectation);
      else this.#review(expectation);
    }
    this.#byVersion.retain((expectation) => this.#isKept(expectation));
  }

  #review(expectation: Expectation): void {
    const { effect } = expectation;
    if (effect.type === "version" && !isOlder(this.#cache.resourceVersion, effect.resourceVersion)) {
      this.#forget(expectation);
      return;
    }
    const cached = this.#cache.store.get(expectation);
    const isUnmet =
      this.isDoubt(expectation) ||
      (effect.type === "version" && effect.selected) ||
      (cached !== undefined && contradicts(cached, effect));
    // A met one is still kept: an older event that is on its way can contradict it again.
    if (!isUnmet) this.#release(expectation);
    else if (!this.#unmet.has(expectation)) this.#unmet.set(expectation, undefined);
  }

  #release(expectation: Expectation): void {
    this.#unmet.get(expectation)?.resolve();
    this.#unmet.delete(expectation);
  }

  #forget(expectation: Expectation): void {
    this.#release(expectation);
    this.#expected.delete(keyOf(expectation), expectation);
  }
}
