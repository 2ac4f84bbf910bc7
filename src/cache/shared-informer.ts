import type { Client } from "../client/client.js";
import { deferred, LinkedAbort, onAbort } from "../core/async.js";
import type { Env } from "../core/env.js";
import { problemOfCut } from "../core/json-depth.js";
import type { Scope } from "../core/kind.js";
import type { KubeObject } from "../core/object.js";
import { keyOf } from "../core/refs.js";
import { isOlder, isOrdered } from "../core/resource-version.js";
import type { InformerEvent } from "./informer.js";
import { Reflector, type ReflectorTarget } from "./watch/reflector.js";
import type { Listing } from "./watch/streamed-list.js";
import type { Selection } from "./selection.js";
import { Store } from "./store/store.js";
import { Timeline } from "./watch/timeline.js";
import { WatchHealth } from "./watch/watch-health.js";
import { type OwnWrite, WriteTracker } from "./writes/write-tracker.js";

/**
 * Takes a batch of events in two steps: it updates its indexes, and returns the function that tells its
 * subscribers. So no subscriber of any handle can see an index that lags the store.
 */
export type InformerListener = (events: readonly InformerEvent[]) => () => void;

/** One watch and its store, for one selection in one namespace or all. Handles share it. */
export class SharedInformer implements ReflectorTarget {
  readonly client: Client;
  readonly env: Env;
  readonly selection: Selection;
  readonly namespace: string | undefined;
  readonly health: WatchHealth;
  readonly tracker: WriteTracker;
  readonly timeline: Timeline;
  readonly listeners = new Set<InformerListener>();
  store = new Store();
  resourceVersion = "";
  isSynced = false;
  /** The kind's scope, which is known once the informer has synced. */
  scope: Scope | undefined;

  readonly #reflector: Reflector;
  readonly #stop = new LinkedAbort();
  #running: Promise<void> | undefined;
  /** When the newest list began, and when the newest complete one did. */
  #listingSince = -Infinity;
  #listedSince = -Infinity;
  readonly #awaitingNews = new Set<() => void>();
  /** The object that was added last, with which the next new one shares its equal parts. */
  #lastAdded: KubeObject | undefined;

  constructor(
    client: Client,
    env: Env,
    selection: Selection,
    namespace: string | undefined,
    inFlight: ReadonlySet<OwnWrite>,
  ) {
    this.client = client;
    this.env = env;
    this.selection = selection;
    this.namespace = namespace;
    this.health = new WatchHealth(selection.describe(namespace), env.clock, env.logger, () =>
      this.#announce(),
    );
    this.tracker = new WriteTracker(this, inFlight, env.clock);
    this.#reflector = new Reflector(client, env.clock, this);
    this.timeline = new Timeline(client, env.logger, this, this.#stop.signal, () => {
      // The store's version is ahead of the restored server's, so every new write would look as if it had been seen.
      this.resourceVersion = "";
      this.#reflector.relist();
    });
  }

  start(): void {
    this.#running ??= this.#reflector.run(this.#stop.signal);
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    this.#announce();
    await this.#running;
  }

  /** When the list that the store began with was asked for, on the monotonic clock. */
  get listedSince(): number {
    return this.#listedSince;
  }

  get isStopped(): boolean {
    return this.#stop.signal.aborted;
  }

  /**
   * Whether the store holds everything written before a moment on the monotonic clock. Only a list can show that: an
   * idle kind's watch never reaches the server's present version.
   */
  isCurrent(since: number): boolean {
    return this.isSynced && this.#listedSince >= since;
  }

  /** Lists again if need be, and resolves once the store is current. */
  async catchUp(since: number, signal: AbortSignal): Promise<void> {
    while (!this.isCurrent(since) && !this.isStopped) {
      if (this.#listingSince < since) {
        this.#listingSince = this.env.clock.now();
        this.#reflector.relist();
      }
      await this.nextNews(signal);
    }
  }

  /** Resolves once the store is current, or its watch is known to be in trouble. */
  async untilCurrentOrFailing(since: number, signal: AbortSignal): Promise<void> {
    while (!this.isCurrent(since) && !this.health.error && !this.isStopped) await this.nextNews(signal);
  }

  /** Resolves at the next complete list, at the next failure or recovery, or at the stop. */
  async nextNews(signal: AbortSignal): Promise<void> {
    if (this.isStopped) return;
    const { promise, resolve } = deferred();
    this.#awaitingNews.add(resolve);
    const unlisten = onAbort(signal, () => resolve());
    await promise;
    unlisten();
    this.#awaitingNews.delete(resolve);
    signal.throwIfAborted();
  }

  async beginList(): Promise<Listing> {
    const { kind } = this.selection;
    const beganAt = (this.#listingSince = this.env.clock.now());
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
    this.#replace(new Store(), "", this.env.clock.now());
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
    this.#announce();
    this.#publish(events);
  }

  #announce(): void {
    for (const resolve of this.#awaitingNews) resolve();
  }

  #publish(events: readonly InformerEvent[]): void {
    for (const event of events) this.#reportIfCut(event);
    for (const notify of [...this.listeners].map((listener) => listener(events))) notify();
  }

  /** Names an object when it passes the limit on nesting, and not again while it stays past it. */
  #reportIfCut({ type, object, previous }: InformerEvent): void {
    const problem = problemOfCut(object);
    if (!problem || type === "delete" || (previous && problemOfCut(previous))) return;
    this.env.logger.warn({ kind: object.kind, object: keyOf(object.metadata) }, problem);
  }
}

/**
 * The events that lead from one cached state of a name to the next. Equal states are one object, as `present`
 * shares them. Versions are not compared, because after an etcd restore one version can stand for two states.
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
