import type { Client, Patch } from "../../client/client.js";
import type { Relation } from "../../core/cause.js";
import type { ConflictError, NotFoundError, TerminalError } from "../../core/errors.js";
import type { Kind } from "../../core/kind.js";
import type { Selector } from "../../core/labels.js";
import type { KubeObject, ObjectMeta, Ref, StoredMeta, StringMap } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import { idOf } from "../../core/refs.js";
import type { WriteVerb } from "../../core/writes.js";
import type { FieldSet } from "../children/field-set.js";

/** What a run may know about one of its controller's entries: a kind in `for`, `owns`, `reads`, `edits` or `watches`. */
export interface KindFacts {
  readonly kind: Kind;
  readonly relation: Relation;
  /** Whether the entry is in `edits`. Its relation is then `reads`. */
  readonly isEdited: boolean;
  readonly isNamespaced: boolean;
  /** Whether the entry watches chosen namespaces, and so may have no right to list across the cluster. */
  readonly isRestricted: boolean;
  /** Whether cached objects may lack fields that the server has, because of `metadataOnly` or a `transform`. */
  readonly isPartial: boolean;
  /** Whether there is a `transform`, so that even the fields which a cached object has may be incomplete. */
  readonly isTransformed: boolean;
  /** Whether the entry has selectors, so that a miss in the cache does not prove that an object is absent. */
  readonly hasSelectors: boolean;
  /** Whether an object is within those selectors, or `undefined` where only the server can tell. */
  selects(object: KubeObject): boolean | undefined;
}

/** One object, present or not, and the entry through which the run reaches it. */
export interface Target<Entry extends KindFacts = KindFacts> {
  readonly entry: Entry;
  readonly ref: Ref;
  /** Unique among all kinds, as in `Deployment.apps default/web`. */
  readonly id: string;
}

export function targetIn<Entry extends KindFacts>(entry: Entry, { namespace, name }: Ref): Target<Entry> {
  const { apiVersion, kind } = entry.kind;
  const ref = namespace ? { namespace, name } : { name };
  return { entry, ref, id: idOf({ apiVersion, kind, namespace, name }) };
}

/** What a run wants a kind for. It decides which entries may answer. */
export type Use = "read" | "list" | "patch" | "write" | "own";

export interface ListQuery extends CallOptions {
  /** `undefined` stands for every namespace that is watched. */
  readonly namespace: string | undefined;
  readonly labels: Selector;
  readonly index: { readonly name: string; readonly value: string } | undefined;
}

/** Whose children to find, and where. */
export interface Family {
  readonly owner: KubeObject;
  /** Whether the owner says that it has children outside its own namespace. */
  readonly hasRemoteChildren: boolean;
  /** The namespaces in which the owner has made remote children, or `undefined` if they may be in any. */
  readonly childNamespaces: readonly string[] | undefined;
}

/** An object as a run writes it. */
export interface Body {
  readonly metadata: ObjectMeta;
}

/** A write that leaves an object behind. */
export type Save<Entry extends KindFacts = KindFacts> = CallOptions & { readonly target: Target<Entry> } & (
    | { readonly verb: "create" | "update"; readonly body: Body }
    | { readonly verb: "apply"; readonly body: Body; readonly fieldManager: string }
    | {
        readonly verb: "patch";
        readonly patch: Patch;
        readonly subresource?: "status" | undefined;
        readonly fieldValidation?: "Strict" | "Warn" | "Ignore";
      }
  );

/** What becomes of a deleted object's own children. */
export type PropagationPolicy = "Background" | "Foreground" | "Orphan";

export interface Delete<Entry extends KindFacts = KindFacts> extends CallOptions {
  readonly verb: "delete";
  readonly target: Target<Entry>;
  readonly preconditions: Partial<Record<"uid" | "resourceVersion", string | undefined>>;
  readonly propagationPolicy?: PropagationPolicy | undefined;
}

/** A write, as data. What it says is all that the view needs to decide whether its echo may be dropped. */
export type Operation<Entry extends KindFacts = KindFacts> = Save<Entry> | Delete<Entry>;

/** The server's answer to a `Save`. */
export interface Reply {
  /** The object in the frozen form that the entry's cache would give it. */
  readonly object: KubeObject;
  /** The object as the server gave it, with its `managedFields`, however little of it the cache holds. */
  readonly whole: KubeObject;
}

/** What one of this controller's field managers held of a child, in the version that a list found. */
export interface ListedClaim {
  readonly resourceVersion: string;
  readonly manager: string;
  readonly fields: FieldSet;
}

/**
 * One cluster as one run sees it. This port is all that `reconcile/` and `children/` know of caches and clients.
 *
 * There are two sorts of read. `get`, `list` and `owned` are made for the user's code: they wake the key when
 * their answer changes, go into the run's record, and count as sights in the echo protocol. `lookUp` and
 * `children` are made for keelson's own decisions, and do none of that. A read from the cache, of either sort, is
 * never older than this process's earlier writes.
 */
export interface ClusterView {
  /** The object being reconciled. */
  readonly subject: Target;
  /** The entries in `owns`. An optional one is among them only while its kind is served and has been listed. */
  readonly ownedKinds: readonly KindFacts[];

  /** The same, for a decision that cannot be taken back. It throws while an optional kind may have unseen children. */
  allOwnedKinds(): Promise<readonly KindFacts[]>;
  /** Whether a kind is optional and not served. The key is woken when that changes. */
  lacks(kind: Kind): Promise<boolean>;
  /** Whether this run has been told so, or that nobody knew, even if the kind is served by now. */
  hasLacked(kind: Kind): boolean;
  /** Whether the server has a declared kind. */
  serves(kind: Kind): Promise<boolean>;
  /** Whether the controller declares a kind for a use. Unlike `describe`, it counts an optional one that is not served. */
  allows(kind: Kind, use: Use): boolean;
  /** The entries that may answer for a kind, the best first. It throws if the controller declares none. */
  describe(kind: Kind, use: Use): readonly KindFacts[];
  /** Chooses the entry that covers an object. A name alone is in the namespace of the subject. */
  locate(kind: Kind, name: string | Ref, use: Use): Promise<Target>;
  /** Whether the server has a status subresource for a kind. Default: the subject's. */
  servesStatus(kind?: Kind): Promise<boolean>;
  /** Whether the server has the subject's kind under another `apiVersion`. */
  servesSubjectAs(apiVersion: string): Promise<boolean>;
  /** Warns that the installed CRD of the subject's kind lacks fields, such as `status.url`. Only the first call logs. */
  reportOutdatedCrd(fields: readonly string[]): void;

  /** Reads the subject for the user's code. */
  getSubject(): Promise<KubeObject | undefined>;
  /** The error for an object that breaks the schema of its kind, or is nested too deeply. */
  validate(target: Target, object: KubeObject): Promise<TerminalError | undefined>;
  get(target: Target, options: CallOptions): Promise<KubeObject | undefined>;
  list(kind: Kind, query: ListQuery): Promise<KubeObject[]>;
  owned(kind: Kind, family: Family, options: CallOptions): Promise<KubeObject[]>;

  /** `server` gives the form that the cache would. `whole` and `metadata` give the server's own, or a part of it. */
  lookUp(
    target: Target,
    from: "cache" | "server" | "whole" | "metadata",
    options?: CallOptions,
  ): Promise<KubeObject | undefined>;
  /** What this controller's apply holds of a child, if a list that many runs share has that. It may be of any version. */
  listedClaim(target: Target, child: KubeObject, options: CallOptions): Promise<ListedClaim | undefined>;
  /** A copy of a whole object, in the form that the cache would give it. */
  asCached(target: Target, whole: KubeObject): KubeObject;
  /**
   * The children that pass a test. Writes to children that fail it are not waited for. They come from the cache,
   * except in the namespaces that sharding gives to other replicas. Those in a namespace whose watch lags are left
   * out, and the key runs again when it has caught up.
   */
  children(entry: KindFacts, family: Family, test: (metadata: StoredMeta) => boolean): Promise<KubeObject[]>;
  /** The children that the cache holds at this moment, which may not include this process's writes. */
  cachedChildren(entry: KindFacts, owner: KubeObject): KubeObject[];
  /** Whether the cache holds a child outside its owner's namespace at this moment. */
  hasCachedRemoteChild(entry: KindFacts, owner: KubeObject): boolean;
  /** Asks the server for the metadata of an owner's remote children, whichever replica holds their namespaces. */
  remoteChildren(entry: KindFacts, family: Family): Promise<KubeObject[]>;
  /** Whether the user's code has listed all namespaces, and the answer lacked this one, which is not watched here or not yet. */
  hasListedWithout(namespace: string | undefined): boolean;
  /** Wakes the key when an object changes, as a `get` of it would. */
  dependOn(target: Target): void;

  /** Sends a write. `like` is an earlier copy of the object, whose equal parts the reply can share. */
  write(operation: Save, like?: KubeObject): Promise<Reply>;
  /** Resolves to whether there was an object to delete. */
  write(operation: Delete): Promise<boolean>;
  /** Asks the server what a write would leave behind, and throws as the write would. It is neither a write nor a sight. */
  dryRun(operation: Save): Promise<KubeObject>;
  /** Records a write that would have changed nothing. `given` is what the user's code gets in place of a reply. */
  skip(
    verb: WriteVerb,
    target: Target,
    details?: { given?: KubeObject; subresource?: string | undefined },
  ): void;
  /** Whether the user's code has been given this very version, and so may have acted on it. */
  hasShown(target: Target, object: KubeObject): boolean;
  /** The error for a cached copy that the server has shown to be outdated. The next read asks the server. */
  outdated(target: Target, message: string): ConflictError;
  /** The error for a write to an object that is not there. It is a quiet one if the run had found the object. */
  absent(target: Target): NotFoundError;
  /** Ends a run that succeeded. The key stops depending on whatever this run did not ask about. */
  succeeded(): void;
}

/** Makes the views of one controller's runs. */
export interface Views<Run> {
  open(run: Run): ClusterView;
  /** Drops the dependencies of a key. */
  forget(key: string): void;
  /** The other clusters, as a run sees them. */
  fleet(run: Run): FleetView;
}

/** What a run may know about a cluster of the fleet without connecting to it. */
export interface MemberFacts {
  readonly id: string;
  readonly name: string;
  readonly namespace: string | undefined;
  readonly labels: StringMap;
}

/** The fleet as one run sees it. Each question wakes the key when its answer changes, and throws until it can be answered. */
export interface FleetView {
  /** What becomes of a deleted owner whose children are in a cluster that has left. */
  readonly whenLeft: "orphan" | "wait";
  /** The members of one namespace, or of all, and those that are in none. */
  list(namespace: string | undefined, labels: Selector): Promise<Visit[]>;
  get(id: string): Promise<Visit | undefined>;
  /** The members of one name, in any namespace. */
  named(name: string): Promise<Visit[]>;
  /** Whether an id is a member's at this moment. This alone is not tracked. */
  has(id: string): boolean;
  home(): Visit;
}

/** One run's use of another cluster than its object's. It connects when it is first needed. */
export interface Visit extends MemberFacts {
  /** What the marks in that cluster call the home cluster. */
  readonly homeName: string;
  /** Whether the cluster is not known to be out of reach. The key is woken when that changes. */
  readonly isReachable: boolean;
  /** Whether the cluster has joined, or been relabelled, since the run had its first answer about the fleet. */
  readonly isNewer: () => boolean;
  /** This and `view` throw if there is no way to connect. */
  readonly client: Client;
  readonly view: ClusterView;
  /**
   * Does some work on the view, once a kind can be read there, or else once each owned kind can be or is known not to. A cluster that
   * is slow does not keep the run's worker, and one that is unreachable ends the call at once.
   */
  call<T>(kind: Kind | "owned", work: () => Promise<T>): Promise<T>;
  /** Throws if the view leaves out an owned kind that may have children. It is called before a cluster is taken for empty. */
  assertSeesAllOwned(): Promise<void>;
}
