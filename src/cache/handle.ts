import { deferred, ignore, LinkedAbort, onAbort } from "../core/async.js";
import { UsageError } from "../core/errors.js";
import { describeKind, type Kind } from "../core/kind.js";
import { matchesLabels, parseLabels, type Selector } from "../core/labels.js";
import { type KubeObject, type Ref, type StoredMeta } from "../core/object.js";
import { checkFunction, checkOptions, checkSyncFunction } from "../core/options.js";
import type { Write } from "../core/writes.js";
import { Coverage } from "./coverage.js";
import { CurrentRead, type ReadScope } from "./writes/current-read.js";
import type { IndexFunction, Informer, InformerEvent, InformerOptions, OwnWrites } from "./informer.js";
import type { InformerPool } from "./informer-pool.js";
import { checkListedNamespace, inOnlyNamespace, toRef } from "./lookup.js";
import type { NamespaceGate } from "./namespaces.js";
import { ObjectIndex } from "./store/object-index.js";
import { Selection } from "./selection.js";
import type { InformerListener, SharedInformer } from "./shared-informer.js";
import { Subscription } from "./subscription.js";
import type { WatchHealth } from "./watch/watch-health.js";

export interface Query {
  /** `undefined` for all. */
  readonly namespace: string | undefined;
  readonly labels: Selector;
  readonly index?: { readonly name: string; readonly value: string } | undefined;
  readonly concerns?: ReadScope["concerns"];
}

export interface HandleOwner {
  readonly pool: InformerPool;
  readonly open: (kind: Kind, options: InformerOptions) => Informer;
  readonly closed: (handle: InformerHandle) => void;
}

/** One user's view of a kind: a shared informer for each namespace, under its own indexes and subscribers. */
export class InformerHandle implements Informer {
  readonly selection: Selection;
  readonly isGated: boolean;
  readonly #owner: HandleOwner;
  readonly #options: InformerOptions;
  readonly #coverage: Coverage;
  readonly #members = new Map<string | undefined, SharedInformer>();
  readonly #indexes = new Map<string, ObjectIndex>();
  readonly #subscriptions = new Set<Subscription>();
  readonly #synced = deferred();
  readonly #closed = new LinkedAbort();
  #closing: Promise<void> | undefined;
  #isSynced = false;
  #cancelResync = ignore;

  constructor(owner: HandleOwner, kind: Kind, options: InformerOptions, gate: NamespaceGate | undefined) {
    const { client } = owner.pool;
    this.#owner = owner;
    this.#options = options;
    this.isGated = gate !== undefined;
    this.selection = new Selection(kind, options, client.logger);
    const report = (watched: readonly (string | undefined)[]) => this.#cover(watched);
    this.#coverage = new Coverage({
      kind,
      namespaces: options.namespace,
      gate,
      client,
      open: owner.open,
      report,
    });
  }

  open(): void {
    this.#coverage.follow(this.#owner.pool.started, this.#closed.signal).catch(ignore);
  }

  get synced(): Promise<void> {
    return this.#synced.promise;
  }

  get isSynced(): boolean {
    return this.#isSynced;
  }

  /** Meaningful once synced. */
  get isNamespaced(): boolean {
    return (this.#coverage.scope ?? this.#members.get(undefined)?.scope) !== "Cluster";
  }

  get members(): SharedInformer[] {
    return [...this.#members.values()];
  }

  /** While its kind's scope is being sought it has no members, and this stands for them. */
  get discoveryHealth(): WatchHealth | undefined {
    return this.#coverage.health;
  }

  /** The shared informer that watches a namespace, if this handle covers it. */
  memberFor(namespace: string | undefined): SharedInformer | undefined {
    return this.#members.get(undefined) ?? this.#members.get(namespace);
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

  /** Like `list` and `byIndex`, but no older than this process's earlier writes. */
  async currentList(query: Query, signal: AbortSignal): Promise<KubeObject[]> {
    const { index, labels, namespace } = query;
    const members = this.#syncedMembers(namespace);
    const concerns = (metadata: StoredMeta) =>
      matchesLabels(labels, metadata.labels) && (query.concerns?.(metadata) ?? true);
    const reads = members.map((member) => new CurrentRead(member, { namespace, labels, concerns }));
    return CurrentRead.resolve(reads, signal, () => {
      if (reads.every(({ fetched }) => !fetched)) return this.#query(query);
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
    const index = new ObjectIndex(name, valuesOf, this.#owner.pool.client.logger);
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
    this.#closed.signal.throwIfAborted();
    const subscription = new Subscription(subscriber, this.#owner.pool.client.logger);
    const ended = new LinkedAbort(options.signal, this.#closed.signal);
    this.#subscriptions.add(subscription);
    onAbort(ended.signal, () => {
      subscription.close();
      this.#subscriptions.delete(subscription);
    });
    if (this.#isSynced) subscription.deliver(this.#replay("add", "initial"));
    return () => ended.abort();
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    const error = new UsageError(`The informer for ${describeKind(this.selection.kind)} is closed.`);
    this.#closed.abort(error);
    this.#synced.reject(error);
    this.#cancelResync();
    this.#owner.closed(this);
    const leaving = this.members.map((member) => this.#owner.pool.leave(member, this.#listener));
    this.#members.clear();
    this.#indexes.clear();
    await Promise.all([...leaving, this.#coverage.close()]);
  }

  #cover(watched: readonly (string | undefined)[]): void {
    const { pool } = this.#owner;
    const wanted = new Set(watched);
    const left = this.members.filter(({ namespace }) => !wanted.has(namespace));
    for (const member of left) {
      this.#members.delete(member.namespace);
      void pool.leave(member, this.#listener);
    }
    const joined = [...wanted]
      .filter((namespace) => !this.#members.has(namespace))
      .map((namespace) => pool.join(this.selection, namespace, this.#options.shared ?? true, this.#listener));
    for (const member of joined) this.#members.set(member.namespace, member);
    this.#listener([
      ...this.#replay("delete", "unwatched", left),
      ...this.#replay("add", "initial", joined),
    ])();
  }

  readonly #listener: InformerListener = (events) => {
    for (const index of this.#indexes.values()) for (const event of events) index.apply(event);
    let news = events;
    if (!this.#isSynced) {
      // Subscribers hear nothing until then, so that they can always read the handle.
      if (!this.members.every((member) => member.isSynced)) return ignore;
      this.#isSynced = true;
      this.#synced.resolve();
      this.#scheduleResync();
      news = this.#subscriptions.size > 0 ? this.#replay("add", "initial") : [];
    }
    const audience = [...this.#subscriptions];
    return () => {
      for (const subscription of audience) subscription.deliver(news);
    };
  };

  #scheduleResync(): void {
    const { clock } = this.#owner.pool.client;
    if (!this.#options.resyncMs) return;
    this.#cancelResync = clock.after(this.#options.resyncMs * (1 + clock.random() / 10), () => {
      this.#scheduleResync();
      const events = this.#replay("update", "resync").map((event) => ({ ...event, previous: event.object }));
      for (const subscription of [...this.#subscriptions]) subscription.deliver(events);
    });
  }

  #replay(type: InformerEvent["type"], reason: InformerEvent["reason"] & string, members = this.members) {
    return members.flatMap(({ store }) =>
      store.list().map((object): InformerEvent => ({ type, object, reason })),
    );
  }

  #query({ namespace, labels, index }: Query): KubeObject[] {
    const members = this.#syncedMembers(namespace);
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
    const ref = toRef(target);
    if (!this.isNamespaced) return { name: ref.name };
    if (ref.namespace || !this.#isSynced) return ref;
    return inOnlyNamespace(this.selection.kind.kind, ref.name, this.#options.namespace);
  }

  /** A namespace that is chosen later joins the whole once it is listed, so it cannot break reads of the rest. */
  #syncedMembers(namespace: string | undefined): SharedInformer[] {
    this.#closed.signal.throwIfAborted();
    const member = this.memberFor(namespace);
    if (this.#isSynced && member?.isSynced) return [member];
    if (this.#isSynced && !member) return namespace === undefined ? this.members : [];
    const name = this.selection.describe(member?.namespace);
    throw new Error(`The informer for ${name} has not synced yet. Await its "synced" before you read it.`);
  }
}
