/*
 * A cache lags the server, so after a write this process knows something that its informers do not yet. The write
 * tracker holds that knowledge for one informer, and answers two questions with it: whether the cache is behind
 * our writes, which reads wait on, and whether an event echoes one of them. A reply never enters the store, which
 * holds only what the watch delivered, in the watch's order.
 *
 * A write goes through these stages:
 *
 *   1. Before it is sent, the `InformerPool` makes an `OwnWrite` for it and adds that to the writes in flight.
 *   2. When it ends, and before the writer hears of that, `record` turns its outcome into an `Expectation`: the
 *      object is at some version or later, the object with some UID is gone, or the outcome is unknown.
 *   3. The expectation is unmet while the store contradicts it. Each event on its object reviews it again.
 *   4. A `CurrentRead` waits for the unmet expectations that concern it and were recorded before it began, so later
 *      writes never extend its wait. After two seconds it asks the server instead.
 *   5. The expectation is forgotten when the watch passes its version or delivers its deletion, or when a list that
 *      began after it is complete. After five minutes, a live watch also ends one that is met or is a doubt.
 *
 * A doubt is an expectation that no event can be relied on to meet, so that a read asks the server at once. The
 * rest of the design comes from these races.
 *
 * An event overtakes the reply.
 *   1. We send a write, and the watch delivers its event.
 *   2. A subscriber asks whether the event is ours, but only the reply has the UID and version that can tell.
 *   3. The reply comes.
 *   So `observe` notes the writes in flight that may have caused an event, and `isOwn` waits for their replies. If
 *   the event was a deletion, step 3 records nothing, because the event that would end the expectation is past.
 *
 * A write lands outside the selectors.
 *   1. We write an object so that it does not match the informer's selectors.
 *   2. If it did not match before either, no event ever comes for it.
 *   So such a write is unmet only while the store holds an older copy of the object.
 *
 * An older event is still on its way.
 *   1. We create an object and delete it. The store has seen neither, so it agrees that the object is gone.
 *   2. The event of the creation arrives, and the store now holds an object that we know to be gone.
 *   So an expectation is kept after it is met, and can become unmet again. For the same reason, a read takes its
 *   answer in the same synchronous step in which it finds nothing unmet.
 *
 * A deletion has no version.
 *   1. We delete an object. The reply has no version, or has one from before the deletion.
 *   2. The store holds an object of that name with another UID, which may be its predecessor or its successor.
 *   So a deletion is expected by UID, and it is a doubt while the store holds such a namesake.
 *
 * A reply is lost.
 *   1. We send a write and get no answer, or a 5xx.
 *   2. If the write happened, an event will come. If it did not, none will, and a wait for one would never end.
 *   So the outcome is a doubt. The next read lists from the server, and `learn` replaces the doubt by the versions
 *   in that list, so that later reads can use the cache again.
 *
 * A write does not name its objects.
 *   1. We delete a collection, or lose the reply to a create whose name the server chooses.
 *   2. The doubt covers the whole namespace, until a read lists it and `learn` records what it holds.
 *   3. The lagging watch delivers a ghost: an object that came and went before that list.
 *   So the namespace's expectation keeps the UIDs that the list found, and a ghost gets an expectation of its own.
 *
 * The server is restored from a backup.
 *   1. We expect version 900, and etcd goes back to 500.
 *   2. The watch may not pass 900 for a long time, and versions before and after the restore cannot be compared.
 *   So a list ends expectations by the time at which it began, whatever its version. Until that list, reads learn
 *   from the informer's `Timeline` that they must ask the server.
 */
import { deferred, type Deferred } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { draft } from "../../core/json.js";
import { groupKindOf } from "../../core/kind.js";
import { MultiMap } from "../../core/multimap.js";
import type { KubeObject, Ref, StoredMeta } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { isOlder, isOrdered } from "../../core/resource-version.js";
import { isGoneAfter, type Write, type WriteOutcome } from "../../core/writes.js";
import type { InformerEvent } from "../informer.js";
import type { Selection } from "../selection.js";
import { Store } from "../store/store.js";

/** What is known of a write. `written` is the reply's metadata, by which a list tells whether the write concerns it. */
type WriteState =
  | { readonly type: "in flight" }
  | { readonly type: "stored"; readonly written: StoredMeta }
  | { readonly type: "gone"; readonly uid: string; readonly written?: StoredMeta }
  | { readonly type: "refused" }
  | { readonly type: "unknown" };

/** One write of this process, from before it is sent until informers have caught up with it. */
export class OwnWrite {
  readonly write: Write;
  readonly groupKind: string;
  state: WriteState = { type: "in flight" };
  /** Made on demand, as it is needed only when an event overtakes the reply. */
  #settled: Deferred<void> | undefined;

  constructor(write: Write) {
    this.write = write;
    this.groupKind = groupKindOf(write);
  }

  /** Resolves when the write is no longer in flight. */
  get settled(): Promise<void> {
    return this.state.type === "in flight" ? (this.#settled ??= deferred()).promise : Promise.resolve();
  }

  /** The metadata in the reply, if the reply was an object. */
  get written(): StoredMeta | undefined {
    return "written" in this.state ? this.state.written : undefined;
  }

  settle(outcome: WriteOutcome): void {
    this.state = stateAfter(this.write, outcome);
    this.#settled?.resolve();
  }

  /** Whether the write could have caused an event on this object, for all that is known before the reply. */
  mayConcern({ metadata }: KubeObject): boolean {
    const { namespace, name } = this.write;
    return namespace === metadata.namespace && (name === undefined || name === metadata.name);
  }

  /** Whether the reply shows that an event is this write's echo. */
  caused({ type, object: { metadata } }: InformerEvent): boolean {
    const { state } = this;
    if (type === "delete") return state.type === "gone" && state.uid === metadata.uid;
    if (state.type !== "stored") return false;
    return state.written.uid === metadata.uid && state.written.resourceVersion === metadata.resourceVersion;
  }
}

function stateAfter(write: Write, outcome: WriteOutcome): WriteState {
  switch (outcome.type) {
    case "stored": {
      // The metadata is copied, because the writer may change the reply.
      const { name, namespace, uid, resourceVersion, labels, ownerReferences } = outcome.object.metadata;
      const written = draft({ name, namespace, uid, resourceVersion, labels, ownerReferences });
      return isGoneAfter(write, outcome.object)
        ? { type: "gone", uid, written }
        : { type: "stored", written };
    }
    case "deleted":
      return outcome.uid === undefined ? { type: "unknown" } : { type: "gone", uid: outcome.uid };
    case "refused":
    case "unknown":
      return outcome;
  }
}

/** What a write did to an object, as far as this process knows. */
type Effect =
  /** Every state of the object from before this version is outdated. */
  | {
      readonly type: "version";
      readonly resourceVersion: string;
      /** Whether the object then existed and matched the selectors. If not, no event may ever come for it. */
      readonly selected: boolean;
      /** For a whole namespace, the UIDs that a list found in it at this version. */
      readonly alive?: ReadonlySet<string>;
    }
  | { readonly type: "gone"; readonly uid: string }
  /** The write may or may not have happened. Only the server can tell. */
  | { readonly type: "unknown" };

/** Something that this process knows and the cache may not yet. An empty name stands for a whole namespace. */
export interface Expectation extends Ref {
  readonly effect: Effect;
  /** When the process came to know it, on the monotonic clock. */
  readonly recordedAt: number;
  /** The write that it comes from. One that comes from a conflict or from a list has none. */
  readonly cause: OwnWrite | undefined;
}

/** The informer that a tracker compares with the writes. */
interface TrackedCache {
  readonly selection: Selection;
  readonly store: Store;
  readonly resourceVersion: string;
}

/** How long after a write a live watch is taken to have delivered whatever it was going to. */
const forgetAfterMs = 5 * 60_000;

/** Compares one informer with this process's writes, as the top of this file describes. */
export class WriteTracker {
  readonly #cache: TrackedCache;
  readonly #groupKind: string;
  readonly #clock: Clock;
  readonly #inFlight: ReadonlySet<OwnWrite>;
  /** Every expectation, met or not, by the key of its object. */
  readonly #expected = new MultiMap<string, Expectation>();
  readonly #byVersion = new VersionOrder();
  /** The expectations that the cache contradicts now, each with a promise if a read waits for it. */
  readonly #unmet = new Map<Expectation, Deferred<void> | undefined>();
  /** The writes that may have caused each event. */
  readonly #suspects = new WeakMap<InformerEvent, OwnWrite[]>();
  /** The UID whose delete event arrived while a write was in flight. */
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

  /** Turns the outcome of a write that has just been settled into an expectation. */
  record(own: OwnWrite, outcome: WriteOutcome): void {
    const { state, write } = own;
    if (state.type === "refused") return;
    // An informer of one name never lists the whole namespace, which is what settles a doubt without a name.
    const name = own.written?.name ?? write.name ?? this.#cache.selection.demandedName ?? "";
    const ref = { namespace: write.namespace, name };
    if (state.type === "gone") {
      if (this.#deletedEarly.get(own) !== state.uid) this.#expect(ref, { type: "gone", uid: state.uid }, own);
    } else if (outcome.type === "stored" && isOrdered(outcome.object.metadata.resourceVersion)) {
      const { resourceVersion } = outcome.object.metadata;
      // A Scale shows neither the labels nor the fields that selectors look at.
      const selected =
        write.subresource === "scale" || (this.#cache.selection.matches(outcome.object) ?? true);
      this.#expect(ref, { type: "version", resourceVersion, selected }, own);
    } else {
      this.#expect(ref, { type: "unknown" }, own);
    }
  }

  /** Makes the next read of an object ask the server, which has refused a write of it as outdated. */
  doubt(ref: Ref): void {
    this.#expect(ref, { type: "unknown" }, undefined);
  }

  /** Reviews the expectations of an event's object. The store has changed by now, and no subscriber has heard. */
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

  /** Forgets the versions that the watch has passed, whether or not it showed them. */
  advance(): void {
    for (const expectation of this.#byVersion.takeUpTo(this.#cache.resourceVersion))
      this.#forget(expectation);
  }

  /** Forgets what was recorded before a complete list began, as the list holds every write that had ended. */
  listed(beganAt: number): void {
    this.#reviewAll(({ recordedAt }) => recordedAt < beganAt);
  }

  /** Forgets old expectations that waiting cannot help. The informer calls it when its watch is seen to be alive. */
  sweep(): void {
    this.#reviewAll((expectation) => {
      const isOld = this.#clock.now() - expectation.recordedAt > forgetAfterMs;
      return isOld && (!this.#unmet.has(expectation) || this.isDoubt(expectation));
    });
  }

  /** Whether anything is expected of an object. */
  has(ref: Ref): boolean {
    return this.#expected.get(keyOf(ref)).size > 0;
  }

  /** Whether a copy is older than a write of this process, or than what the store holds. */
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

  /** Whether an event echoes one of the writes that `counts` accepts. It is a promise if a reply is still due. */
  isOwn(event: InformerEvent, counts: (write: Write) => boolean): boolean | Promise<boolean> {
    const suspects = this.#suspects.get(event)?.filter((own) => counts(own.write));
    if (!suspects) return false;
    const verdict = () => suspects.some((own) => own.caused(event));
    if (verdict()) return true;
    return (
      suspects.some((own) => own.state.type === "in flight") &&
      Promise.all(suspects.map((own) => own.settled)).then(verdict)
    );
  }

  /** The expectations that keep the cache from answering for one object, one namespace or everything. */
  unmet({ namespace, name }: Partial<Ref>): Expectation[] {
    if (this.#unmet.size === 0) return [];
    if (name === undefined) {
      return [...this.#unmet.keys()].filter(
        (unmet) => namespace === undefined || unmet.namespace === namespace,
      );
    }
    const of = (each: string) => this.#expected.get(keyOf({ namespace, name: each }));
    return [...of(name), ...of("")].filter((expectation) => this.#unmet.has(expectation));
  }

  /** Resolves when an expectation is met or forgotten. */
  whenMet(expectation: Expectation): Promise<void> {
    if (!this.#unmet.has(expectation)) return Promise.resolve();
    const met = this.#unmet.get(expectation) ?? deferred();
    this.#unmet.set(expectation, met);
    return met.promise;
  }

  /** Whether only the server can settle an expectation: its outcome is unknown, or the store holds a namesake. */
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

  /** Expects an object to go again if it arrives although a later list of its namespace no longer had it. */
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
    // An event that overtook the reply has met the expectation already.
    if (effect.type === "version" && !isOlder(this.#cache.resourceVersion, effect.resourceVersion)) return;
    const expectation = { namespace, name, effect, cause, recordedAt };
    this.#expected.add(keyOf(expectation), expectation);
    this.#review(expectation);
    if (effect.type === "version") this.#byVersion.add(effect.resourceVersion, expectation);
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

  /** Compares an expectation with the store, and marks it as met or unmet, or forgets it. */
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
    // A met expectation is still kept, because an older event that is on its way can contradict it again.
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

/** Whether a copy is, or may be, from before the effect. */
function contradicts({ metadata }: KubeObject, effect: Effect): boolean {
  if (effect.type === "unknown") return true;
  return effect.type === "gone"
    ? metadata.uid === effect.uid
    : isOlder(metadata.resourceVersion, effect.resourceVersion);
}

/** Expectations in the order of their versions, so that an event finds those it has passed without a search. */
class VersionOrder {
  #entries: { readonly resourceVersion: string; readonly expectation: Expectation }[] = [];

  /** Searches for the place from the end, because replies come nearly in order. */
  add(resourceVersion: string, expectation: Expectation): void {
    const before = this.#entries.findLastIndex((entry) => !isOlder(resourceVersion, entry.resourceVersion));
    this.#entries.splice(before + 1, 0, { resourceVersion, expectation });
  }

  /** Removes and returns the expectations at or before a version. */
  takeUpTo(resourceVersion: string): Expectation[] {
    const end = this.#entries.findIndex((entry) => isOlder(resourceVersion, entry.resourceVersion));
    return this.#entries.splice(0, end < 0 ? Infinity : end).map(({ expectation }) => expectation);
  }

  retain(isKept: (expectation: Expectation) => boolean): void {
    this.#entries = this.#entries.filter(({ expectation }) => isKept(expectation));
  }
}
