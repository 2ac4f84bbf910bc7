import { Client } from "../client/client.js";
import { UsageError } from "../core/errors.js";
import { parseFields } from "../core/fields.js";
import { checkKind, describeKind, type Kind, type MetadataOf, type ObjectOf } from "../core/kind.js";
import { parseLabels } from "../core/labels.js";
import { checkBoolean, checkFunction, checkNumber, checkOptions } from "../core/options.js";
import { type HandleOptions, type HandleOwner, InformerHandle } from "./handle.js";
import { type Informer, informerOptionNames, type InformerOptions } from "./informer.js";
import { InformerPool } from "./informer-pool.js";
import { checkNamespaces, type NamespaceGate } from "./namespaces.js";
import type { SharedInformer } from "./shared-informer.js";

/** @internal */
export type Watch = Pick<SharedInformer, "selection" | "namespace" | "health" | "isSynced">;

/** The options of `new Cache`. */
export interface CacheOptions {
  /** `false` holds informers until `start()`. Default: true. */
  readonly autoStart?: boolean | undefined;
  /** The `resyncMs` of informers that give none. Default: never. */
  readonly resyncMs?: number | undefined;
}

export function checkInformerOptions(where: string, options: InformerOptions): void {
  checkNamespaces(where, options.namespace);
  parseLabels(options.labels);
  parseFields(options.fields);
  checkNumber(where, "resyncMs", options.resyncMs);
  for (const name of ["metadataOnly", "managedFields", "shared"] as const) {
    checkBoolean(where, name, options[name]);
  }
  if (options.transform !== undefined) checkFunction(where, "transform", options.transform);
}

/**
 * A cache hands out informers. Those with equal options share one watch and one copy of each object. They must agree on
 * the kind, `namespace`, the selectors, `metadataOnly`, `managedFields` and the very same `transform` function.
 * Indexes, subscribers and `resyncMs` belong to each handle.
 */
export class Cache implements AsyncDisposable {
  readonly #pool: InformerPool;
  readonly #owner: HandleOwner;
  readonly #handles = new Set<InformerHandle>();
  readonly #resyncMs: number | undefined;
  #stopObserving: (() => void) | undefined;
  #isClosed = false;

  /** Makes a cache that lists and watches through this client. */
  constructor(client: Client, options: CacheOptions = {}) {
    if (!(client instanceof Client))
      throw new UsageError("Cache: give it a Client, as in new Cache(client).");
    checkOptions("Cache", options, ["autoStart", "resyncMs"]);
    checkBoolean("Cache", "autoStart", options.autoStart);
    checkNumber("Cache", "resyncMs", options.resyncMs);
    this.#resyncMs = options.resyncMs;
    this.#pool = new InformerPool(client, client.env);
    this.#owner = {
      pool: this.#pool,
      open: (kind, informerOptions) => this.open(kind, informerOptions),
      closed: (handle) => this.#handles.delete(handle),
    };
    if (options.autoStart ?? true) this.#pool.start();
  }

  /** Resolves once informers have been started, which is before they sync. */
  get started(): Promise<void> {
    return this.#pool.started;
  }

  /** @internal */
  get client(): Client {
    return this.#pool.client;
  }

  /** @internal */
  get sharedInformers(): SharedInformer[] {
    return this.#pool.informers;
  }

  /** @internal The handles that were declared. Those of single objects read on demand hold up no start. */
  get handles(): InformerHandle[] {
    return [...this.#handles].filter(({ selection }) => selection.demandedName === undefined);
  }

  /** @internal Each watch that is open, or that waits for its kind to be discovered. */
  get watchStates(): Watch[] {
    const undiscovered = this.handles.flatMap(({ selection, discoveryHealth: health }) =>
      health ? [{ selection, health, namespace: undefined, isSynced: false }] : [],
    );
    return [...this.sharedInformers, ...undiscovered];
  }

  /** Gives a handle on a shared informer, and starts that unless the cache holds it until `start()`. */
  informer<K extends Kind>(
    kind: K,
    options: InformerOptions<MetadataOf<K>> & {
      /** Fetches and keeps only `metadata`, and the objects' type says so. */
      readonly metadataOnly: true;
    },
  ): Informer<MetadataOf<K>>;
  /** Gives a handle in the same way, on whole objects. */
  informer<K extends Kind>(kind: K, options?: InformerOptions<ObjectOf<K>>): Informer<ObjectOf<K>>;
  informer(kind: Kind, options: object = {}): unknown {
    checkKind("cache.informer", kind);
    const where = `cache.informer(${kind.kind})`;
    checkOptions(where, options, informerOptionNames);
    checkInformerOptions(where, options);
    return this.open(kind, options);
  }

  /** @internal */
  open(kind: Kind, options: HandleOptions, gate?: NamespaceGate): InformerHandle {
    if (this.#isClosed) throw new UsageError(`Cannot watch ${describeKind(kind)}: the cache is closed.`);
    const resyncMs = options.resyncMs ?? this.#resyncMs;
    const handle = new InformerHandle(this.#owner, kind, { ...options, resyncMs }, gate);
    this.#stopObserving ??= this.client.observeWrites(this.#pool.observeWrite);
    this.#handles.add(handle);
    handle.open();
    return handle;
  }

  /** @internal Also tracks the writes of another client of the same cluster, until the result is called. */
  observe(client: Client): () => void {
    return client.observeWrites((write) => this.#pool.observeWrite(write));
  }

  /** Starts the informers held so far, and later ones as they are made. It does not wait for them to sync. */
  start(): void {
    this.#pool.start();
  }

  /** Closes every handle. The client stays open. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#stopObserving?.();
    await Promise.all([...this.#handles].map((handle) => handle.close()));
  }

  /** Calls `close`, at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
