import { hasFinalizer, type KubeObject, type StoredMeta } from "../../core/object.js";
import { childNamespaces } from "../children/child-namespaces.js";
import { childrenFinalizer, fleetClaim } from "../children/marks.js";
import type { Definition } from "../define/definition.js";
import type { Run } from "../loop/run.js";
import type { ClusterView, Delete, Family, Reply, Save, Target, Visit } from "../view/view.js";
import type { KeyState } from "./key-state.js";
import { PendingWrites } from "./pending-writes.js";

interface SessionParts {
  readonly definition: Definition;
  /** The warnings that this controller has given already. */
  readonly warnings: Set<string>;
  readonly state: KeyState;
  readonly run: Run;
  readonly view: ClusterView;
  readonly away?: Away | undefined;
}

/** What ties the session in a member cluster to that of its owner. */
interface Away {
  readonly home: Session;
  /** What the marks call the home cluster. */
  readonly homeName: string;
  /** The member that a child counts as being in: the one that its mark names, if that is still a member, or else this one. */
  readonly clusterOf: (child: StoredMeta | undefined) => string;
  /** Whether a child that this member shows belongs to another name for the same cluster. */
  readonly isAnothers: (target: Target, child: StoredMeta) => Promise<boolean>;
  readonly call: Visit["call"];
  /** Records on the owner that the cluster holds a child of it. */
  readonly hold: () => Promise<void>;
}

/** The state of one reconcile of one object, which its finalizers, its children and its status share. A run that works in
 * other clusters has one more session for each, whose owner has its `fleetClaim` in place of a UID. */
export class Session implements Family {
  readonly definition: Definition;
  readonly state: KeyState;
  readonly run: Run;
  readonly view: ClusterView;
  readonly away: Away | undefined;
  /** The object being reconciled, as of this run's last write to it. */
  owner: KubeObject;
  /** The same as the user's code last had it. A write of keelson's own can bring `owner` changes that this lacks. */
  shown: KubeObject;
  /** Whether the user's `cleanup` is running, which may not create children. */
  isCleanup = false;
  /** Whether this run has applied or created a child that no owner reference covers. */
  hasMadeRemoteChild = false;
  /** Settles once the server itself has shown, during this run, that the owner is there and not being deleted. */
  ownerConfirmed: Promise<void> | undefined;
  /** The ids of the children that `prune` must spare. */
  readonly kept = new Set<string>();
  /** The ids of the children that a call of this run has retained. */
  readonly retained = new Set<string>();
  /** What is left to do once `reconcile` has succeeded, at most one step for each child. */
  readonly lastSteps = new Map<string, () => Promise<unknown>>();
  /** The writes that the user's code has started through `ctx`. */
  readonly writes = new PendingWrites();
  readonly #warnings: Set<string>;

  constructor({ definition, warnings, state, run, view, away }: SessionParts, owner: KubeObject) {
    this.away = away;
    this.definition = definition;
    this.#warnings = warnings;
    this.state = state;
    this.run = run;
    this.view = view;
    this.owner = this.shown = owner;
  }

  /** The session in the owner's own cluster. */
  get home(): Session {
    return this.away?.home ?? this;
  }

  /** A session for the same run in another cluster. */
  into(view: ClusterView, state: KeyState, away: Omit<Away, "home">): Session {
    const { definition, run, owner } = this;
    const parts = { definition, warnings: this.#warnings, state, run, view, away: { ...away, home: this } };
    return new Session(parts, {
      ...owner,
      metadata: { ...owner.metadata, uid: fleetClaim(owner.metadata.uid) },
    });
  }

  get childNamespaces(): string[] | undefined {
    return this.away ? undefined : childNamespaces(this.owner, childrenFinalizer(this.definition.name));
  }

  /** The finalizer is added before the first remote child is made, so it can be trusted while the cache lags. */
  get hasRemoteChildren(): boolean {
    return !!this.away || hasFinalizer(this.owner, childrenFinalizer(this.definition.name));
  }

  /** Whether a child is this session's, which it is not if it was made through another name for the cluster. */
  isHere(child: StoredMeta): boolean {
    return this.away?.clusterOf(child) === this.away?.clusterOf(undefined);
  }

  /** Books a step for a child, to be taken once `reconcile` has succeeded. */
  atEnd({ entry, id }: Target, step: () => Promise<unknown>): void {
    const { away } = this;
    this.home.lastSteps.set(
      `${id} ${away?.clusterOf(undefined) ?? ""}`,
      () => away?.call(entry.kind, step) ?? step(),
    );
  }

  /** What a message calls an object. It names the cluster, if that is not the owner's. */
  nameOf({ id }: Target): string {
    return this.away ? `${id} in the cluster ${this.away.clusterOf(undefined)}` : id;
  }

  isOwner({ id }: Target): boolean {
    return !this.away && id === this.view.subject.id;
  }

  /** Writes through the view, and keeps `owner` current so that the next write to it names the right version. */
  async save(operation: Save, like?: KubeObject): Promise<Reply> {
    const isOwner = this.isOwner(operation.target);
    const reply = await this.view.write(operation, isOwner ? this.owner : like);
    if (isOwner && reply.object.metadata.uid === this.owner.metadata.uid) this.owner = reply.object;
    return reply;
  }

  /** Deletes through the view. Resolves to whether there was an object. */
  async delete(operation: Omit<Delete, "verb">): Promise<boolean> {
    const existed = await this.view.write({ ...operation, verb: "delete" });
    this.state.applied.delete(operation.target.id);
    return existed;
  }

  /** Logs a mistake in the controller's code, which every run would otherwise repeat. */
  warnOnce(message: string): void {
    if (!this.#warnings.has(message)) this.run.log.warn(message);
    this.#warnings.add(message);
  }
}
