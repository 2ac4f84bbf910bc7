import type { Fields } from "../core/fields.js";
import type { Labels } from "../core/labels.js";
import type { KubeObject, Ref } from "../core/object.js";
import type { Draft } from "../core/shapes.js";

/** One namespace, several, or whichever carry some labels at the time. */
export type Namespaces = string | readonly string[] | { readonly labels: Labels };

export interface InformerOptions<T = KubeObject> {
  /** Default: all. Cluster-scoped kinds ignore it. */
  readonly namespace?: Namespaces | undefined;
  /** The server applies it. Default: no selector. */
  readonly labels?: Labels | undefined;
  /** The server applies it. Default: no selector. */
  readonly fields?: Fields | undefined;
  /** Fetch and keep only `metadata`. Default: false. */
  readonly metadataOnly?: boolean | undefined;
  /** Keep `metadata.managedFields`, often a third of an object. Default: false. */
  readonly managedFields?: boolean | undefined;
  /** Trims each object before it is stored. It may change its argument, but not the object's identity. */
  readonly transform?: ((object: Draft<T>) => T) | undefined;
  /** How often this handle's subscribers get every cached object again. 0 is never. Default: the cache's. */
  readonly resyncMs?: number | undefined;
  /** `false` gives this handle a watch and a store of its own. Default: true. */
  readonly shared?: boolean | undefined;
}

export const informerOptionNames = [
  "namespace",
  "labels",
  "fields",
  "metadataOnly",
  "managedFields",
  "transform",
  "resyncMs",
  "shared",
] as const satisfies (keyof InformerOptions)[];

export interface InformerEvent<T = KubeObject> {
  readonly type: "add" | "update" | "delete";
  /** For a delete, the last state known. An object that leaves the selectors is a delete too. */
  readonly object: T;
  /** For an update, the state before. It always has the same UID. */
  readonly previous?: T;
  /**
   * Set when the object itself did not change: it was there already (`initial`), it is being repeated
   * (`resync`), or its namespace is no longer watched (`unwatched`).
   */
  readonly reason?: "initial" | "resync" | "unwatched";
}

export type IndexFunction<T = KubeObject> = (
  object: T,
) => string | readonly (string | undefined)[] | undefined;

/** What an informer knows of the writes made through its client and the clients derived from it. */
export interface OwnWrites<T = KubeObject> {
  /** Whether this process wrote the object and the cache has yet to see that. */
  has(ref: Ref | string): boolean;
  /** Whether a copy is older than a write of this process, or than what the cache holds now. */
  isStale(object: T): boolean;
  /** Whether an event is the echo of a write of this process. It waits for a reply that the event overtook. */
  isOwn(event: InformerEvent<T>): Promise<boolean>;
}

/**
 * A handle on a cache of one kind, kept current by a watch. Objects are shared and frozen. States of an object
 * may be skipped but are never reordered, and the store and indexes change before subscribers hear of it.
 */
export interface Informer<T = KubeObject> extends AsyncDisposable {
  /** Resolves once the first list is in the cache. Rejects if the handle is closed before that. */
  readonly synced: Promise<void>;
  /** These reads do not wait for this process's writes. Ask here whether they lag one. */
  readonly writes: OwnWrites<T>;
  /** Throws before sync, as do `list` and `byIndex`: "not known yet" must not pass for "absent". */
  get(ref: Ref | string): T | undefined;
  list(options?: { readonly namespace?: string | undefined; readonly labels?: Labels | undefined }): T[];
  /** Indexes belong to this handle. One named `namespace` is built in. */
  addIndex(name: string, valuesOf: IndexFunction<T>): void;
  byIndex(name: string, value: string): T[];
  /**
   * Starts with an add for each cached object. If the subscriber returns a promise, its next event waits for
   * that. The result, like the signal, unsubscribes.
   */
  subscribe(
    subscriber: (event: InformerEvent<T>) => unknown,
    options?: { readonly signal?: AbortSignal | undefined },
  ): () => void;
  /** The watch ends with the last handle on it. */
  close(): Promise<void>;
}
