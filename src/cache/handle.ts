import { deferred, ignore, LinkedAbort, onAbort } from "../core/async.js";
import { UsageError } from "../core/errors.js";
import { describeKind, type Kind, type Scope } from "../core/kind.js";
import { matchesLabels, parseLabels, type Selector } from "../core/labels.js";
import type { KubeObject, Ref, StoredMeta } from "../core/object.js";
import { checkFunction, checkOptions, checkSyncFunction } from "../core/options.js";
import { refForInformer } from "../core/refs.js";
import type { Write } from "../core/writes.js";
import { Coverage } from "./coverage.js";
import { CurrentRead, type ReadScope } from "./writes/current-read.js";
import type { IndexFunction, Informer, InformerEvent, InformerOptions, OwnWrites } from "./informer.js";
import type { InformerPool } from "./informer-pool.js";
import { checkListedNamespace, inOnlyNamespace, type NamespaceGate } from "./namespaces.js";
import { ObjectIndex } from "./store/object-index.js";
import { Selection } from "./selection.js";
import type { InformerListener, SharedInformer } from "./shared-informer.js";
import { Subscription } from "./subscription.js";
import type { WatchHealth } from "./watch/watch-health.js";

export interface Query {
  /** The namespace to list, or `undefined` for all of them. */
  readonly namespace: string | undefined;
  readonly labels: Selector;
  readonly index?: { readonly name: string; readonly value: string } | undefined;
  readonly concerns?: ReadScope["concerns"];
  /** The only watches that can hold a match. A current read of all namespaces does not wait for the others. */
  readonly within?: readonly SharedInformer[] | undefined;
}

/** The options of an informer, and the two that reads on demand are made of. */
export interface HandleOptions extends InformerOptions {
  /** With this the handle watches no objects. It only follows which namespaces it covers, and calls this at each change. */
  readonly onScope?: () => void;
  /** With this the handle holds one name, and has its member at once. */
  readonly only?: { readonly name: string; readonly scope: Scope };
}

/** What a handle needs of the cache that opened it. */
export interface HandleOwner {
  readonly pool: InformerPool;
  readonly open: (kind: Kind, options: InformerOptions) => Informer;
  readonly closed: (handle: InformerHandle) => void;
}

/**
 * One user's view of a kind: a shared informer for each namespace, under its own indexes and subscribers. Each
 * namespace syncs and fails alone, so a handle starts in three stages, which mostly come together:
 *
 * 1. It is available once one namespace has been listed, and that one can be read.
 * 2. It is settled once each of the others has been listed or is failing. Subscribers hear nothing until then, so
 *    that they can read the whole handle unless something is wrong.
 * 3. It is synced once all have been listed, and can then be read as a whole.
 */
export class InformerHandle implements Informer {
  readonly selection: Selection;
  readonly isGated: boolean;
  readonly #owner: HandleOwner;
  readonly #options: HandleOptions;
  readonly #coverage: Coverage;
  readonly #members = new Map<string | undefined, SharedInformer>();
  readonly #indexes = new Map<string, ObjectIndex>();
  readonly #subscriptions = new Set<Subscription>();
  /** Those that hear of each namespace as soon as it is listed. */
  readonly #followers = new Set<Subscription>();
  /** The members that the handle needs before it has synced. */
  readonly #unsynced = new Set<SharedInformer>();
  readonly #available = deferred();
  readonly #settled = deferred();
  readonly #synced = deferred();
  readonly #closed = new LinkedAbort();
  /** The namespaces that a handle with `onScope` would watch. */
  #inScope: ReadonlySet<string | undefined> | undefined;
  #closing: Promise<void> | undefined;
  #isAvailable = false;
  #isSettled = false;
  #isSynced = false;
  #cancelResync = ignore;

  constructor(owner: HandleOwner, kind: Kind, options: HandleOptions, gate: NamespaceGate | undefined) {
    const { client, env } = owner.pool;
    this.#owner = owner;
    this.#options = options;
    this.isGated = gate !== undefined;
    this.selection = new Selection(kind, options, env.logger, options.only?.name);
    const report = (watched: readonly (string | undefined)[]) => this.#cover(watched);
    this.#coverage = new Coverage({
      kind,
      namespaces: options.namespace,
      gate,
      scope: options.only?.scope,
      needsScope: options.onScope !== undefined,
      client,
      env,
      open: owner.open,
      report,
    });
  }

  open(): void {
    this.#coverage.follow(this.#owner.pool.started, this.#closed.signal).catch(ignore);
  }

  get available(): Promise<void> {
    return this.#available.promise;
  }

  get isAvailable(): boolean {
    return this.#isAvailable;
  }

  get settled(): Promise<void> {
    return this.#settled.promise;
  }

  get synced(): Promise<void> {
    return this.#synced.promise;
  }

  get isSynced(): boolean {
    return this.#isSynced;
  }

  /** Whether the kind is namespaced. The answer can be relied on once the handle is available. */
  get isNamespaced(): boolean {
    return (this.#coverage.scope ?? this.#members.get(undefined)?.scope) !== "Cluster";
  }

  /** The shared informers behind this handle: one for each namespace, or one for the whole cluster. */
  get members(): SharedInformer[] {
    return [...this.#members.values()];
  }

  /** Whether the options choose namespaces, by name or by label. */
  get isRestricted(): boolean {
    return this.#options.namespace !== undefined;
  }

  /** The namespaces that this handle would watch but for its gate. */
  get withheld(): ReadonlySet<string> {
    return this.#coverage.withheld;
  }

  /** The health of the search for the kind's scope. Until that ends, the handle has no member to report on. */
  get discoveryHealth(): WatchHealth | undefined {
    return this.#coverage.health;
  }

  /** The shared informer that watches a namespace, if this handle covers it. */
  memberFor(namespace: string | undefined): SharedInformer | undefined {
    return this.#members.get(undefined) ?? this.#members.get(namespace);
  }

  covers(namespace: string | undefined): boolean {
    const watched = this.#inScope ?? this.#members;
    return watched.has(undefined) || watched.has(namespace);
  }

  readonly writes: OwnWrites = {
    has: (target) => {
      const ref = this.#resolve(target);
      return this.memberFor(ref.namespace)?.tracker.has(ref) ?? false;
    },
    isStale: (object) => this.memberFor(object.metadata.namespace)?.tracker.isStale(object) ?? false,
    isOwn: async (event) => this.isEchoOf(event, () => true),
  };

  isEchoOf(event: InformerEvent, counts: (write: Write) => boolean): boolean | Promise<boolean> {
    return this.memberFor(event.object.metadata.namespace)?.tracker.isOwn(event, counts) ?? false;
  }

  get(target: Ref | string): KubeObject | undefined {
    const ref = this.#resolve(target);
    return this.#syncedMembers(ref.namespace)[0]?.store.get(ref);
  }

  list(options: Parameters<Informer["list"]>[0] = {}): KubeObject[] {
    checkOptions("informer.list", options, ["namespace", "labels"]);
    checkListedNamespace(options.namespace);
    const namespace = this.isNamespaced ? options.namespace : undefined;
    return this.#query({ namespace, labels: parseLabels(options.labels) });
  }

  byIndex(name: string, value: string): KubeObject[] {
    if (name === "namespace") return this.#query({ namespace: value, labels: [] });
    return this.#query({ namespace: undefined, labels: [], index: { name, value } });
  }

  /** Like `get`, but no older than this process's earlier writes. */
  async current(ref: Ref, signal: AbortSignal): Promise<KubeObject | undefined> {
    const [member] = this.#syncedMembers(ref.namespace);
    if (!member) return undefined;
    const read = new CurrentRead(member, ref);
    return CurrentRead.resolve([read], signal, () =>
      read.fetched ? read.fetched[0] : member.store.get(ref),
    );
  }

  /** Like `list` and `byIndex`, but no older than this process's earlier writes. Of all namespaces, it has those listed. */
  async currentList(query: Query, signal: AbortSignal): Promise<KubeObject[]> {
    const { index, labels, namespace } = query;
    const readable = this.#syncedMembers(namespace, this.#isAvailable);
    const members = (namespace === undefined && query.within?.filter(({ isSynced }) => isSynced)) || readable;
    const concerns = (metadata: StoredMeta) =>
      matchesLabels(labels, metadata.labels) && (query.concerns?.(metadata) ?? true);
    const reads = members.map((member) => new CurrentRead(member, { namespace, labels, concerns }));
    return CurrentRead.resolve(reads, signal, () => {
      if (reads.every(({ fetched }) => !fetched)) return this.#query(query, members);
      return members
        .flatMap((member, at) => reads[at]?.fetched ?? member.store.list(namespace))
        .filter((object) => matchesLabels(labels, object.metadata.labels))
        .filter((object) => !index || this.index(index.name).valuesOf(object).includes(index.value));
    });
  }

  addIndex(name: string, valuesOf: IndexFunction): void {
    checkSyncFunction("addIndex", `the index "${name}"`, valuesOf);
    if (name === "namespace" || this.#indexes.has(name)) {
      throw new UsageError(`This informer has an index named "${name}" already. Choose another name.`);
    }
    const index = new ObjectIndex(name, valuesOf, this.#owner.pool.env.logger);
    for (const event of this.#replay("add", "initial")) index.apply(event);
    this.#indexes.set(name, index);
  }

  hasIndex(name: string): boolean {
    return this.#indexes.has(name);
  }

  index(name: string): ObjectIndex {
    const index = this.#indexes.get(name);
    if (index) return index;
    const kind = describeKind(this.selection.kind);
    throw new UsageError(`The informer for ${kind} has no index named "${name}". Add it before you read it.`);
  }

  subscribe(
    subscriber: (event: InformerEvent) => unknown,
    options: { signal?: AbortSignal | undefined } = {},
  ) {
    checkFunction("subscribe", "the subscriber", subscriber);
    checkOptions("subscribe", options, ["signal"]);
    return this.#enrol(this.#subscriptions, subscriber, this.#isSettled, options.signal);
  }

  /** Like `subscribe`, but no namespace's events wait for another's list. */
  follow(subscriber: (event: InformerEvent) => unknown): void {
    this.#enrol(this.#followers, subscriber, true);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #enrol(
    audience: Set<Subscription>,
    subscriber: (event: InformerEvent) => unknown,
    isDue: boolean,
    signal?: AbortSignal,
  ) {
    this.#closed.signal.throwIfAborted();
    const subscription = new Subscription(subscriber, this.#owner.pool.env.logger);
    const ended = new LinkedAbort(signal, this.#closed.signal);
    audience.add(subscription);
    onAbort(ended.signal, () => {
      subscription.close();
      audience.delete(subscription);
    });
    if (isDue) subscription.deliver(this.#replay("add", "initial"));
    return () => ended.abort();
  }

  async #close(): Promise<void> {
    const error = new UsageError(`The informer for ${describeKind(this.selection.kind)} is closed.`);
    this.#closed.abort(error);
    for (const stage of [this.#available, this.#settled, this.#synced]) stage.reject(error);
    this.#cancelResync();
    this.#owner.closed(this);
    const leaving = this.members.map((member) => this.#owner.pool.leave(member, this.#listener));
    this.#members.clear();
    this.#indexes.clear();
    await Promise.all([...leaving, this.#coverage.close()]);
  }

  /** Joins and leaves shared informers to match the namespaces, and tells subscribers what came and went. */
  #cover(watched: readonly (string | undefined)[]): void {
    const { pool } = this.#owner;
    const { onScope } = this.#options;
    if (onScope) this.#inScope = new Set(watched);
    onScope?.();
    const wanted = new Set(onScope ? [] : watched);
    const left = this.members.filter(({ namespace }) => !wanted.has(namespace));
    for (const member of left) {
      this.#members.delete(member.namespace);
      this.#unsynced.delete(member);
      void pool.leave(member, this.#listener);
    }
    const joined = [...wanted]
      .filter((namespace) => !this.#members.has(namespace))
      .map((namespace) => pool.join(this.selection, namespace, this.#options.shared ?? true, this.#listener));
    for (const member of joined) this.#members.set(member.namespace, member);
    if (!this.#isSynced) for (const member of joined) this.#unsynced.add(member);
    this.#listener([
      ...this.#replay("delete", "unwatched", left),
      ...this.#replay("add", "initial", joined),
    ])();
  }

  readonly #listener: InformerListener = (events) => {
    for (const index of this.#indexes.values()) for (const event of events) index.apply(event);
    const audience = [...this.#followers, ...(this.#isSettled ? this.#subscriptions : [])];
    const welcome = this.#isSynced ? ignore : this.#advance();
    return () => {
      for (const subscription of audience) subscription.deliver(events);
      welcome();
    };
  };

  /** Enters the stages that have been reached. The function returned gives subscribers their first events. */
  #advance(): () => void {
    for (const member of this.#unsynced) {
      if (!member.isSynced) break;
      this.#unsynced.delete(member);
    }
    this.#isSynced = this.#unsynced.size === 0;
    if (!this.#isAvailable && (this.#isSynced || this.members.some(({ isSynced }) => isSynced))) {
      this.#isAvailable = true;
      this.#available.resolve();
      // This rejects only when the handle is closed.
      if (!this.#isSynced) this.#settleWithoutFailing().catch(ignore);
    }
    if (!this.#isSynced) return ignore;
    this.#synced.resolve();
    return this.#settle();
  }

  async #settleWithoutFailing(): Promise<void> {
    for (const member of this.#unsynced) await member.untilCurrentOrFailing(-Infinity, this.#closed.signal);
    this.#closed.signal.throwIfAborted();
    this.#settle()();
  }

  #settle(): () => void {
    if (this.#isSettled) return ignore;
    this.#isSettled = true;
    this.#settled.resolve();
    this.#scheduleResync();
    const audience = [...this.#subscriptions];
    const events = audience.length > 0 ? this.#replay("add", "initial") : [];
    return () => {
      for (const subscription of audience) subscription.deliver(events);
    };
  }

  #scheduleResync(): void {
    const { clock } = this.#owner.pool.env;
    if (!this.#options.resyncMs) return;
    this.#cancelResync = clock.after(this.#options.resyncMs * (1 + clock.random() / 10), () => {
      this.#scheduleResync();
      const events = this.#replay("update", "resync").map((event) => ({ ...event, previous: event.object }));
      for (const subscription of [...this.#followers, ...this.#subscriptions]) subscription.deliver(events);
    });
  }

  #replay(type: InformerEvent["type"], reason: InformerEvent["reason"] & string, members = this.members) {
    return members.flatMap(({ store }) =>
      store.list().map((object): InformerEvent => ({ type, object, reason })),
    );
  }

  #query({ namespace, labels, index }: Query, members = this.#syncedMembers(namespace)): KubeObject[] {
    const candidates = index
      ? this.index(index.name).get(index.value)
      : members.flatMap(({ store }) => store.list(namespace, labels));
    return candidates.filter(
      ({ metadata }) =>
        (namespace === undefined || metadata.namespace === namespace) &&
        matchesLabels(labels, metadata.labels),
    );
  }

  #resolve(target: Ref | string): Ref {
    const ref = refForInformer(target);
    if (!this.isNamespaced) return { name: ref.name };
    if (ref.namespace || !this.#isAvailable) return ref;
    return inOnlyNamespace(this.selection.kind.kind, ref.name, this.#options.namespace);
  }

  /**
   * The members that answer a read, which throws if they have not synced. A namespace that is chosen later counts
   * as empty in reads of all namespaces until it is listed, so that it cannot break them.
   */
  #syncedMembers(namespace: string | undefined, canReadAll = this.#isSynced): SharedInformer[] {
    this.#closed.signal.throwIfAborted();
    const member = this.memberFor(namespace);
    if (member?.isSynced) return [member];
    if (!member && namespace !== undefined && this.#isAvailable) return [];
    if (!member && canReadAll) return this.members.filter(({ isSynced }) => isSynced);
    const name = this.selection.describe(
      (member ?? this.members.find(({ isSynced }) => !isSynced))?.namespace,
    );
    throw new Error(`The informer for ${name} has not synced yet. Await its "synced" before you read it.`);
  }
}
