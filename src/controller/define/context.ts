import type { Client, Patch } from "../../client/client.js";
import type { Cause } from "../../core/cause.js";
import type { AppliedOf, InputOf, Kind, MetadataOf, ObjectOf } from "../../core/kind.js";
import type { Labels } from "../../core/labels.js";
import type { Logger } from "../../core/logger.js";
import type { ObjectMeta, Ref, StringMap } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import type { Draft } from "../../core/shapes.js";
import type { External } from "./external.js";

/** What every run is given, a handler's too. */
export interface RunContext {
  /** An uncached client, whose reads wake nothing. Later reads through `ctx` still see its writes. */
  readonly client: Client;
  /** A logger whose lines name the controller, the object and the run. */
  readonly log: Logger;
  /** Aborts on a timeout, when the Lease is lost, and when the controller is stopped without a drain. */
  readonly signal: AbortSignal;
  /** What woke this run: up to 16 causes, oldest first. */
  readonly causes: readonly Cause[];
  /** Runs again after a delay, or sooner if something changes. The shortest delay asked for wins. */
  requeueAfter(ms: number): void;
  /** Does the same, with a delay that varies. */
  requeueAfter(
    ms: number,
    // eslint-disable-next-line @typescript-eslint/unified-signatures -- Merged, `delays.forEach(ctx.requeueAfter)` would not compile.
    options?: {
      /**
       * Adds up to this fraction of the delay at random, from 0 to 1, so that objects do not all poll at the same
       * moment. Default: 0.
       */
      readonly jitter?: number | undefined;
    },
  ): void;
  /** Publishes a Kubernetes Event about the object, without waiting. The note is shortened to 1 KiB. */
  event(type: "Normal" | "Warning", reason: string, note?: string): void;
}

/** The options of `ctx.list`. `ctx.clusters` takes them too, without `index`. */
export interface ContextListOptions extends CallOptions {
  /** The namespace to look in. Default: the namespace of the object being reconciled, or all if it has none. */
  readonly namespace?: string | undefined;
  /** Looks in every namespace that is watched. Default: false. */
  readonly allNamespaces?: boolean | undefined;
  /** Gives only the objects that match this selector. Default: all. */
  readonly labels?: Labels | undefined;
  /** Gives only the objects with this value in an index that the entry declares. Default: all. */
  readonly index?: { readonly name: string; readonly value: string } | undefined;
}

/** A stored object of the kind, or only its metadata if the kind is declared `metadataOnly`. */
export type Seen<K extends Kind, Slim> = K extends Slim ? MetadataOf<K> : ObjectOf<K>;

/** The type of the kind's status. */
type StatusOf<K extends Kind> = "status" extends keyof InputOf<K> ? NonNullable<InputOf<K>["status"]> : never;
/** Any of the status's fields. */
type StatusChange<S> = unknown extends S
  ? Readonly<Record<string, unknown>>
  : { readonly [Field in keyof S]?: S[Field] | undefined };

/**
 * An object to write, in which `apiVersion` and `kind` may be left out. They may be any string, because `kind:
 * "Service"` widens to one in a helper with no return type, but not another kind's literal name.
 */
type Written<K extends Kind, T, Name> = NoInfer<{
  [Field in keyof T as Exclude<Field, "apiVersion" | "kind">]: T[Field];
}> & {
  readonly apiVersion?: string | undefined;
  readonly kind?: (Name & NoInfer<string extends Name ? unknown : K["kind"]>) | undefined;
};

/** The body that `ensure` creates. The call names it, so it needs no metadata. */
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
 * No value has this type. It stands beside the declared kinds in a parameter, so that the compiler's error for any
 * other kind quotes the remedy.
 */
interface Undeclared<Remedy extends string> extends Kind {
  readonly "~undeclared": Remedy;
}

/**
 * `K`, if it is among `Allowed`. For any other kind `K & Allowed` is `never`, and only the remedy is left. A conditional
 * type would refuse a helper that is generic in its kind. A parameter is written `K & NoInfer<…>`, so that a union of
 * kinds is inferred whole, and has no alias of its own, whose name the error would show in place of the remedy.
 */
type Declared<K, Allowed, Remedy extends string> = (K & Allowed) | Undeclared<Remedy>;

/** Where a view's kinds are declared: at the top of the controller, or under one of these options. */
type Section = "" | "fleet." | "home.";

type Readable<K extends Kind, Allowed, In extends Section> = Declared<
  K,
  Allowed,
  `To read ${K["kind"]}, add it to the controller's ${In}reads.`
>;
type Listable<K extends Kind, Allowed, In extends Section> = Declared<
  K,
  Allowed,
  `To list ${K["kind"]}, add it to the controller's ${In}reads, without onDemand.`
>;
type Ownable<K extends Kind, Allowed, In extends Section> = Declared<
  K,
  Allowed,
  `To have ${K["kind"]} as a child, add it to the controller's ${In}owns.`
>;
type Editable<K extends Kind, Allowed, In extends Section> = Declared<
  K,
  Allowed,
  `To change ${K["kind"]}, add it to the controller's ${In extends "" ? "edits or owns" : `${In}owns`}.`
>;

/** The reads and writes of a run in one cluster. The type parameters before `In` are those of `Context`. */
interface Verbs<
  For extends Kind,
  Owned extends Kind,
  Read extends Kind,
  Slim,
  Edited extends Kind,
  OnDemand extends Kind,
  In extends Section,
> {
  /** Gives an object, or `undefined` if there is none. The run comes back when that answer changes. */
  get<K extends Kind>(
    kind: K & NoInfer<Readable<K, For | Owned | Read | Edited | OnDemand, In>>,
    name: string | Ref,
    options?: CallOptions,
  ): Promise<Seen<K, Slim> | undefined>;
  /**
   * Gives the objects that match, sorted by namespace and name. A kind that is only read `onDemand` cannot be listed.
   */
  list<K extends Kind>(
    kind: K & NoInfer<Listable<K, For | Owned | Read | Edited, In>>,
    options?: ContextListOptions,
  ): Promise<Seen<K, Slim>[]>;
  /** Gives the objects of a kind that this object controls. */
  owned<K extends Kind>(
    kind: K & NoInfer<Ownable<K, Owned, In>>,
    options?: CallOptions,
  ): Promise<Seen<K, Slim>[]>;
  /**
   * Tells whether the server has a kind that is declared `optional`. The run comes back when the answer changes.
   * @shown serves(kind: Kind, options?: CallOptions): Promise<boolean>
   */
  serves(
    kind: For | Owned | Read | Edited | OnDemand | Undeclared<"Declare this kind with optional: true.">,
    options?: CallOptions,
  ): Promise<boolean>;

  /**
   * Makes a child have these fields, by server-side apply, and removes those that it set before and now leaves out.
   * It sends nothing if the child is like this already. It throws if the name is taken by an object that this one
   * does not control.
   */
  apply<K extends Kind, Name extends string = string>(
    kind: K & NoInfer<Ownable<K, For | Owned, In>>,
    object: Written<K, AppliedOf<K>, Name>,
    options?: CallOptions & {
      /** Takes over an object of that name that has no controller. Default: false. */
      readonly adopt?: boolean | undefined;
      /**
       * Paths of fields that another party manages. Their values in `object` are used only to create the child, and
       * are never changed or removed afterwards. A path looks like `spec.replicas`,
       * `metadata.annotations["example.com/key"]` or `spec.template.spec.containers[name=app].resources`. Default:
       * none.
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
  ensure<K extends Kind, Name extends string = string>(
    kind: K & NoInfer<Ownable<K, For | Owned, In>>,
    name: string | Ref,
    make: () => Made<K, Name> | PromiseLike<Made<K, Name>>,
    options?: CallOptions & {
      /** The child outlives its owner, and a new owner of that name takes it up. Default: false. */
      readonly retain?: boolean | undefined;
      /** Takes over an object of that name that has no controller, as it is. Default: false. */
      readonly adopt?: boolean | undefined;
    },
  ): Promise<Seen<K, Slim>>;
  /** Creates a child, such as one with a `generateName`. `prune` leaves it alone. */
  create<K extends Kind, Name extends string = string>(
    kind: K & NoInfer<Ownable<K, For | Owned, In>>,
    object: Written<K, InputOf<K>, Name>,
    options?: CallOptions,
  ): Promise<Seen<K, Slim>>;
  /** Replaces an object, and sends nothing if it is like this already. Its `resourceVersion` must still match. */
  update<K extends Kind, Name extends string = string>(
    kind: K & NoInfer<Ownable<K, For | Owned, In>>,
    object: Written<K, InputOf<K>, Name>,
    options?: CallOptions,
  ): Promise<Seen<K, Slim>>;
  /** Patches an object. A merge patch that would change nothing is not sent. */
  patch<K extends Kind>(
    kind: K & NoInfer<Editable<K, For | Owned | Edited, In>>,
    name: string | Ref,
    patch: NoInfer<Patch<K>>,
    options?: CallOptions & Part,
  ): Promise<Seen<K, Slim>>;
  /**
   * Lets `change` edit a copy of an object in place, and sends the difference, if there is any. What others write
   * meanwhile is never lost, even in the same list: `change` is then called again with their version, up to ten times.
   */
  modify<K extends Kind>(
    kind: K & NoInfer<Editable<K, For | Owned | Edited, In>>,
    name: string | Ref,
    change: (object: NoInfer<Draft<Seen<K, Slim>>>) => unknown,
    options?: CallOptions & Part,
  ): Promise<Seen<K, Slim>>;
  /**
   * Deletes an object, and resolves to false if there was none. A `uid` or `resourceVersion` in the ref must still
   * match, so pass `object.metadata` to delete only that very version.
   */
  delete<K extends Kind>(
    kind: K & NoInfer<Ownable<K, For | Owned, In>>,
    name:
      string | (Ref & { readonly uid?: string | undefined; readonly resourceVersion?: string | undefined }),
    options?: CallOptions & Propagation,
  ): Promise<boolean>;
}

/**
 * What `reconcile` and `cleanup` work through. Reads come from the cache, are no older than this process's writes,
 * and bring the run back when their answer changes. A name alone is in the namespace of the object being reconciled.
 * `ctx.signal` ends every call without being passed. Later releases may add members.
 *
 * The type parameters are the kinds that the controller declares, each as a union: `For` is its `for`, `Owned` its
 * `owns`, `Read` its `reads` and `watches`, and `Edited` its `edits`. `Slim` are those that are `metadataOnly`, and
 * `OnDemand` those that are `onDemand`. The last three are those of `fleet` or `home`. A helper names only what it
 * uses, as in `Context<typeof WebApp, typeof Deployment>`.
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
>
  extends Verbs<For, Owned, Read, Slim, Edited, OnDemand, "">, RunContext {
  /** With `runsIn: "fleet"`, the name of the cluster that the object is in. */
  readonly clusterName: string | undefined;
  /** The namespace of the Secret, or other object, that describes that cluster. Two namespaces may use one name. */
  readonly clusterNamespace: string | undefined;
  /**
   * With `runsIn: "fleet"`, reads the kinds in `home.reads` from the manager's own cluster.
   * @shown Pick<Context, "get" | "list" | "serves" | "client">
   */
  readonly home: Pick<
    Verbs<never, never, FarRead, FarSlim, never, never, "home.">,
    "get" | "list" | "serves"
  > &
    Pick<RunContext, "client">;
  /**
   * Gives the clusters of the fleet that are in this object's namespace or in none, sorted by namespace and name. The
   * run comes back when one joins, leaves or is relabelled.
   */
  clusters(options?: Omit<ContextListOptions, "index">): Promise<MemberCluster<FarOwned, FarRead, FarSlim>[]>;
  /**
   * Gives one cluster of the fleet. If there is none of that name it gives `undefined`, and the run comes back when
   * there is.
   */
  cluster(
    name: string | Ref,
    options?: CallOptions,
  ): Promise<MemberCluster<FarOwned, FarRead, FarSlim> | undefined>;

  /**
   * Gives the id of a child outside the cluster, and makes it if this object has none. While it is unknown whether the
   * thing exists, the call throws, and the object runs again a little later.
   */
  external(
    external: External,
    options?: ExternalRequest & {
      /** Leave it out, or give `true`, to have the thing made. Default: true. */
      readonly create?: true | undefined;
    },
  ): Promise<string>;
  /**
   * With `create: false`, nothing is made or adopted, and an object that has no such thing gets `undefined`. Use it
   * in `cleanup`, which cannot make one.
   */
  external(
    external: External,
    options: ExternalRequest & {
      /** Whether to make the thing if the object has none. */
      readonly create: boolean;
    },
  ): Promise<string | undefined>;
  /** Shields a child outside the cluster from `prune`. */
  keep(external: External, key?: string): void;
  /** Shields a child from `prune` without applying it. */
  keep(
    kind: Owned | Undeclared<"Only a kind in the controller's owns can be kept.">,
    name: string | Ref,
  ): void;
  /** Deletes the children and externals that earlier runs asked for, and this one neither asked for nor kept. */
  prune(options?: CallOptions): Promise<void>;

  /**
   * Gives memory for this object that lasts between runs, and goes with the object or its Lease. `create` is called
   * on first use and identifies the value, so pass the same function each time. A value with `Symbol.dispose` or
   * `Symbol.asyncDispose`, or a promise of one, is disposed of when it goes. A promise that rejects is forgotten.
   */
  remember<T>(create: () => T): T;
  /** Gives the date by the manager's clock. Unlike `new Date()`, a test can move it. */
  now(): Date;
  /** Whether this is a run of `keelson plan`, whose writes are dry runs. Skip whatever would change something else. */
  readonly isPlan: boolean;

  /**
   * Replaces these fields of the status. `undefined` removes one, and `null` is a value. The status is written when
   * the run ends, even if that throws.
   */
  setStatus(fields: StatusChange<StatusOf<For>>): void;
  /**
   * Sets one condition, whose timestamp moves only when its status changes. `reason` is one CamelCase word, and the
   * message is shortened to 32 KiB.
   */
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
> extends Verbs<never, Owned, Read, Slim, never, never, "fleet."> {
  /** An uncached client of this cluster, whose reads wake nothing. */
  readonly client: Client;
  /** The cluster's name. */
  readonly name: string;
  /** The namespace of the Secret, or other object, that describes the cluster. */
  readonly namespace: string | undefined;
  /** The cluster's labels. */
  readonly labels: StringMap;
  /**
   * This is false once the cluster is known to be out of reach. The run comes back when that changes, and prunes
   * nothing there.
   */
  readonly isReachable: boolean;
  /** Shields a child from `prune` without applying it. */
  keep(
    kind: Owned | Undeclared<"Only a kind in the controller's fleet.owns can be kept.">,
    name: string | Ref,
  ): void;
  /** Prunes in this cluster alone, whatever has failed in others. */
  prune(options?: CallOptions): Promise<void>;
}
