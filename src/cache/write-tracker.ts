import { deferred, type Deferred } from "../core/async.js";
import type { Clock } from "../core/clock.js";
import { groupKindOf } from "../core/kind.js";
import { MultiMap } from "../core/multimap.js";
import { keyOf, type KubeObject, type Ref } from "../core/object.js";
import { isOlder, isOrdered } from "../core/resource-version.js";
import type { Write, WriteOutcome } from "../core/writes.js";
import type { InformerEvent } from "./informer.js";
import type { OwnWrite } from "./own-write.js";
import type { Selection } from "./selection.js";
import type { Store } from "./store.js";

type Effect =
  /** The object has this version. If it is outside the selectors, no event may ever say so. */
  | { readonly type: "version"; readonly resourceVersion: string; readonly selected: boolean }
  | { readonly type: "gone"; readonly uid: string }
  /** The write may or may not have happened. Only the server can tell. */
  | { readonly type: "unknown" };

/** Something that this process knows and the cache may not yet. An empty name stands for a whole namespace. */
export interface Expectation extends Ref {
  readonly effect: Effect;
  readonly recordedAt: number;
  readonly cause: OwnWrite | undefined;
}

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
      this.#expectVersion(ref, resourceVersion, selected ?? true, own);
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
    if (suspects.length > 0) this.#suspects.set(event, suspects);
  }

  /** A consistent list holds every write that ended before it began, even if versions have since gone back. */
  listed(beganAt: number): void {
    for (const expectation of this.#expected.values()) {
      if (expectation.recordedAt < beganAt) this.#forget(expectation);
      else this.#review(expectation);
    }
  }

  /** Called when a bookmark shows the watch to be current. */
  sweep(): void {
    for (const expectation of this.#expected.values()) {
      const isOld = this.#clock.now() - expectation.recordedAt > forgetAfterMs;
      const isReadWorthy = this.#unmet.has(expectation) && expectation.effect.type !== "unknown";
      if (isOld && !isReadWorthy) this.#forget(expectation);
      else this.#review(expectation);
    }
  }

  has(ref: Ref): boolean {
    return this.#expected.get(keyOf(ref)).size > 0;
  }

  isStale(copy: KubeObject): boolean {
    const { resourceVersion, uid } = copy.metadata;
    for (const { effect } of this.#expected.get(keyOf(copy.metadata))) {
      if (effect.type === "unknown" || contradicts(copy, effect)) return true;
    }
    // What the cache has caught up with is forgotten here, but then the store shows it.
    if (isOlder(this.#cache.resourceVersion, resourceVersion)) return false;
    const cached = this.#cache.store.get(copy.metadata)?.metadata;
    return cached?.uid !== uid || cached.resourceVersion !== resourceVersion;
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
   * Replaces doubts by what a later read from the server found in their place: `found` are the objects that it
   * gave, and `cached` those that the cache holds for the same question.
   */
  learn(doubts: readonly Expectation[], found: readonly KubeObject[], cached: readonly KubeObject[]): void {
    const alive = new Set(found.map(({ metadata }) => metadata.uid));
    for (const { metadata } of found)
      this.#expectVersion(metadata, metadata.resourceVersion, true, undefined);
    for (const { metadata } of cached) {
      if (alive.has(metadata.uid) || this.#cache.store.get(metadata)?.metadata.uid !== metadata.uid) continue;
      this.#expect(metadata, { type: "gone", uid: metadata.uid }, undefined);
    }
    for (const doubt of doubts) this.#forget(doubt);
  }

  #expectVersion(ref: Ref, resourceVersion: string, selected: boolean, cause: OwnWrite | undefined): void {
    if (isOrdered(resourceVersion)) this.#expect(ref, { type: "version", resourceVersion, selected }, cause);
    else if (cause) this.#expect(ref, { type: "unknown" }, cause);
  }

  #expect({ namespace, name }: Ref, effect: Effect, cause: OwnWrite | undefined): void {
    const expectation = { namespace, name, effect, cause, recordedAt: this.#clock.now() };
    this.#expected.add(keyOf(expectation), expectation);
    this.#review(expectation);
  }

  #review(expectation: Expectation): void {
    const { effect } = expectation;
    if (effect.type === "version" && !isOlder(this.#cache.resourceVersion, effect.resourceVersion)) {
      this.#forget(expectation);
      return;
    }
    const cached = this.#cache.store.get(expectation);
    const isUnmet =
      effect.type === "unknown" ||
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

function contradicts({ metadata }: KubeObject, effect: Exclude<Effect, { type: "unknown" }>): boolean {
  return effect.type === "gone"
    ? metadata.uid === effect.uid
    : isOlder(metadata.resourceVersion, effect.resourceVersion);
}
