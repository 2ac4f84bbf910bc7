import type { Client } from "../client/client.js";
import { deferred } from "../core/async.js";
import { groupKindOf } from "../core/kind.js";
import { MultiMap } from "../core/multimap.js";
import type { WriteObserver } from "../core/writes.js";
import { OwnWrite } from "./writes/own-write.js";
import type { Selection } from "./selection.js";
import { type InformerListener, SharedInformer } from "./shared-informer.js";

/** Makes shared informers on demand, ends each with its last listener, and tells them of the client's writes. */
export class InformerPool {
  readonly client: Client;
  readonly #byShareKey = new MultiMap<string, SharedInformer>();
  readonly #byGroupKind = new MultiMap<string, SharedInformer>();
  /** All writes in flight, since an informer made meanwhile must learn their outcome too. */
  readonly #inFlight = new Set<OwnWrite>();
  readonly #started = deferred();
  #isStarted = false;

  constructor(client: Client) {
    this.client = client;
  }

  get started(): Promise<void> {
    return this.#started.promise;
  }

  get informers(): SharedInformer[] {
    return this.#byGroupKind.values();
  }

  start(): void {
    this.#isStarted = true;
    for (const informer of this.informers) informer.start();
    this.#started.resolve();
  }

  join(selection: Selection, namespace: string | undefined, shared: boolean, listener: InformerListener) {
    const shareKey = selection.shareKey(namespace);
    const candidates = shared ? [...this.#byShareKey.get(shareKey)] : [];
    const informer =
      candidates.find((candidate) => candidate.selection.transform === selection.transform) ??
      new SharedInformer(this.client, selection, namespace, this.#inFlight);
    if (shared) this.#byShareKey.add(shareKey, informer);
    this.#byGroupKind.add(groupKindOf(selection.kind), informer);
    informer.listeners.add(listener);
    if (this.#isStarted) informer.start();
    return informer;
  }

  /** The last to leave unregisters the informer at once, so that nobody joins one that is stopping. */
  async leave(informer: SharedInformer, listener: InformerListener): Promise<void> {
    informer.listeners.delete(listener);
    if (informer.listeners.size > 0) return;
    this.#byShareKey.delete(informer.selection.shareKey(informer.namespace), informer);
    this.#byGroupKind.delete(groupKindOf(informer.selection.kind), informer);
    await informer.stop();
  }

  readonly observeWrite: WriteObserver = (write) => {
    const own = new OwnWrite(write);
    this.#inFlight.add(own);
    return (outcome) => {
      this.#inFlight.delete(own);
      own.settle(outcome);
      for (const { namespace, tracker } of this.#byGroupKind.get(own.groupKind)) {
        if (namespace === undefined || namespace === write.namespace) tracker.record(own, outcome);
      }
    };
  };
}
