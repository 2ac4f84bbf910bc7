import type { Client } from "../client/client.js";
import { deferred } from "../core/async.js";
import type { Env } from "../core/env.js";
import { groupKindOf } from "../core/kind.js";
import { MultiMap } from "../core/multimap.js";
import { keyOf } from "../core/refs.js";
import type { WriteObserver } from "../core/writes.js";
import type { Selection } from "./selection.js";
import { type InformerListener, SharedInformer } from "./shared-informer.js";
import { sparingLogger } from "./watch/sparing-logger.js";
import { OwnWrite } from "./writes/write-tracker.js";

/** Makes shared informers on demand, ends each with its last listener, and tells them of the client's writes. */
export class InformerPool {
  readonly client: Client;
  readonly env: Env;
  readonly #byShareKey = new MultiMap<string, SharedInformer>();
  readonly #informers = new Set<SharedInformer>();
  /** The informers by the writes that concern them, so that a write costs the same beside thousands of single names. */
  readonly #byTopic = new MultiMap<string, SharedInformer>();
  /** For each kind that is read on demand, the surroundings of its informers, which share a sparing logger. */
  readonly #sparingEnvs = new Map<string, Env>();
  /** All writes in flight, since an informer made meanwhile must learn their outcome too. */
  readonly #inFlight = new Set<OwnWrite>();
  readonly #started = deferred();
  #isStarted = false;

  constructor(client: Client, env: Env) {
    this.client = client;
    this.env = env;
  }

  get started(): Promise<void> {
    return this.#started.promise;
  }

  get informers(): SharedInformer[] {
    return [...this.#informers];
  }

  start(): void {
    this.#isStarted = true;
    for (const informer of this.informers) informer.start();
    this.#started.resolve();
  }

  /** Adds a listener to the informer for a selection, which is made unless there is one to share. */
  join(selection: Selection, namespace: string | undefined, shared: boolean, listener: InformerListener) {
    const shareKey = selection.shareKey(namespace);
    const candidates = shared ? [...this.#byShareKey.get(shareKey)] : [];
    const informer =
      candidates.find((candidate) => candidate.selection.transform === selection.transform) ??
      new SharedInformer(this.client, this.#envFor(selection), selection, namespace, this.#inFlight);
    if (shared) this.#byShareKey.add(shareKey, informer);
    this.#informers.add(informer);
    for (const topic of topicsOf(informer)) this.#byTopic.add(topic, informer);
    informer.listeners.add(listener);
    if (this.#isStarted) informer.start();
    return informer;
  }

  /** Removes a listener. The last one unregisters the informer at once, so that nobody joins it as it stops. */
  async leave(informer: SharedInformer, listener: InformerListener): Promise<void> {
    informer.listeners.delete(listener);
    if (informer.listeners.size > 0) return;
    this.#byShareKey.delete(informer.selection.shareKey(informer.namespace), informer);
    this.#informers.delete(informer);
    for (const topic of topicsOf(informer)) this.#byTopic.delete(topic, informer);
    await informer.stop();
  }

  /** Holds a write as in flight, and then gives its outcome to the tracker of each informer that it may concern. */
  readonly observeWrite: WriteObserver = (write) => {
    const own = new OwnWrite(write);
    this.#inFlight.add(own);
    return (outcome) => {
      this.#inFlight.delete(own);
      own.settle(outcome);
      for (const { namespace, tracker } of this.#byTopic.get(own.groupKind)) {
        if (namespace === undefined || namespace === write.namespace) tracker.record(own, outcome);
      }
      const topic = topicOf(own.groupKind, write.namespace, own.written?.name ?? write.name);
      for (const { tracker } of this.#byTopic.get(topic)) tracker.record(own, outcome);
    };
  };

  #envFor({ kind, demandedName }: Selection): Env {
    if (demandedName === undefined) return this.env;
    const { clock, logger, instruments } = this.env;
    const env = this.#sparingEnvs.get(groupKindOf(kind)) ?? {
      clock,
      logger: sparingLogger(logger, clock),
      instruments,
    };
    this.#sparingEnvs.set(groupKindOf(kind), env);
    return env;
  }
}

/** An informer of one name hears of the writes to that name, and of those in its namespace that name no object. */
function topicsOf({ selection: { kind, demandedName }, namespace }: SharedInformer): string[] {
  const groupKind = groupKindOf(kind);
  if (demandedName === undefined) return [groupKind];
  return [topicOf(groupKind, namespace, demandedName), topicOf(groupKind, namespace)];
}

function topicOf(groupKind: string, namespace: string | undefined, name = ""): string {
  return `${groupKind} ${keyOf({ namespace, name })}`;
}
