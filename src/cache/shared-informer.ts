import type { Client } from "../client/client.js";
import { abortable, deferred, LinkedAbort } from "../core/async.js";
import type { Scope } from "../core/kind.js";
import type { KubeObject } from "../core/object.js";
import { isOlder, isOrdered } from "../core/resource-version.js";
import type { InformerEvent } from "./informer.js";
import type { OwnWrite } from "./writes/own-write.js";
import { type Listing, Reflector, type ReflectorTarget } from "./watch/reflector.js";
import type { Selection } from "./selection.js";
import { Store } from "./store/store.js";
import { Timeline } from "./watch/timeline.js";
import { WatchHealth } from "./watch/watch-health.js";
import { WriteTracker } from "./writes/write-tracker.js";

/**
 * Takes a batch of events in two steps: it updates its indexes, and returns the function that tells its
 * subscribers. So no subscriber of any handle can see an index that lags the store.
 */
export type InformerListener = (events: readonly InformerEvent[]) => () => void;

/** One watch and its store, for one selection in one namespace or all. Handles share it. */
export class SharedInformer implements ReflectorTarget {
  readonly client: Client;
  readonly selection: Selection;
  readonly namespace: string | undefined;
  readonly health: WatchHealth;
  readonly tracker: WriteTracker;
  readonly timeline: Timeline;
  readonly listeners = new Set<InformerListener>();
  store = new Store();
  resourceVersion = "";
  isSynced = false;
  /** Known once synced. */
  scope: Scope | undefined;

  readonly #reflector: Reflector;
  readonly #stop = new LinkedAbort();
  #running: Promise<void> | undefined;
  /** When the newest list began, and when the newest complete one did. */
  #listingSince = -Infinity;
  #listedSince = -Infinity;
  #nextList = deferred();
  #lastAdded: KubeObject | undefined;

  constructor(
    client: Client,
    selection: Selection,
    namespace: string | undefined,
    inFlight: ReadonlySet<OwnWrite>,
  ) {
    this.client = client;
    this.selection = selection;
    this.namespace = namespace;
    this.health = new WatchHealth(selection.describe(namespace), client.clock, client.logger);
    this.tracker = new WriteTracker(this, inFlight, client.clock);
    this.#reflector = new Reflector(client, this);
    this.timeline = new Timeline(client, this, this.#stop.signal, () => {
      // Our version is from a lost future, beside which every new write would look seen already.
      this.resourceVersion = "";
      this.#reflector.relist();
    });
  }

  start(): void {
    this.#running ??= this.#reflector.run(this.#stop.signal);
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    this.#nextList.resolve();
    await this.#running;
  }

  /**
   * Resolves once the store holds everything written before a moment on the monotonic clock. Only a list can
   * show that: an idle kind's watch never reaches the server's present version.
   */
  async catchUp(since: number, signal: AbortSignal): Promise<void> {
    while (this.#listedSince < since && !this.#stop.signal.aborted) {
      if (this.#listingSince < since) {
        this.#listingSince = this.client.clock.now();
        this.#reflector.relist();
      }
      await abortable(this.#nextList.promise, signal);
    }
  }

  async beginList(): Promise<Listing> {
    const { kind } = this.selection;
    const beganAt = (this.#listingSince = this.client.clock.now());
    this.scope =
      kind.scope ?? (await this.client.discovery.resolve(kind, { signal: this.#stop.signal })).scope;
    const listed = new Store();
    let neighbour: KubeObject | undefined;
    return {
      add: (fresh) => {
        neighbour = this.selection.present(fresh, this.store.get(fresh.metadata) ?? neighbour);
        listed.set(neighbour);
      },
      commit: (resourceVersion) => this.#replace(listed, resourceVersion, beganAt),
    };
  }

  empty(): void {
    this.#replace(new Store(), "", this.client.clock.now());
  }

  change(type: "ADDED" | "MODIFIED" | "DELETED", fresh: KubeObject): void {
    const previous = this.store.get(fresh.metadata);
    this.resourceVersion = fresh.metadata.resourceVersion;
    if (type === "DELETED" && !previous) {
      this.tracker.advance();
      return;
    }

    const object = this.selection.present(fresh, previous ?? this.#lastAdded);
    if (!previous) this.#lastAdded = object;
    if (type === "DELETED") this.store.delete(object.metadata);
    else this.store.set(object);
    const events =
      type === "DELETED" ? [{ type: "delete", object } as const] : eventsBetween(previous, object);
    for (const event of events) this.tracker.observe(event);
    this.tracker.advance();
    this.#publish(events);
  }

  progress(resourceVersion: string): void {
    if (!isOrdered(resourceVersion) || isOlder(this.resourceVersion, resourceVersion)) {
      this.resourceVersion = resourceVersion;
    }
    this.tracker.sweep();
  }

  #replace(listed: Store, resourceVersion: string, beganAt: number): void {
    const events: InformerEvent[] = [];
    for (const object of this.store.list()) {
      if (!listed.get(object.metadata)) events.push({ type: "delete", object });
    }
    for (const object of listed.list()) {
      if (this.isSynced) events.push(...eventsBetween(this.store.get(object.metadata), object));
      else events.push({ type: "add", object, reason: "initial" });
    }

    this.store = listed;
    this.resourceVersion = resourceVersion;
    this.isSynced = true;
    this.timeline.state = "shared";
    this.#listedSince = beganAt;
    for (const event of events) this.tracker.observe(event);
    this.tracker.listed(beganAt);
    this.#nextList.resolve();
    this.#nextList = deferred();
    this.#publish(events);
  }

  #publish(events: readonly InformerEvent[]): void {
    for (const notify of [...this.listeners].map((listener) => listener(events))) notify();
  }
}

/**
 * Equal objects are one object, as `present` shares them. Versions are not compared, because after an etcd
 * restore one version can stand for two states.
 */
function eventsBetween(previous: KubeObject | undefined, object: KubeObject): InformerEvent[] {
  if (previous === object) return [];
  if (!previous) return [{ type: "add", object }];
  if (previous.metadata.uid === object.metadata.uid) return [{ type: "update", object, previous }];
  return [
    { type: "delete", object: previous },
    { type: "add", object },
  ];
}
