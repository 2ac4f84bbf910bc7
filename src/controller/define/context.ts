import type { Client, Patch } from "../../client/client.js";
import type { Cause } from "../../core/cause.js";
import type { AppliedOf, InputOf, Kind, MetadataOf, ObjectOf } from "../../core/kind.js";
import type { Labels } from "../../core/labels.js";
import type { Logger } from "../../core/logger.js";
import type { ObjectMeta, Ref, StringMap } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import type { Draft } from "../../core/shapes.js";
import type { External } from "./external.js";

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
  /**
   * `jitter`, from 0 to 1, adds up to that fraction of the delay at random, so that objects do not all poll at the
   * same moment.
   */
  // eslint-disable-next-line @typescript-eslint/unified-signatures -- Merged, `delays.forEach(ctx.requeueAfter)` would not compile.
  requeueAfter(ms: number, options?: { readonly jitter?: number | undefined }): void;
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

/** What `ensure` creates. The call names it, so it needs no metadata. */
type Made<K extends Kind, Name> = Written<
  K,
  { [Field in keyof InputOf<K> as Exclude<Field, "metadata">]: InputOf<K>[Field] },
  Name
> & { readonly metadata?: ObjectMeta | undefined };

interface Propagation {
  /** What becomes of the deleted object's own children. Default: `Background`, which deletes them after it. */
  readonly propagationPolicy?: "Background" | "Foreground" | "Orphan" | undefined;
}

interface ExternalRequest extends CallOptions {
  /** Tells several things of one external and one owner apart. Default: `""`. */
  readonly key?: string | undefined;
  /** The id of a thing that exists already, to be used in place of a new one. Default: none. */
  readonly adopt?: string | undefined;
  /** An id that this call gave before, and that the service no longer has. A new thing is then made. Default: none. */
  readonly vanished?: string | undefined;
}

interface Part {
  /** Writes the status, and nothing else. Default: the object itself, whose status the server then leaves alone. */
  readonly subresource?: "status" | undefined;
}

/**
 * What `reconcile` works through. Reads come from the cache, are no older than this process's writes, and bring
 * the run back when their answer changes. A name alone is in the namespace of the object being reconciled.
 * `ctx.signal` ends every call without being passed.
 *
 * `Slim` are the kinds that are declared `metadataOnly`, `Edited` those in `edits`, and `OnDemand` those in `reads`
 * that are declared `onDemand`. The last three are those of `fleet` or `home`.
 */
export interface Context<
  For extends Kind = Kind,
  Owned extends Kind = Kind,
  Read extends Kind = Kind,
  Slim = never,
  Edited extends Kind = never,
  OnDemand extends Kind = never,
  FarOwned extends Kind = never,
  FarRead extends Kind = never,
  FarSlim = never,
> extends RunContext {
  /** With `runsIn: "fleet"`, the name of the cluster that the object is in. */
  readonly clusterName: string | undefined;
  /** The namespace of the Secret, or other object, that describes that cluster. Two namespaces may use one name. */
  readonly clusterNamespace: string | undefined;
  /** With `runsIn: "fleet"`, reads the kinds in `home.reads` from the manager's own cluster. */
  readonly home: Pick<Context<never, never, FarRead, FarSlim>, "get" | "list" | "serves" | "client">;
  /**
   * The clusters of the fleet that are in this object's namespace or in none, sorted by namespace and name. The run comes
   * back when one joins, leaves or is relabelled.
   */
  clusters(options?: Omit<ListOptions, "index">): Promise<MemberCluster<FarOwned, FarRead, FarSlim>[]>;
  /** Resolves to `undefined` if the fleet has no such cluster, and the run comes back when it has. */
  cluster(
    name: string | Ref,
    options?: CallOptions,
  ): Promise<MemberCluster<FarOwned, FarRead, FarSlim> | undefined>;

  /** Resolves to `undefined` if there is no such object, and the run comes back when there is. */
  get<K extends For | Owned | Read | Edited | OnDemand>(
    kind: K,
    name: string | Ref,
    options?: CallOptions,
  ): Promise<Seen<K, Slim> | undefined>;
  /** Sorted by namespace and name. A kind that is only read `onDemand` cannot be listed. */
  list<K extends For | Owned | Read | Edited>(kind: K, options?: ListOptions): Promise<Seen<K, Slim>[]>;
  /** The objects of a kind that this object controls. */
  owned<K extends Owned>(kind: K, options?: CallOptions): Promise<Seen<K, Slim>[]>;
  /** Whether the server has a kind that is declared `optional`. The run comes back when the answer changes. */
  serves(kind: For | Owned | Read | Edited | OnDemand, options?: CallOptions): Promise<boolean>;

  /**
   * Makes a child look like this, by server-side apply, and sends nothing if it does already. It throws if the
   * name is taken by an object that this one does not control. `adopt` takes over one that has no controller.
   */
  apply<K extends For | Owned, Name extends string = string>(
    kind: K,
    object: Written<K, AppliedOf<K>, Name>,
    options?: CallOptions & {
      readonly adopt?: boolean | undefined;
      /**
       * Paths of fields that another party manages, such as `spec.replicas`. Their values in `object` are used only
       * to create the child, and are never changed or removed afterwards. Default: none.
       */
      readonly handOver?: readonly string[] | undefined;
      /** The child outlives its owner, and a new owner of that name takes it up. `prune` spares it. Default: false. */
      readonly retain?: boolean | undefined;
      /**
       * Deletes the child and creates it anew when an immutable field has changed. If the old one does not go at
       * once, the call throws, and the object runs again when it has. Default: false.
       */
      readonly replace?: boolean | Propagation | undefined;
    },
  ): Promise<Seen<K, Slim>>;
  /**
   * Gives a child, and calls `make` for its body only if the server has none. It never changes the body of one that
   * exists, and `prune` spares it. This is also how `cleanup` makes a last child.
   */
  ensure<K extends For | Owned, Name extends string = string>(
    kind: K,
    name: string | Ref,
    make: () => Made<K, Name> | PromiseLike<Made<K, Name>>,
    options?: CallOptions & {
      /** The child outlives its owner, and a new owner of that name takes it up. Default: false. */
      readonly retain?: boolean | undefined;
      /** Takes over an object of that name that has no controller, as it is. Default: false. */
      readonly adopt?: boolean | undefined;
    },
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
  patch<K extends For | Owned | Edited>(
    kind: K,
    name: string | Ref,
    patch: NoInfer<Patch<K>>,
    options?: CallOptions & Part,
  ): Promise<Seen<K, Slim>>;
  /**
   * Lets `change` edit a copy of an object in place, and sends the difference, if there is any. What others write
   * meanwhile is never lost, even in the same list: `change` is then called again with their version, up to ten times.
   */
  modify<K extends For | Owned | Edited>(
    kind: K,
    name: string | Ref,
    change: (object: NoInfer<Draft<Seen<K, Slim>>>) => unknown,
    options?: CallOptions & Part,
  ): Promise<Seen<K, Slim>>;
  /** Resolves to false if there was no such object. A `uid` or `resourceVersion` in the ref must still match. */
  delete(
    kind: For | Owned,
    name:
      string | (Ref & { readonly uid?: string | undefined; readonly resourceVersion?: string | undefined }),
    options?: CallOptions & Propagation,
  ): Promise<boolean>;
  /**
   * Gives the id of a child outside the cluster, and makes it if this object has none. While it is unknown whether the
   * thing exists, the call throws, and the object runs again a little later.
   */
  external(
    external: External,
    options?: ExternalRequest & { readonly create?: true | undefined },
  ): Promise<string>;
  /** With `create: false`, nothing is made or adopted, and an object that has no such thing gets `undefined`. */
  external(
    external: External,
    options: ExternalRequest & { readonly create: boolean },
  ): Promise<string | undefined>;
  /** Shields a child outside the cluster from `prune`. */
  keep(external: External, key?: string): void;
  /** Shields a child from `prune` without applying it. */
  keep(kind: Owned, name: string | Ref): void;
  /** Deletes the children and externals that earlier runs asked for, and this one neither asked for nor kept. */
  prune(options?: CallOptions): Promise<void>;

  /**
   * Memory for this object that lasts between runs, and goes with the object or its Lease. `create` is called on
   * first use and identifies the value, so pass the same function each time. A value with `Symbol.dispose` or
   * `Symbol.asyncDispose`, or a promise of one, is disposed of when it goes. A promise that rejects is forgotten.
   */
  remember<T>(create: () => T): T;
  /** The date by the manager's clock. Unlike `new Date()`, a test can move it. */
  now(): Date;
  /** Whether this is a run of `keelson plan`, whose writes are dry runs. Skip whatever would change something else. */
  readonly isPlan: boolean;

  /** Sets fields of the status, and `undefined` removes one. It is written when the run ends, even if that throws. */
  setStatus(fields: StatusChange<StatusOf<For>>): void;
  /** `reason` is one CamelCase word. */
  setCondition(type: string, status: boolean | "Unknown", reason: string, message?: string): void;
  /**
   * Stores the fields and conditions set so far, and lets the run go on. Call it once something has been made
   * outside the cluster, so that a crash or a timeout later in the run cannot lose its id.
   */
  saveStatus(options?: CallOptions): Promise<void>;
}

/**
 * One cluster of the fleet, for the length of one run. It reads and writes as `ctx` does, for the kinds in the
 * controller's `fleet`. A name alone is in the namespace of the object being reconciled.
 */
export interface MemberCluster<
  Owned extends Kind = Kind,
  Read extends Kind = Kind,
  Slim = never,
> extends Pick<
  Context<never, Owned, Read, Slim>,
  | "get"
  | "list"
  | "owned"
  | "serves"
  | "apply"
  | "ensure"
  | "create"
  | "update"
  | "patch"
  | "modify"
  | "delete"
  | "client"
> {
  readonly name: string;
  /** That of the Secret, or other object, that describes the cluster. */
  readonly namespace: string | undefined;
  readonly labels: StringMap;
  /** False once the cluster is known to be out of reach. The run comes back when that changes, and prunes nothing there. */
  readonly isReachable: boolean;
  /** Shields a child from `prune` without applying it. */
  keep(kind: Owned, name: string | Ref): void;
  /** Prunes in this cluster alone, whatever has failed in others. */
  prune(options?: CallOptions): Promise<void>;
}
