import type { Client, Patch } from "../client/client.js";
import type { Cause } from "../core/cause.js";
import type { AppliedOf, InputOf, Kind, MetadataOf, ObjectOf } from "../core/kind.js";
import type { Labels } from "../core/labels.js";
import type { Logger } from "../core/logger.js";
import type { Ref } from "../core/object.js";
import type { CallOptions } from "../core/options.js";

/** What every run has, a handler's too. */
export interface RunContext {
  /** Uncached and untracked. Later reads through `ctx` still see its writes. */
  readonly client: Client;
  /** Its lines name the controller, the object and the run. */
  readonly log: Logger;
  /** Aborts on a timeout, when the Lease is lost, and when the controller is stopped without a drain. */
  readonly signal: AbortSignal;
  /** What woke this run: up to 16 causes, oldest first. */
  readonly causes: readonly Cause[];
  /** Runs again after a delay, or sooner if something changes. The shortest delay asked for wins. */
  requeueAfter(ms: number): void;
  /** Publishes a Kubernetes Event about the object, without waiting. */
  event(type: "Normal" | "Warning", reason: string, note?: string): void;
}

export interface ListOptions extends CallOptions {
  /** Default: the namespace of the object being reconciled, or all if it has none. */
  readonly namespace?: string | undefined;
  /** Every namespace that is watched. Default: false. */
  readonly allNamespaces?: boolean | undefined;
  /** Default: no selector. */
  readonly labels?: Labels | undefined;
  /** Only objects with this value in an index that the entry declares. */
  readonly index?: { readonly name: string; readonly value: string } | undefined;
}

/** A kind's objects as a controller sees them, given the kinds that it declared `metadataOnly`. */
export type Seen<K extends Kind, Slim> = K extends Slim ? MetadataOf<K> : ObjectOf<K>;

type StatusOf<K extends Kind> = "status" extends keyof InputOf<K> ? NonNullable<InputOf<K>["status"]> : never;
type StatusChange<S> = unknown extends S
  ? Readonly<Record<string, unknown>>
  : { readonly [Field in keyof S]?: S[Field] | undefined };

/**
 * An object to write. In a helper with no return type, `kind: "Service"` widens to a string, so any string will do.
 * Another kind's literal name will not.
 */
type Written<K extends Kind, T, Name> = NoInfer<{
  [Field in keyof T as Exclude<Field, "apiVersion" | "kind">]: T[Field];
}> & {
  readonly apiVersion?: string | undefined;
  readonly kind?: (Name & NoInfer<string extends Name ? unknown : K["kind"]>) | undefined;
};

/**
 * What `reconcile` works through. Reads come from the cache, are no older than this process's writes, and bring
 * the run back when their answer changes. A name alone is in the namespace of the object being reconciled.
 * `ctx.signal` ends every call without being passed.
 */
export interface Context<
  For extends Kind = Kind,
  Owned extends Kind = Kind,
  Read extends Kind = Kind,
  Slim = never,
> extends RunContext {
  /** Resolves to `undefined` if there is no such object, and the run comes back when there is. */
  get<K extends For | Owned | Read>(
    kind: K,
    name: string | Ref,
    options?: CallOptions,
  ): Promise<Seen<K, Slim> | undefined>;
  /** Sorted by namespace and name. */
  list<K extends For | Owned | Read>(kind: K, options?: ListOptions): Promise<Seen<K, Slim>[]>;
  /** The objects of a kind that this object controls. */
  owned<K extends Owned>(kind: K, options?: CallOptions): Promise<Seen<K, Slim>[]>;

  /**
   * Makes a child look like this, by server-side apply, and sends nothing if it does already. It throws if the
   * name is taken by an object that this one does not control. `adopt` takes over one that has no controller.
   */
  apply<K extends For | Owned, Name extends string = string>(
    kind: K,
    object: Written<K, AppliedOf<K>, Name>,
    options?: CallOptions & { readonly adopt?: boolean | undefined },
  ): Promise<Seen<K, Slim>>;
  /** Creates a child, as for `generateName`. `prune` leaves it alone. */
  create<K extends For | Owned, Name extends string = string>(
    kind: K,
    object: Written<K, InputOf<K>, Name>,
    options?: CallOptions,
  ): Promise<Seen<K, Slim>>;
  /** Replaces an object, and sends nothing if it is like this already. Its `resourceVersion` must still match. */
  update<K extends For | Owned, Name extends string = string>(
    kind: K,
    object: Written<K, InputOf<K>, Name>,
    options?: CallOptions,
  ): Promise<Seen<K, Slim>>;
  /** A merge patch that would change nothing is not sent. */
  patch<K extends For | Owned>(
    kind: K,
    name: string | Ref,
    patch: NoInfer<Patch<K>>,
    options?: CallOptions,
  ): Promise<Seen<K, Slim>>;
  /** Resolves to false if there was no such object. A `uid` or `resourceVersion` in the ref must still match. */
  delete(
    kind: For | Owned,
    name:
      string | (Ref & { readonly uid?: string | undefined; readonly resourceVersion?: string | undefined }),
    options?: CallOptions,
  ): Promise<boolean>;
  /** Shields a child from `prune` without applying it. */
  keep(kind: Owned, name: string | Ref): void;
  /** Deletes the children that earlier runs applied and this one neither applied nor kept. */
  prune(options?: CallOptions): Promise<void>;

  /**
   * Memory for this object that lasts between runs, and goes with the object or its Lease. `create` is called on
   * first use and identifies the value, so pass the same function each time.
   */
  remember<T>(create: () => T): T;

  /** Sets fields of the status, and `undefined` removes one. It is written once, when the run ends. */
  setStatus(fields: StatusChange<StatusOf<For>>): void;
  /** `reason` is one CamelCase word. */
  setCondition(type: string, status: boolean | "Unknown", reason: string, message?: string): void;
}
