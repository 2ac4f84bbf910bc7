import { settlesWithin } from "../../core/async.js";
import { formatFields } from "../../core/fields.js";
import { formatLabels, type Selector } from "../../core/labels.js";
import type { KubeObject, Ref, StoredMeta } from "../../core/object.js";
import type { Expectation } from "./expectation.js";
import type { SharedInformer } from "../shared-informer.js";

/** How long after a write a read still waits for the cache, before it asks the server instead. */
const patienceMs = 2000;
/** A server that is starting up accepts requests some seconds before it answers them. */
const timelineCheckMs = 10_000;

export interface ReadScope extends Partial<Ref> {
  readonly labels?: Selector;
  /** Whether an object with this metadata could be in the answer. Writes to others are not waited for. */
  readonly concerns?: ((metadata: StoredMeta) => boolean) | undefined;
}

/** One read of one informer that must be no older than the writes that had ended when it began. */
export class CurrentRead {
  readonly #informer: SharedInformer;
  readonly #scope: ReadScope;
  readonly #beganAt: number;
  #fetched: KubeObject[] | undefined;
  #hasWaited = false;

  constructor(informer: SharedInformer, scope: ReadScope) {
    this.#informer = informer;
    this.#scope = scope;
    this.#beganAt = informer.client.clock.now();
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

  /** While the server cannot say, the cache answers: work that needs no write goes on through an outage. */
  async #checkTimeline(signal: AbortSignal): Promise<void> {
    const { client, timeline } = this.#informer;
    await settlesWithin(client.clock, timelineCheckMs, timeline.check(), signal);
  }

  #isBehind(): boolean {
    return !this.#fetched && (this.#informer.timeline.state === "diverged" || this.#unmet().length > 0);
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

  async #advance(signal: AbortSignal): Promise<void> {
    const { client, tracker, timeline } = this.#informer;
    const unmet = this.#unmet();
    const newestAt = unmet.reduce((newest, { recordedAt }) => Math.max(newest, recordedAt), 0);
    const leftMs = newestAt + patienceMs - client.clock.now();
    this.#hasWaited = true;
    const doubts = unmet.filter((expectation) => tracker.isDoubt(expectation));
    if (leftMs <= 0 || doubts.length > 0 || timeline.state === "diverged") {
      this.#fetched = await this.#fetch(doubts, signal);
      return;
    }
    const met = Promise.all(unmet.map((expectation) => tracker.whenMet(expectation)));
    await settlesWithin(client.clock, leftMs, met, signal);
  }

  /** Even one object is listed, so that the server applies the selectors and the informer's rights suffice. */
  async #fetch(doubts: readonly Expectation[], signal: AbortSignal): Promise<KubeObject[]> {
    const { client, selection, store, tracker } = this.#informer;
    const { name, labels = [], namespace = this.#informer.namespace } = this.#scope;
    // A doubt about a whole namespace is settled only by a list of all of it.
    const settled = doubts.filter((doubt) => name === undefined || doubt.name === name);
    const byName = name === undefined ? [] : [{ path: "metadata.name", equal: true, value: name }];

    const pages = client.pages(selection.kind, {
      ...selection.request,
      labels: both(selection.request.labels, settled.length > 0 ? "" : formatLabels(labels)),
      fields: both(selection.request.fields, formatFields(byName)),
      namespace,
      signal,
    });
    const objects: KubeObject[] = [];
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
    const { client, selection } = this.#informer;
    const waitedMs = client.clock.now() - this.#beganAt;
    client.instruments.readWaited?.(selection.kind.kind, waitedMs, this.#fetched ? "server" : "cache");
  }
}

function both(selector: string | undefined, other: string): string | undefined {
  return [selector, other].filter(Boolean).join(",") || undefined;
}
