// What the sources that read the home cache share: one listing at a time, however many changes come meanwhile.
import { setImmediate as nextTurn } from "node:timers/promises";
import type { InformerHandle } from "../../cache/handle.js";
import type { SharedInformer } from "../../cache/shared-informer.js";
import { abortable, deferred, ignore } from "../../core/async.js";
import type { KubeObject } from "../../core/object.js";
import type { Basis } from "./source.js";

/** Wakes a loop when informers have something new. */
export class Rounds {
  readonly #heard = new WeakSet<SharedInformer>();
  #due = deferred();

  readonly wake = (): void => this.#due.resolve();

  /** Resolves once something has happened since the last call resolved. It rejects if the signal aborts. */
  async next(signal: AbortSignal): Promise<void> {
    await abortable(this.#due.promise, signal);
    // The events that arrived together make one round.
    await nextTurn();
    signal.throwIfAborted();
    this.#due = deferred();
  }

  /** Wakes for a handle's events, and when it first knows its namespaces. */
  follow(handle: InformerHandle): void {
    handle.follow(this.wake);
    handle.available.then(this.wake, ignore);
  }

  /** Also wakes when one of a handle's present watches lists, fails or stops, since those may bring no event. */
  hear(handle: InformerHandle, signal: AbortSignal): void {
    for (const member of handle.members) {
      if (!this.#heard.has(member)) this.#hear(member, signal).catch(ignore);
    }
  }

  async #hear(member: SharedInformer, signal: AbortSignal): Promise<void> {
    this.#heard.add(member);
    while (!member.isStopped) {
      await member.nextNews(signal);
      this.wake();
    }
  }
}

/** What an available handle holds, and the namespaces that it has never listed. A watch that fails later keeps its objects. */
export function contentOf({ members }: InformerHandle): {
  objects: KubeObject[];
  unlisted: string[];
  basis: Basis[];
} {
  return {
    objects: members.flatMap(({ store }) => store.list()),
    basis: members.map((watch) => ({ watch, listedSince: watch.listedSince })),
    unlisted: members.flatMap(({ isSynced, namespace }) => (isSynced ? [] : (namespace ?? []))),
  };
}
