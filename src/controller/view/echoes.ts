/*
 * The echo protocol: why a run's own write does not wake it.
 *
 * Every write comes back through the watch as an event, its echo. If echoes woke the key that wrote, each run
 * that writes would cost a second one. Dropping an event is dangerous, though, because the key then never hears of
 * whatever else that event carried. So an event is dropped only when the run already knows all that it says, and
 * in every case of doubt the key is woken.
 *
 * The protocol has three parts.
 *
 * - Before a write is sent, `RunEchoes` decides whether it is quiet. A quiet write carries an `Author`, which
 *   names one life of one controller, and one key.
 * - The write tracker (cache/writes) matches each event with the write that caused it, by the UID and the
 *   resourceVersion (RV) in the reply.
 * - Before the router wakes a key, `Echoes` drops the event if that very key is its author. Other keys, and other
 *   controllers, are woken as for anybody's change.
 *
 * A write is quiet if it is conditional on an RV (but see G), if it is a create, or if it is the run's first sight of
 * the object. A sight is any moment at which the user's code is given the object: a get (a miss too), a list of its
 * kind, or the reply to a write. A lookup that keelson makes for itself, as `apply` does, is not one.
 *
 * These are the races, and the rule that each one leads to.
 *
 * A. The reply carries somebody else's change.
 *    1. The run reads a child at RV 10.
 *    2. Somebody else writes RV 11.
 *    3. The run sends an unconditional write. It changes nothing, so the server answers with RV 11.
 *    4. Event 11 matches the reply, but the run acted on RV 10.
 *    So an unconditional write to an object that the run has seen is not quiet. A conditional one would have been
 *    refused in step 3, and at a first sight the reply itself shows RV 11 to the run.
 *
 * B. A read overtakes a first sight.
 *    1. The run sends an unconditional write to an object that it has not seen, so the write is quiet.
 *    2. Without awaiting it, the run reads the object, and gets RV 10.
 *    3. The reply comes with somebody else's RV 11, as in A.
 *    So a sight during such a write makes all of the run's writes loud again.
 *
 * C. The event overtakes the reply.
 *    1. The run sends a write.
 *    2. An event for that object arrives. With no reply yet, nobody knows whose it is.
 *    3. The reply arrives, or is lost.
 *    So the wake is held until step 3, and goes ahead unless the reply matches.
 *
 * D. The run's own write gives it new work.
 *    1. The run changes the spec of its own object, deletes or pauses it, or changes what `finalizer.when` says.
 *    2. The rest of that run, and its status, still speak of the object as it was.
 *    So such an event wakes the object's own key, whoever wrote it.
 *
 * E. There never is an event.
 *    1. The watch is down. The run learns of an object from a reply, or from a read that went to the server.
 *    2. Somebody deletes that object.
 *    3. The informer lists again. The new list equals the old one, so it has no event to give.
 *    So for an object that is not cached, the key is woken if the cache catches up and still lacks it.
 *
 * F. A controller is replaced.
 *    1. A run writes, and its controller is stopped before the echo comes.
 *    2. A new controller of the same name starts, and reads the object as it was.
 *    So an author is known by the `Echoes` object of one life, and never by a name.
 *
 * G. keelson writes on top of a version that the run never saw.
 *    1. The run is given its object at RV 10, and somebody else writes RV 11.
 *    2. The status write is refused, so keelson reads RV 11 for itself and writes RV 12 on top.
 *    3. The watch was down, and a new list gives one event, for RV 12. It matches the reply.
 *    So once a write names another RV than the one that the run has seen, no write to that object is quiet.
 */
import type { InformerEvent } from "../../cache/informer.js";
import { isRecord } from "../../core/json.js";
import { groupKindOf, type Kind } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import { isGoneAfter } from "../../core/writes.js";
import { beginsDeletion, type StageRules, togglesPause, upsetsFinalizer } from "../define/filters.js";
import type { DeclaredKind } from "../wake/declared-kinds.js";
import { type Trigger, triggerOf } from "../wake/trigger.js";
import type { Operation, Target } from "./view.js";

/** The mark on a run's quiet writes. The tracker keeps it until their echoes come, so it does not hold the run. */
class Author {
  readonly controller: Echoes;
  readonly key: string;
  isQuiet = true;

  constructor(controller: Echoes, key: string) {
    this.controller = controller;
    this.key = key;
  }
}

/** The echoes of one life of a controller. */
export class Echoes {
  readonly #rules: StageRules;

  constructor(rules: StageRules) {
    this.#rules = rules;
  }

  /** Calls `wake` unless the event is the echo of a quiet write by this key. `isSubject` says it is the key's own object. */
  unlessEcho(
    { informer }: DeclaredKind,
    event: InformerEvent,
    { key, isSubject }: { key: string; isSubject: boolean },
    wake: () => void,
  ): void {
    const isEcho =
      !(isSubject && this.#givesNewWork(event)) &&
      informer.isEchoOf(
        event,
        ({ author }) =>
          author instanceof Author && author.controller === this && author.key === key && author.isQuiet,
      );
    if (isEcho === false) wake();
    // Race C.
    else if (isEcho !== true) void isEcho.then((verdict) => verdict || wake());
  }

  /** Race D. A deletion counts too, because an object's last run frees what is kept for it. */
  #givesNewWork(event: InformerEvent): boolean {
    const { type, object, previous } = event;
    if (type !== "update" || object.metadata.generation !== previous?.metadata.generation) return true;
    return beginsDeletion(event) || upsetsFinalizer(this.#rules, event) || togglesPause(this.#rules, event);
  }
}

/** What one run has seen, and so which of its writes are quiet. */
export class RunEchoes {
  readonly author: Author;
  readonly #wake: (trigger: Trigger) => void;
  /** The version in which the run has seen each object, which is `undefined` for a miss. */
  readonly #seen = new Map<string, string | undefined>();
  readonly #listedKinds = new Set<string>();
  /** The unconditional writes under way that count on being first sights, with the kind of each. */
  readonly #firstSights = new Map<string, string>();
  /** The objects that have a version which the run has not acted on. */
  #overtaken: Set<string> | undefined;

  constructor(controller: Echoes, key: string, wake: (trigger: Trigger) => void) {
    this.author = new Author(controller, key);
    this.#wake = wake;
  }

  /** Called before a write is sent. Returns whether it is quiet (race A). */
  sending(operation: Operation): boolean {
    const { id, entry } = operation.target;
    const version = versionNamedBy(operation);
    // Race G.
    if (version && version !== (this.#seen.get(id) ?? version)) (this.#overtaken ??= new Set()).add(id);
    if (this.#overtaken?.has(id)) return false;
    if (version || operation.verb === "create") return true;
    const groupKind = groupKindOf(entry.kind);
    const isFirstSight = !this.#seen.has(id) && !this.#listedKinds.has(groupKind);
    if (isFirstSight) this.#firstSights.set(id, groupKind);
    return isFirstSight;
  }

  /** Called when a write has been answered. From here on reads include it, so none can overtake it. */
  answered({ id }: Target): void {
    this.#firstSights.delete(id);
  }

  /** Called when the user's code is given an object, or told that there is none. */
  saw({ id }: Target, object: KubeObject | undefined): void {
    // Race B.
    if (this.#firstSights.has(id)) this.author.isQuiet = false;
    this.#seen.set(id, object?.metadata.resourceVersion);
  }

  /** Called when the user's code is given a list, which is a sight of every object of the kind. */
  sawList(kind: Kind): void {
    const groupKind = groupKindOf(kind);
    for (const written of this.#firstSights.values()) if (written === groupKind) this.author.isQuiet = false;
    this.#listedKinds.add(groupKind);
  }

  seenVersion({ id }: Target): string | undefined {
    return this.#seen.get(id);
  }

  /** Whether the run was given the object, or a list that may have held it. */
  mayHaveFound({ id, entry }: Target): boolean {
    return this.#seen.has(id)
      ? this.#seen.get(id) !== undefined
      : this.#listedKinds.has(groupKindOf(entry.kind));
  }

  /** Race E. Called for each object that the run learns of. */
  expectInCache({ informer, relation }: DeclaredKind, object: KubeObject): void {
    const { namespace, name, uid } = object.metadata;
    const member = informer.memberFor(namespace);
    const isCached = () => member?.store.get(object.metadata)?.metadata.uid === uid;
    if (!member || isCached() || isGoneAfter({ verb: "patch" }, object)) return;
    // An object outside the selectors is rightly absent, and a partial copy cannot show whether it is outside.
    const { selection } = informer;
    if (!selection.matches(object) || (selection.isPartial && selection.hasFields)) return;

    const { tracker } = member;
    const own = tracker.unmet({ namespace, name });
    const lagging = own.length > 0 ? own : tracker.unmet({ namespace });
    const wake = this.#wake;
    void Promise.all(lagging.map((expectation) => tracker.whenMet(expectation))).then(() => {
      if (!isCached()) wake(triggerOf(relation, { type: "delete", object }));
    });
  }
}

/** The version on which a write is conditional, if any. The server refuses the write once the object has another. */
function versionNamedBy(operation: Operation): unknown {
  switch (operation.verb) {
    case "create":
    case "apply":
    case "update":
      return operation.body.metadata.resourceVersion;
    case "delete":
      return operation.preconditions.resourceVersion;
    case "patch": {
      const { merge, strategic, json } = operation.patch as Partial<
        Record<"merge" | "strategic" | "json", unknown>
      >;
      const body = merge ?? strategic;
      if (isRecord(body)) return isRecord(body.metadata) ? body.metadata.resourceVersion : undefined;
      const steps = Array.isArray(json) ? json.filter(isRecord) : [];
      return steps.find(({ path }) => path === "/metadata/resourceVersion")?.value;
    }
  }
}
