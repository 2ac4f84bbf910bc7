import type { Watch } from "../../cache/cache.js";
import { clustersOf } from "../../controller/children/cluster-record.js";
import { pausedAnnotation } from "../../controller/children/marks.js";
import type { Loop } from "../../controller/loop/loop.js";
import type { KubeObject } from "../../core/object.js";
import { keyOf, refOf } from "../../core/refs.js";
import { maskSecrets, placed, type Touched } from "../mask-secrets.js";
import { loopId, type Runtime } from "../runtime.js";
import { clustersNamed } from "./clusters.js";
import { conditionsOf, isUnready, whyUnready } from "./conditions.js";
import { summarise } from "./errors.js";
import type { History } from "./history.js";
import type { Account, Row, State, Warning } from "./model.js";
import { cachedObject, isHeld, type Recorder, type UnderWay } from "./recorder.js";
import { causesOf } from "./story.js";
import { namesOf, warningsOf, watchesOf } from "./watches.js";
import { formatAge, formatCount, formatDuration, shorten } from "./wording.js";

const longestSummary = 240;
const mostFinalizers = 5;

/** The keys of one controller in one cluster, as they are at one moment. It lasts for one request. */
export class Subjects {
  readonly loop: Loop;
  /** Its `loopId`. */
  readonly id: string;
  readonly #runtime: Runtime;
  readonly #history: History;
  readonly #now: number;
  readonly #slowed: ReadonlyMap<string, readonly string[]>;
  readonly #underWay: ReadonlyMap<string, UnderWay>;

  constructor(runtime: Runtime, recorder: Recorder, loop: Loop) {
    this.loop = loop;
    this.id = loopId(loop.name, loop.cluster);
    this.#runtime = runtime;
    this.#history = recorder.history;
    this.#now = runtime.env.clock.now();
    this.#slowed = loop.fights.slowed;
    this.#underWay = recorder.underWay(this.id);
  }

  /** A key can outlive its object, as when a run hangs, or a handler for the deletion keeps failing. */
  forEach(visit: (key: string, object: KubeObject | undefined) => void): void {
    for (const { store } of this.loop.informers[0]?.members ?? [])
      for (const object of store.list()) visit(keyOf(object.metadata), object);
    for (const key of new Set([...this.loop.queue.failures.keys(), ...this.#underWay.keys()]))
      if (!this.objectOf(key)) visit(key, undefined);
  }

  has(key: string): boolean {
    return this.objectOf(key) !== undefined || this.loop.queue.failures.has(key) || this.#underWay.has(key);
  }

  objectOf(key: string): KubeObject | undefined {
    return cachedObject(this.loop, key);
  }

  stateOf(key: string, object: KubeObject | undefined): State {
    // A run that outlasts its timeout holds a worker, whatever has become of its object or its shard.
    if (this.#underWay.get(key)?.timeout) return "failing";
    if (!isHeld(this.loop, key)) return "elsewhere";
    const result = this.#history.lastResult(this.id, key);
    if (object && this.loop.isPaused(object)) return "paused";
    if (this.#slowed.has(key)) return "looping";
    if (result === "terminal") return "terminal";
    // One conflict is ordinary.
    if ((this.loop.queue.failures.get(key) ?? 0) > (result === "conflict" ? 2 : 0)) return "failing";
    if (object?.metadata.deletionTimestamp) return "deleting";
    if (isUnready(object)) return "unready";
    return result ? "ok" : "pending";
  }

  rowOf(key: string): Row {
    const { name: controller, cluster, kind } = this.loop;
    const object = this.objectOf(key);
    const state = this.stateOf(key, object);
    const summary = shorten(this.#summaryOf(key, object, state, this.#maskFor(key)), longestSummary);
    const [last] = this.#history.runs(this.id, key, this.#now, 1);
    return { controller, cluster, kind: kind.kind, key, state, summary, ranAgoMs: last?.agoMs };
  }

  /** Whether each of some words in lower case is in a key's summary, or is part of one of its conditions' reasons. */
  mentions(key: string, object: KubeObject | undefined, state: State, words: readonly string[]): boolean {
    const hasWords = (mask: (text: string) => string) => {
      const summary = shorten(this.#summaryOf(key, object, state, mask), longestSummary);
      const reasons = conditionsOf(object, mask).map(({ reason }) => reason);
      const text = [summary, ...reasons].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    // Masking is costly, so it is left for the few that match without. A search must not confirm a guessed value.
    return hasWords((text) => text) && hasWords(this.#maskFor(key));
  }

  conditionsOf(key: string): Account["conditions"] {
    return conditionsOf(this.objectOf(key), this.#maskFor(key));
  }

  /** The watches on which a key's runs depend. */
  watchesFor(key: string): Watch[] {
    const { namespace } = refOf(key);
    return this.loop.informers.flatMap((informer) => watchesOf(informer, namespace));
  }

  warningsOf(key: string): Warning[] {
    return warningsOf(this.watchesFor(key), this.#now, this.#maskFor(key));
  }

  /** The member that a key is in, or those in which its record says that it has children. */
  clustersOf(key: string): Account["clusters"] {
    const { name, cluster } = this.loop;
    const object = this.objectOf(key);
    const ids = cluster === undefined ? (object ? clustersOf(object, name) : []) : [cluster];
    return ids.length > 0 ? clustersNamed(this.#runtime, ids) : undefined;
  }

  currentRunOf(key: string): Account["current"] {
    const run = this.#underWay.get(key);
    if (!run) return undefined;
    const { info, beganAt, timeout } = run;
    return { id: info.id, forMs: this.#now - beganAt, isOverdue: !!timeout, causes: causesOf(info) };
  }

  deletionOf(key: string, state: State): string | undefined {
    const object = this.objectOf(key);
    if (!object?.metadata.deletionTimestamp) return undefined;
    const { deletionTimestamp, deletionGracePeriodSeconds = 0 } = object.metadata;
    // The timestamp is the end of the grace period.
    const askedAt = Date.parse(deletionTimestamp) - deletionGracePeriodSeconds * 1000;
    const asked = `Its deletion began ${formatAge(this.#runtime.env.clock.date().getTime() - askedAt)}.`;
    return state === "deleting" ? asked : `${asked} ${holdersOf(object)}.`;
  }

  nextFor(key: string, state: State): string {
    const [run, dueAt] = [this.#underWay.get(key), this.loop.queue.dueAt(key)];
    const failures = this.loop.queue.failures.get(key) ?? 0;
    if (run?.timeout)
      return "It cannot run again until this run returns. Pass ctx.signal to whatever the run awaits.";
    if (run) return `Running now, for ${formatDuration(this.#now - run.beganAt)}.`;
    if (this.#isCutOff) return "Runs when its cluster can be reached again.";
    if (state === "elsewhere") return "This replica does not hold it, or its caches have yet to sync.";
    if (state === "paused")
      return `Nothing runs, cleanup included, until the annotation ${pausedAnnotation} is removed.`;
    const unsynced = this.#unsyncedFor(key);
    if (unsynced) return `Runs once the operator has listed ${unsynced}.`;
    if (state === "looping") return "Slowed, because something keeps undoing its writes.";
    if (dueAt !== undefined) {
      const delay = formatDuration(Math.max(0, dueAt - this.#now));
      return state === "failing"
        ? `Retries in ${delay}, after ${failures} failed in a row.`
        : `Runs again in ${delay}.`;
    }
    if (state === "failing") return "Waits for a worker, to retry.";
    if (this.loop.woken.includes(key)) return "Waits for a worker.";
    if (state === "deleting")
      return "It goes once nothing holds it. This controller has no run planned for it.";
    if (state === "pending") return "A filter skips it, or it last ran too long ago to be remembered.";
    const wait = "when it, or anything that it reads or owns, changes.";
    return state === "terminal" ? `No retry. Runs again ${wait}` : `Runs again ${wait}`;
  }

  #summaryOf(
    key: string,
    object: KubeObject | undefined,
    state: State,
    mask: (text: string) => string,
  ): string {
    const run = this.#underWay.get(key);
    switch (state) {
      case "failing":
      case "terminal":
        if (run?.timeout) return `${run.timeout.message}, and has not returned`;
        return this.#lastError(key) || "Its last run failed";
      case "looping":
        return `Keeps rewriting ${this.#slowed.get(key)?.join(", ") ?? ""}`;
      case "paused":
        return object?.metadata.deletionTimestamp ? "It is being deleted, and its cleanup waits" : "";
      case "deleting":
        return holdersOf(object);
      case "unready":
        return whyUnready(object, mask);
      case "pending": {
        const unsynced = this.#unsyncedFor(key);
        return run ? "A run is under way" : unsynced ? `Waits for ${unsynced}` : "No run is on record";
      }
      case "elsewhere":
        return this.#isCutOff ? "Its cluster is unreachable" : "";
      case "ok":
        return "";
    }
  }

  get #isCutOff(): boolean {
    const { cluster } = this.loop;
    return cluster !== undefined && this.#runtime.fleet?.()?.get(cluster)?.link?.health === "unreachable";
  }

  #lastError(key: string): string {
    const [last] = this.#history.runs(this.id, key, this.#now, 1);
    return last ? summarise(last, longestSummary) : "";
  }

  #unsyncedFor(key: string): string {
    const unsynced = this.watchesFor(key).filter(({ isSynced }) => !isSynced);
    return unsynced.length > 0 ? namesOf(unsynced) : "";
  }

  #maskFor(key: string): (text: string) => string {
    return (text) => {
      const touched = [{ ...this.loop.kind, ...refOf(key) }, ...this.#history.lastReads(this.id, key)];
      return maskSecrets(this.#runtime, placed<Touched>(touched, this.loop.cluster), text);
    };
  }
}

/** What keeps a deleted object from going. Without a finalizer, that is Kubernetes itself, as for a Pod or a Namespace. */
function holdersOf(object: KubeObject | undefined): string {
  const finalizers = object?.metadata.finalizers ?? [];
  if (finalizers.length === 0) return "Held by Kubernetes, which has yet to finish with it";
  const more = finalizers.length - mostFinalizers;
  const names =
    finalizers.slice(0, mostFinalizers).join(", ") + (more > 0 ? ` and ${formatCount(more)} more` : "");
  return `Held by the finalizer${finalizers.length > 1 ? "s" : ""} ${names}`;
}
