import type { Fields } from "../core/fields.js";
import type { Labels } from "../core/labels.js";
import type { KubeObject, Ref } from "../core/object.js";
import type { Draft } from "../core/shapes.js";

/** One namespace, several, or whichever carry some labels at the time. */
export type Namespaces = string | readonly string[] | { readonly labels: Labels };

/** The options that choose what an informer watches and keeps. */
export interface InformerOptions<T = KubeObject> {
  /**
   * The namespaces to watch. Cluster-scoped kinds ignore it. Each namespace costs one watch, and can be read by name as
   * soon as it has been listed. Choosing by label needs `list` and `watch` on Namespaces. A namespace that is chosen
   * later joins once it has been listed, and until then only a read that names it throws. Default: all.
   */
  readonly namespace?: Namespaces | undefined;
  /** A label selector, which the server applies. Default: none. */
  readonly labels?: Labels | undefined;
  /** A field selector, which the server applies. Default: none. */
  readonly fields?: Fields | undefined;
  /** Fetches and keeps only `metadata`. Default: false. */
  readonly metadataOnly?: boolean | undefined;
  /** Keeps `metadata.managedFields`, which is often a third of an object. Default: false. */
  readonly managedFields?: boolean | undefined;
  /**
   * Trims each object before it is stored. It may change its argument, but not the object's identity. It is
   * synchronous, and cannot remove the type, name, namespace, UID, version, generation, deletion fields, finalizers,
   * owner references or `keelson.dev/` annotations. Keep the labels if you list by them, or if a controller owns the
   * object. If it throws, that is logged, and the object is stored as the function left it. Default: none.
   */
  readonly transform?: ((object: Draft<T>) => T) | undefined;
  /**
   * How often this handle's subscribers get every cached object again, plus up to 10%. It sends no request, and 0 is
   * never. Default: the cache's.
   */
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

/** One change to an informer's cache. */
export interface InformerEvent<T = KubeObject> {
  /** What happened. An object that comes back under the same name with a new UID gives a delete, and then an add. */
  readonly type: "add" | "update" | "delete";
  /**
   * The object as it is now. For a delete, the last state known. An object that leaves the selectors is a delete too.
   */
  readonly object: T;
  /** For an update, the state before. It always has the same UID. */
  readonly previous?: T;
  /**
   * Set when the object itself did not change: it was there already (`initial`), it is being repeated
   * (`resync`), or its namespace is no longer watched (`unwatched`).
   */
  readonly reason?: "initial" | "resync" | "unwatched";
}

/** A function that gives the values under which an index finds an object: one, several or none. */
export type IndexFunction<T = KubeObject> = (
  object: T,
) => string | readonly (string | undefined)[] | undefined;

/**
 * What an informer knows of the writes made through its client and the clients derived from it. After `deleteAll`, or a
 * write whose reply was lost, the objects concerned count as stale until the next list, or for a little over five
 * minutes.
 */
export interface OwnWrites<T = KubeObject> {
  /** Whether this process wrote the object and the cache has yet to see that. */
  has(ref: Ref | string): boolean;
  /** Whether a copy is older than a write of this process, or than what the cache holds now. */
  isStale(object: T): boolean;
  /**
   * Whether an event is the echo of a write of this process. It waits for a reply that the event overtook. A write that
   * changes nothing is answered with the current version, so this can then claim somebody else's change.
   */
  isOwn(event: InformerEvent<T>): Promise<boolean>;
}

/**
 * A handle on a cache of one kind, kept current by a watch. Objects are shared and frozen. States of an object may be
 * skipped but are never reordered, and the store and indexes change before subscribers hear of it.
 *
 * A watch that ends or is cut resumes from its version, and an expired version leads to a new list. A dead connection
 * is noticed within 25 s, and a silent watch on a live HTTP/2 connection is reopened after 90 s. After a 429 the
 * informer waits as it is told, for up to 60 s. After other errors it lists again, with a delay that doubles from 250
 * ms to 15 s, plus up to 100%. It looks for a missing CRD every one or two seconds.
 *
 * A list is streamed where the server can do that, and is paged otherwise. Nothing of it shows until it is complete. If
 * a proxy never marks the end of a streamed list, the informer notices within about 10 s and pages from then on. If the
 * pages take so long that their version expires, the list is fetched in one request.
 *
 * An outage may hide a restore of etcd, so a controller's reads go to the server after an outage, until the new list is
 * complete. The informer also lists again after 80 s of silence from a server that is behind its version.
 */
export interface Informer<T = KubeObject> extends AsyncDisposable {
  /** Resolves once the first list is in the cache. Rejects if the handle is closed before that. */
  readonly synced: Promise<void>;
  /** Tells whether the cache lags a write of this process. An informer's reads do not wait for such writes. */
  readonly writes: OwnWrites<T>;
  /**
   * Gives the cached object, or `undefined`. Before the first sync it throws, as do `list` and `byIndex`, so that "not
   * known yet" cannot pass for "absent". All three also throw after `close`. An object outside the informer's
   * namespaces or selectors is absent. A string is `namespace/name`, or a name alone if the kind is cluster-scoped or
   * only one namespace is watched.
   */
  get(ref: Ref | string): T | undefined;
  /** Gives the cached objects that match. */
  list(options?: {
    /** Gives only the objects in this namespace. Default: all. */
    readonly namespace?: string | undefined;
    /** Gives only the objects that match this selector. Default: all. */
    readonly labels?: Labels | undefined;
  }): T[];
  /**
   * Adds an index, whose function gives the values under which an object is found. Indexes belong to this handle, and
   * one named `namespace` is built in.
   */
  addIndex(name: string, valuesOf: IndexFunction<T>): void;
  /** Gives the cached objects that have this value in an index. */
  byIndex(name: string, value: string): T[];
  /**
   * Calls the subscriber for each event, starting with an add for each cached object. If it returns a promise, its next
   * event waits for that. The function that is returned unsubscribes. A subscriber that throws is logged, and disturbs
   * no other.
   */
  subscribe(
    subscriber: (event: InformerEvent<T>) => unknown,
    options?: {
      /** Unsubscribes when it aborts. */
      readonly signal?: AbortSignal | undefined;
    },
  ): () => void;
  /** Closes this handle. The watch ends with the last handle on it. */
  close(): Promise<void>;
}
