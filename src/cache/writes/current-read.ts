import { settlesWithin } from "../../core/async.js";
import { formatFields } from "../../core/fields.js";
import { formatLabels, type Selector } from "../../core/labels.js";
import type { KubeObject, Ref, StoredMeta } from "../../core/object.js";
import type { SharedInformer } from "../shared-informer.js";
import type { Expectation } from "./write-tracker.js";

/** How long after a write a read still waits for the cache, before it asks the server instead. */
const patienceMs = 2000;
/** How long a read waits for a check of the timeline. A starting server accepts requests before it answers any. */
const timelineCheckMs = 10_000;

/** What a read asks for: one object, one namespace or everything. */
export interface ReadScope extends Partial<Ref> {
  readonly labels?: Selector;
  /** Whether an object with this metadata could be in the answer. Writes to others are not waited for. */
  readonly concerns?: ((metadata: StoredMeta) => boolean) | undefined;
}

/**
 * One read of one informer that must be no older than the writes that had ended when it began. It is the reading
 * side of the protocol that write-tracker.ts describes.
 *
 * After a conflict, or a write whose outcome is unknown, the read asks the server at once. An outage may hide a restore
 * of etcd, so reads after one check the timeline first, and ask the server until a restored cache has listed again. While
 * the server is down, or does not answer that check in time, the cache answers.
 */
export class CurrentRead {
  readonly #informer: SharedInformer;
  readonly #scope: ReadScope;
  readonly #beganAt: number;
  #fetched: KubeObject[] | undefined;
  #hasWaited = false;

  constructor(informer: SharedInformer, scope: ReadScope) {
    this.#informer = informer;
    this.#scope = scope;
    this.#beganAt = informer.env.clock.now();
  }

  /**
   * Calls `answer` at a moment when every read can be answered. There is no await in between, because the next
   * event can put a cache behind again, as the add of an object that we have since deleted does.
   */
  static async resolve<T>(reads: readonly CurrentRead[], signal: AbortSignal, answer: () => T): Promise<T> {
    const doubted = reads.filter((read) => read.#informer.timeline.state === "doubted");
    if (doubted.length > 0) await Promise.all(doubted.map((read) => read.#checkTimeline(signal)));
    for (let behind; (behind = reads.filter((read) => read.#isBehind())).length > 0;) {
      await Promise.all(behind.map((read) => read.#advance(signal)));
    }
    for (const read of reads) read.#report();
    return answer();
  }

  /** What the server gave, if the cache could not answer: at least the objects in the scope. */
  get fetched(): KubeObject[] | undefined {
    return this.#fetched;
  }

  /**
   * Asks whether the server is back from an outage, which may have hidden a restore. Until it is, the cache answers
   * the read, so that work which needs no write goes on.
   */
  async #checkTimeline(signal: AbortSignal): Promise<void> {
    const { env, timeline } = this.#informer;
    await settlesWithin(env.clock, timelineCheckMs, timeline.check(), signal);
  }

  #isBehind(): boolean {
    return !this.#fetched && (this.#informer.timeline.needsServer || this.#unmet().length > 0);
  }

  #unmet(): Expectation[] {
    const { tracker, store } = this.#informer;
    const { concerns } = this.#scope;
    return tracker.unmet(this.#scope).filter((expectation) => {
      if (expectation.recordedAt > this.#beganAt) return false;
      if (!concerns || expectation.effect.type === "unknown" || !expectation.cause) return true;
      const states = [expectation.cause.written, store.get(expectation)?.metadata];
      return states.some((metadata) => metadata && concerns(metadata));
    });
  }

  /** Waits for the cache while that can help, and otherwise reads from the server. */
  async #advance(signal: AbortSignal): Promise<void> {
    const { env, tracker, timeline } = this.#informer;
    const unmet = this.#unmet();
    const newestAt = unmet.reduce((newest, { recordedAt }) => Math.max(newest, recordedAt), 0);
    const leftMs = newestAt + patienceMs - env.clock.now();
    this.#hasWaited = true;
    const doubts = unmet.filter((expectation) => tracker.isDoubt(expectation));
    if (leftMs <= 0 || doubts.length > 0 || timeline.needsServer) {
      this.#fetched = await this.#fetch(doubts, signal);
      return;
    }
    const met = Promise.all(unmet.map((expectation) => tracker.whenMet(expectation)));
    await settlesWithin(env.clock, leftMs, met, signal);
  }

  /**
   * Reads from the server. Even one object is listed, so that the server applies the selectors and the informer's
   * rights suffice.
   */
  async #fetch(doubts: readonly Expectation[], signal: AbortSignal): Promise<KubeObject[]> {
    const { client, selection, store, tracker } = this.#informer;
    const { name, labels = [], namespace = this.#informer.namespace } = this.#scope;
    // A doubt about a whole namespace is settled only by a list of all of it.
    const settled = doubts.filter((doubt) => name === undefined || doubt.name === name);
    const isSelected = name === undefined || name === selection.demandedName;
    const byName = isSelected ? [] : [{ path: "metadata.name", equal: true, value: name }];

    const objects: KubeObject[] = [];
    const pages = client.pages(selection.kind, {
      ...selection.request,
      labels: both(selection.request.labels, settled.length > 0 ? "" : formatLabels(labels)),
      fields: both(selection.request.fields, formatFields(byName)),
      namespace,
      signal,
      onRestart: () => (objects.length = 0),
    });
    let resourceVersion = "";
    for await (const page of pages) {
      for (const object of page.items) objects.push(selection.present(object, store.get(object.metadata)));
      resourceVersion = page.resourceVersion;
    }
    if (settled.length > 0) tracker.learn(settled, objects, resourceVersion);
    return objects;
  }

  #report(): void {
    if (!this.#hasWaited) return;
    const { env, selection } = this.#informer;
    const waitedMs = env.clock.now() - this.#beganAt;
    env.instruments.readWaited?.(selection.kind.kind, waitedMs, this.#fetched ? "server" : "cache");
  }
}

function both(selector: string | undefined, other: string): string | undefined {
  return [selector, other].filter(Boolean).join(",") || undefined;
}
