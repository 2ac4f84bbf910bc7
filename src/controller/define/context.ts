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
  /**
   * Publishes a Kubernetes Event about the object, without waiting. The note is shortened to 1 KiB. A series of repeats
   * has its count written at the second occurrence, every 30 minutes, and after 6 quiet minutes. A write is tried up to
   * 12 times, and a member cluster's waiting Events are dropped when it becomes unreachable.
   */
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
  /** Tells several externals of one definition and one owner apart. Default: `""`. */
  readonly key?: string | undefined;
  /**
   * The id of an external that exists already, to be used in place of a new one. Leaving the option out later keeps
   * that external. Adopting another id releases the first without deleting it. If the owner already has the id under
   * another key, the id moves to this key. It is a terminal error to adopt in place of an external that keelson
   * created, or for an external to vanish while `adopt` names it. keelson cannot tell that two owners have adopted one
   * id, so check that in `verify`. Default: none.
   */
  readonly adopt?: string | undefined;
  /**
   * An id that this call gave before, and that the service no longer has. A new external is then made. The call throws
   * and waits while `find` still gives the id, and within `lagMs` of the external's creation or the operator's start.
   * The replacement has a new token. Default: none.
   */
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
  /**
   * Gives an object, or `undefined` if there is none. The run comes back when that answer changes.
   *
   * It throws a `TerminalError` for an object whose spec breaks its `defineResource` schema, and `list` leaves such an
   * object out.
   *
   * Where namespaces are watched one by one, a read waits for up to 10 seconds of a namespace's first list. It throws
   * at once if that list has failed or is forbidden, and the object runs again when the namespace is back. The same
   * holds for `owned` and for a list of all namespaces.
   *
   * With an `onDemand` entry, the first read of a name waits for up to 2 seconds, or 0.1 seconds once four reads are
   * overdue, and then throws to free its worker. That is not logged as an error. A name or namespace that no object can
   * have counts as absent and costs no request. During an outage, a name that is already held answers with what was
   * last seen.
   */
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
  /**
   * Gives the objects of a kind that this object controls.
   *
   * The result omits a retained child of an earlier owner until this owner has applied or ensured it. It also omits an
   * object that merely has a copy of a child's marks, such as a replicated Secret, and keelson never deletes such a
   * copy.
   */
  owned<K extends Kind>(
    kind: K & NoInfer<Ownable<K, Owned, In>>,
    options?: CallOptions,
  ): Promise<Seen<K, Slim>[]>;
  /**
   * Tells whether the server has a kind that is declared `optional`. The run comes back when the answer changes.
   *
   * keelson asks discovery about an absent kind every five seconds or so, which needs no permission. While the kind is
   * absent, `get`, `list`, `owned` and `delete` find nothing, and other writes throw `KindNotServedError`. If discovery
   * fails, or the kind is served but cannot be listed, this call and the reads throw. Runs that do not use the kind are
   * unaffected.
   * @shown serves(kind: Kind, options?: CallOptions): Promise<boolean>
   */
  serves(
    kind: For | Owned | Read | Edited | OnDemand | Undeclared<"Declare this kind with optional: true.">,
    options?: CallOptions,
  ): Promise<boolean>;

  /**
   * Makes a child have these fields, by server-side apply, and removes those that it set before and now leaves out. It
   * sends nothing if the child is like this already. It throws if the name is taken by an object that this one does not
   * control.
   *
   * A body with a `uid` or `resourceVersion` is refused. A Secret's `stringData` is applied as `data`, so a key that
   * you leave out is removed. Fields that `update` and `patch` add after the first apply are left alone, so a run can
   * both apply and patch a child.
   *
   * The first apply of an existing object also removes the fields that its creator wrote and the body lacks. The
   * creator is this controller's own `create`, `update` and `patch`. On adoption, it is also the field manager that
   * wrote most of the values which the body and the object both have. Nothing is removed if the body sets none of the
   * creator's fields outside `metadata`, or if it lacks a required field.
   *
   * Some fields always stay in that first apply: other writers' fields, `spec.replicas`, finalizers, owner references,
   * the status, values that the cluster assigns such as `clusterIP`, `nodePort` and `volumeName`, and whatever the
   * server refuses to remove. The keys of a Secret or ConfigMap stay too, so to remove one, apply it once and then
   * leave it out. So do the annotation `helm.sh/resource-policy`, and an object's or Pod template's labels and
   * annotations under `kubernetes.io` and `k8s.io`, except for `app.kubernetes.io/` and kubectl's
   * `last-applied-configuration`.
   *
   * If a child's only owner reference names an earlier object of the same name, `apply` and `create` delete the child
   * and create it again without waiting for the garbage collector. They never do that to a child that has other owners,
   * or has marks in place of a reference.
   *
   * After a restart, keelson compares the body with the child and its `managedFields`, and sends nothing if they agree.
   * It applies once if the child is outside its entry's selectors, or if the server stores a value in a form that
   * keelson does not expect. Examples are a webhook's rewrite, a custom kind's defaults inside a list that is replaced
   * whole, an empty keyed list of a custom kind, and an ignored `status`. Another party's change to a child also costs
   * one apply, unless it touches only the status or unrelated metadata of a child that is cached whole.
   *
   * If the server finds the body invalid, keelson looks for others' fields that are in the way, with at most 150 dry
   * runs. It removes nothing for a refusal that names no field, to make room in a full Secret or ConfigMap, or of
   * others' from the object being reconciled. A list item whose key somebody changed, such as a renamed container,
   * counts as theirs if it is valid beside yours. So does a field that somebody rewrote, if you drop it before keelson
   * has put it back. Dropping your last key from a Secret also removes keys that another party applied as `stringData`.
   *
   * In a namespace that is being deleted, `apply` and `create` throw `ForbiddenError`. A run that ends with that error
   * is retried with backoff and logs no error.
   */
  apply<K extends Kind, Name extends string = string>(
    kind: K & NoInfer<Ownable<K, For | Owned, In>>,
    object: Written<K, AppliedOf<K>, Name>,
    options?: CallOptions & {
      /**
       * Takes over an object of that name that has no controller. It also takes over the child of an earlier owner that
       * has gone, with its data, unless the garbage collector was faster. An owner of another name counts as gone only
       * if the child has keelson's marks, and the owner is of this controller's kind and can be read. To skip a taken
       * name instead, check whether `get` finds an object that `owned` lacks. Default: false.
       */
      readonly adopt?: boolean | undefined;
      /**
       * Paths of fields that another party manages. Their values in `object` are used only to create the child, and are
       * never changed or removed afterwards. A path looks like `spec.replicas`,
       * `metadata.annotations["example.com/key"]` or `spec.template.spec.containers[name=app].resources`. A field in a
       * list's item goes if the body drops that item, and an item that is added later starts without the field. A
       * `UsageError` is thrown for a path that uses a list position, names an item's key or one of keelson's marks, or
       * leads into a value that the server replaces whole, such as a selector. In `metadata`, a path can name only a
       * label or an annotation. A misspelt path is refused if the kind has a schema. Default: none.
       */
      readonly handOver?: readonly string[] | undefined;
      /**
       * The child outlives its owner, and a new owner of that name takes it up. `prune` spares it. A successful run
       * that leaves this option out ends the retention, unless another call in that run or another controller retained
       * the child. An owner of another name needs `adopt`, which works only once the old owner has gone. Default:
       * false.
       */
      readonly retain?: boolean | undefined;
      /**
       * Deletes the child and creates it anew when an immutable field has changed. If the old one does not go at once,
       * the call throws, and the object runs again when it has. The child is deleted only after a dry run has accepted
       * the new body. That dry run counts against quotas beside the old child, and cannot take a Service's fixed
       * address or node port. A refusal that names no field, such as a policy's, replaces nothing. Claims, volumes,
       * namespaces and CRDs are never replaced, and a StatefulSet whose policy deletes its claims is replaced only with
       * `Orphan`. Each replacement is logged and published as the Event `ReplacingChild`. Default: false.
       */
      readonly replace?: boolean | Propagation | undefined;
    },
  ): Promise<Seen<K, Slim>>;
  /**
   * Gives a child, and calls `make` for its body only if the server has none. It never changes the body of one that
   * exists, and `prune` spares it. This is also how `cleanup` makes a last child.
   *
   * It throws if the name belongs to an object that is not this owner's child, unless you pass `adopt`.
   *
   * A last child is deleted with its owner unless it is retained. In a foreground deletion, keelson waits for the other
   * children to go before it creates one. A last child in another namespace must be retained, and your code must delete
   * it. Put the owner's UID in the name of a retained last child, or a later owner of the same name will take over the
   * finished one.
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
  /**
   * Replaces an object, and sends nothing if it is like this already. Its `resourceVersion` must still match.
   *
   * A body that was not made from a read has no owner reference, so the object stops being a child, and keelson warns
   * once. `update` and `patch` throw `NotFoundError` for an absent object. If the run had found that object earlier, it
   * is retried without an error in the log.
   */
  update<K extends Kind, Name extends string = string>(
    kind: K & NoInfer<Ownable<K, For | Owned, In>>,
    object: Written<K, InputOf<K>, Name>,
    options?: CallOptions,
  ): Promise<Seen<K, Slim>>;
  /**
   * Patches an object. A merge patch that would change nothing is not sent.
   *
   * Other types of patch are always sent. So is a merge patch in `cleanup`, and one that the cache cannot judge because
   * of a `transform`, `metadataOnly` or the entry's selectors.
   *
   * If a run patches another party's object that it has also read, the reply could hide somebody else's change, so one
   * more run follows. `modify` avoids that run. For subresources other than the status, use `ctx.client`.
   */
  patch<K extends Kind>(
    kind: K & NoInfer<Editable<K, For | Owned | Edited, In>>,
    name: string | Ref,
    patch: NoInfer<Patch<K>>,
    options?: CallOptions & Part,
  ): Promise<Seen<K, Slim>>;
  /**
   * Lets `change` edit a copy of an object in place, and sends the difference, if there is any. What others write
   * meanwhile is never lost, even in the same list: `change` is then called again with their version, up to ten times.
   *
   * One call changes either the status or the rest of the object, and a change to the other part is a `UsageError`. Do
   * not set one field with both `modify` and `setStatus`. If you leave out a field that the server fills in, the write
   * is sent once more after a restart, or when your item moves in its list.
   *
   * It throws `NotFoundError` for an absent object, and outside `cleanup` also for one outside the entry's selectors.
   * In `cleanup`, or if the entry has a `transform`, each call reads the whole object from the server.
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
 * What `reconcile` and `cleanup` work through. Reads come from the cache, are no older than this process's writes, and
 * bring the run back when their answer changes. A name alone is in the namespace of the object being reconciled.
 * `ctx.signal` ends every call without being passed. Later releases may add members.
 *
 * The type parameters are the kinds that the controller declares, each as a union: `For` is its `for`, `Owned` its
 * `owns`, `Read` its `reads` and `watches`, and `Edited` its `edits`. `Slim` are those that are `metadataOnly`, and
 * `OnDemand` those that are `onDemand`. The last three are those of `fleet` or `home`. A helper names only what it
 * uses, as in `Context<typeof WebApp, typeof Deployment>`.
 *
 * If a write fails and nothing awaits it, the run fails. Because members may be added, do not implement this type
 * yourself.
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
   * Gives the clusters of the fleet that are in this object's namespace or in none, sorted by namespace and name. A
   * cluster-scoped object finds them all. The run comes back when one joins, leaves or is relabelled.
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
   * external exists, the call throws, and the object runs again a little later.
   */
  external(
    external: External,
    options?: ExternalRequest & {
      /** Leave it out, or give `true`, to have the external made. Default: true. */
      readonly create?: true | undefined;
    },
  ): Promise<string>;
  /**
   * With `create: false`, nothing is made or adopted, and an object that has no such external gets `undefined`. Use it
   * in `cleanup`, which cannot make one.
   */
  external(
    external: External,
    options: ExternalRequest & {
      /** Whether to make the external if the object has none. */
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
  /**
   * Deletes the children and externals that earlier runs asked for, and this one neither asked for nor kept.
   *
   * It spares retained children, and those that `ensure`, `create` or another controller made. It throws if a write of
   * this run has failed or is pending. It does not wait for an external's slow deletion, and retries a refused delete.
   *
   * A copy of a child with all its marks passes for the child if the original has a generated name, or has not yet
   * gained `keelson.dev/child` at an apply.
   */
  prune(options?: CallOptions): Promise<void>;

  /**
   * Gives memory for this object that lasts between runs, and goes with the object or its Lease. `create` is called on
   * first use and identifies the value, so pass the same function each time. A value with `Symbol.dispose` or
   * `Symbol.asyncDispose`, or a promise of one, is disposed of when it goes. A promise that rejects is forgotten.
   *
   * A stop waits for that disposal. Remember only what belongs to this object, and not a connection that objects share.
   */
  remember<T>(create: () => T): T;
  /** Gives the date by the manager's clock. Unlike `new Date()`, a test can move it. */
  now(): Date;
  /** Whether this is a run of `keelson plan`, whose writes are dry runs. Skip whatever would change something else. */
  readonly isPlan: boolean;

  /**
   * Replaces these fields of the status. `undefined` removes one, and `null` is a value. The status is written when the
   * run ends, even if that throws.
   *
   * If the object is edited during the run, the status is written on top of the edit. The run's changes are dropped and
   * the run is repeated if the edit changed a field or condition that the run set, if the object was replaced, or if it
   * changed before each of eight attempts. If the server refuses one field's value, the other fields are stored and the
   * run fails.
   *
   * On a kind from `defineResource`, keelson sets `observedGeneration` when a run succeeds or throws a `TerminalError`,
   * unless the run sets that field itself. Where controllers share a kind, a run that sets no status leaves the field
   * alone if only other controllers have reported in the status. If none has, the last of the manager's controllers to
   * finish sets it.
   *
   * On another project's custom kind, only a run that calls `setStatus` sets `observedGeneration`, and only if the
   * status already has the field or is being written anyway. It is never set on a built-in kind.
   */
  setStatus(fields: StatusChange<StatusOf<For>>): void;
  /**
   * Sets one condition, whose timestamp moves only when its status changes. `reason` is one CamelCase word, and the
   * message is shortened to 32 KiB.
   */
  setCondition(type: string, status: boolean | "Unknown", reason: string, message?: string): void;
  /**
   * Stores the fields and conditions set so far, and lets the run go on. Call it once something has been made outside
   * the cluster, so that a crash or a timeout later in the run cannot lose its id.
   *
   * The write gives the object a new version, so read the object again before you pass it to `update`. The call throws
   * a `ConflictError` if the status cannot be written on top of somebody's edit. Let that error end the run.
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
