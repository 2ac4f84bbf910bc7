/*
 * An owner's children in member clusters. No garbage collector knows of them, and looking for them in every cluster would
 * let any dead one hold every owner. So the owner records each cluster before it makes a child there, and takes it out
 * of the record again once the server there has shown that none is left.
 *
 * A cluster that is unreachable is never taken for empty. A prune passes over it, and a deleted owner waits for it.
 *
 * A cluster that leaves the fleet keeps its children, since leaving may be a mistake and deleting would not be undone. It
 * also stays in the record, so that all goes on if it comes back. Only an owner's deletion has to decide, by `whenLeft`.
 *
 * A cluster comes back during a run.
 *   1. Its Secret is deleted, and a run gets a list of clusters that lacks it.
 *   2. The Secret is made again, and the run prunes.
 *   So a prune passes over a cluster that has joined, or been relabelled, since the run first asked.
 *
 * Two members are one cluster, as while a Secret is being renamed.
 *   1. A run applies a child through the one, and no longer chooses the other.
 *   2. The prune through the other finds that child, which nothing has asked for under that name.
 *   So a child is spared if another member has an object with its UID, and either the run wants that one, or the child's
 *   mark says that it was made through that member.
 *
 * The member that now wants such a child has an outage, as when its token expires.
 *   1. The run passes over it, so nothing wants the child.
 *   2. The prune through the old member, which the mark still names, deletes the child.
 *   So the prune that first spares the child also moves its mark to the member that wants it.
 */
import { UsageError } from "../../core/errors.js";
import { hasFinalizer, type StoredMeta } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import { ownsAny } from "../define/away.js";
import { removeFinalizer } from "../reconcile/finalizers.js";
import type { Session } from "../reconcile/session.js";
import { type FleetView, type Target, targetIn, type Visit } from "../view/view.js";
import { ClusterRecord, rememberClusters } from "./cluster-record.js";
import { fleetClaim, fleetClusterAnnotation, isRetained, selectorFor } from "./marks.js";
import { prune } from "./prune.js";
import { deleteRemoteChildren, findRemoteChildren } from "./remote-children.js";

/** How many clusters that have left one run tells of. */
const mostNotes = 20;
/** How often a deleted owner checks on children that are going. A cached child wakes the owner when it has gone. */
const goingPollMs = 5000;

/** One run's dealings with other clusters than its object's. */
export class FleetChildren {
  readonly #home: Session;
  readonly #open: () => FleetView;
  readonly #sessions = new Map<string, Session>();
  /** The clusters whose children the run cannot have chosen, as it found them out of reach or a call there failed. */
  readonly #spared = new Set<string>();
  /** The cluster of each write that the user's code has started and that has yet to end. */
  readonly #writing = new Set<{ readonly id: string }>();
  #notes = 0;
  #fleet: FleetView | undefined;
  #madeRecord: ClusterRecord | undefined;

  constructor(home: Session, open: () => FleetView) {
    this.#home = home;
    this.#open = open;
  }

  get fleet(): FleetView {
    return (this.#fleet ??= this.#open());
  }

  /** Puts back the members that the record has lost. It is called before `reconcile`. */
  async mend(): Promise<void> {
    if (!this.#ownsAny || this.#home.owner.metadata.deletionTimestamp) return;
    const recorded = new Set(this.#record.ids);
    const lost = [...rememberClusters(this.#home)].filter((id) => !recorded.has(id));
    // A person may take a cluster that has left out of the record.
    for (const id of lost) if (!this.fleet.has(id)) this.#home.state.clusters?.delete(id);
    await this.#hold(lost.filter((id) => this.fleet.has(id)));
  }

  /** It throws if there is no way to connect. */
  sessionIn(visit: Visit): Session {
    const home = this.#home;
    const { id, homeName, view } = visit;
    const known = this.#sessions.get(id);
    const session =
      known?.view === view
        ? known
        : home.into(view, home.state.in(id), {
            homeName,
            clusterOf: (child) => this.#markedOn(child) ?? id,
            isAnothers: (target, child) => this.#isAnothers(id, target, child),
            call: visit.call.bind(visit),
            hold: () => this.#hold([id]),
          });
    // The cluster has moved to another server during the run, so neither session knows all that the run wants there.
    if (known && known !== session) this.spare(visit);
    this.#sessions.set(id, session);
    session.isCleanup = home.isCleanup;
    return session;
  }

  spare({ id }: Visit): void {
    this.#spared.add(id);
  }

  /** Books a write of the user's. It counts from now, though it may have to wait for its cluster before it begins. */
  write<T>({ id }: Visit, work: () => Promise<T>): Promise<T> {
    const entry = { id };
    this.#writing.add(entry);
    return this.#home.writes.add(() => work().finally(() => this.#writing.delete(entry)));
  }

  /** The `prune` of one cluster's view. */
  async pruneIn(visit: Visit, options: CallOptions): Promise<void> {
    if (this.#spared.has(visit.id))
      throw new Error(
        `prune: a call of this run failed in the cluster ${visit.id}, so nothing is pruned there.`,
      );
    if ([...this.#writing].some(({ id }) => id === visit.id))
      throw new UsageError(
        `prune: a write of this run is pending in the cluster ${visit.id}. Await it first.`,
      );
    const session = this.sessionIn(visit);
    await visit.call("owned", () => session.writes.add(() => prune(session, [], options)));
  }

  /** The part of `ctx.prune` that covers the recorded clusters, all at once so that a slow one delays no other. */
  prunings(refuseUnsafe: () => void): (() => Promise<void>)[] {
    if (!this.#ownsAny) return [];
    const { run, state } = this.#home;
    const pruneOne = async (id: string): Promise<boolean> => {
      const visit = await this.fleet.get(id);
      if (visit) state.leftClusters?.delete(id);
      else this.#noteLeft(id, "stay there, and are looked after again if it comes back");
      if (visit?.isNewer()) run.wake({ type: "fleet" });
      if (!visit?.isReachable || visit.isNewer() || this.#spared.has(id)) return false;
      refuseUnsafe();
      await this.pruneIn(visit, {});
      return this.#isEmpty(visit);
    };
    return [() => this.#inEach(this.#record.ids, pruneOne)];
  }

  /** Deletes a deleted owner's children in every cluster. Resolves to whether it has been released. */
  async deleteAll(): Promise<boolean> {
    const { run, owner, state } = this.#home;
    const { mark } = this.#record;
    const deleteIn = async (id: string): Promise<boolean> => {
      if (!this.#ownsAny) {
        throw new UsageError(
          `The controller no longer has fleet.owns, so it cannot delete this object's children in the cluster ${id}. ` +
            `Declare them again, or delete them yourself and remove the finalizer ${mark}.`,
        );
      }
      const visit = await this.fleet.get(id);
      if (visit) {
        return visit.call("owned", async () => {
          const kinds = visit.view.ownedKinds.length;
          const areGone = await deleteRemoteChildren(this.sessionIn(visit));
          await visit.assertSeesAllOwned();
          // A kind that became readable in between has not been looked at.
          return areGone && visit.view.ownedKinds.length === kinds;
        });
      }
      if (this.fleet.whenLeft === "wait") throw run.waitFor(`the cluster ${id} to come back to the fleet`);
      state.leftClusters?.delete(id);
      this.#noteLeft(id, "are left behind");
      return true;
    };
    if (!hasFinalizer(owner, "orphan")) {
      await this.#inEach(this.#record.ids, deleteIn);
      if (this.#record.ids.length > 0) {
        run.requeueAfter(goingPollMs);
        return false;
      }
    }
    await removeFinalizer(this.#home, mark);
    return true;
  }

  get #record(): ClusterRecord {
    return (this.#madeRecord ??= new ClusterRecord(this.#home));
  }

  get #ownsAny(): boolean {
    return ownsAny(this.#home.definition.away);
  }

  /** When the record is full, clusters that have left make room. */
  #hold(ids: readonly string[]): Promise<void> {
    return this.#record.add(ids, (id) => {
      if (this.fleet.has(id) || this.fleet.whenLeft === "wait") return false;
      this.#home.state.leftClusters?.delete(id);
      this.#noteLeft(id, "are left behind, as the record of clusters is full");
      return true;
    });
  }

  /** The member that a child's mark names, if that is still one, and one that the owner has children in. */
  #markedOn(child: StoredMeta | undefined): string | undefined {
    const marked = child?.annotations?.[fleetClusterAnnotation];
    return marked && this.fleet.has(marked) && this.#home.state.clusters?.has(marked) ? marked : undefined;
  }

  /** Whether a child that one member shows is another member's to keep. If that cannot be found out, it counts as such. */
  async #isAnothers(here: string, target: Target, child: StoredMeta): Promise<boolean> {
    const wanting = [...this.#sessions].flatMap(([id, { kept }]) => (kept.has(target.id) ? [id] : []));
    const marked = this.#markedOn(child) ?? here;
    for (const id of new Set([marked, ...wanting])) {
      const holds = id !== here && (await this.#holds(id, target, child));
      if (holds && marked === here) await this.#moveMark(target, child, { from: here, to: id });
      if (holds !== false) return true;
    }
    return false;
  }

  async #moveMark(
    target: Target,
    { uid }: StoredMeta,
    { from, to }: { from: string; to: string },
  ): Promise<void> {
    // A mark counts only while its member is in the record, which a `keep` alone does not see to.
    if (!this.#sessions.get(to)?.hasMadeRemoteChild) return;
    const metadata = { uid, annotations: { [fleetClusterAnnotation]: to } };
    await this.#sessions.get(from)?.save({ verb: "patch", target, patch: { merge: { metadata } } });
  }

  /** Whether a member has this very object, or `undefined` if it cannot say. */
  async #holds(
    id: string,
    { entry: { kind }, ref }: Target,
    { uid }: StoredMeta,
  ): Promise<boolean | undefined> {
    const visit = await this.fleet.get(id);
    const look = async ({ view }: Visit) => {
      const target = await view.locate(kind, ref, "own");
      // This member's cache does not wait for what was written through another, so a miss proves nothing.
      const found = (await view.lookUp(target, "cache")) ?? (await view.lookUp(target, "metadata"));
      return found?.metadata.uid === uid;
    };
    return visit?.call(kind, () => look(visit)).catch(() => undefined);
  }

  /** Works in some clusters side by side, and takes those for which the work gives true out of the record. */
  async #inEach(ids: readonly string[], work: (id: string) => Promise<boolean>): Promise<void> {
    const outcomes = await Promise.allSettled(ids.map(work));
    await this.#record.remove(
      ids.filter((_, at) => outcomes[at]?.status === "fulfilled" && outcomes[at].value),
    );
    const errors = outcomes.flatMap((outcome): unknown[] =>
      outcome.status === "rejected" ? [outcome.reason] : [],
    );
    // A real failure says more than a wait.
    const isWait = (error: unknown) => error instanceof Error && this.#home.run.isWait(error);
    if (errors.length > 0) throw errors.find((error) => !isWait(error)) ?? errors[0];
  }

  /** The server is asked last, and only if the run wants nothing there and the cache has nothing. */
  #isEmpty(visit: Visit): Promise<boolean> {
    const session = this.sessionIn(visit);
    const { view, hasMadeRemoteChild } = session;
    /** A child does not count if the member that its mark names has it too, and so will see to it. */
    const counts = async (target: Target, child: StoredMeta) => {
      const marked = this.#markedOn(child) ?? visit.id;
      return marked === visit.id || (await this.#holds(marked, target, child)) !== true;
    };
    return visit.call("owned", async () => {
      const seesAll = () =>
        visit.assertSeesAllOwned().then(
          () => true,
          () => false,
        );
      if (hasMadeRemoteChild || !(await seesAll())) return false;
      for (const entry of view.ownedKinds) {
        for (const { metadata } of await view.children(entry, session, (child) => !isRetained(child)))
          if (await counts(targetIn(entry, metadata), metadata)) return false;
      }
      for (const { target, metadata } of await findRemoteChildren(session))
        if (await counts(target, metadata)) return false;
      return true;
    });
  }

  /** Says once what is in a cluster that has left, as far as that can be known without it. */
  #noteLeft(id: string, fate: string): void {
    const { state, run, definition, owner } = this.#home;
    // Whoever can edit the owner can put any number of names into its record.
    if (state.leftClusters?.has(id) || ++this.#notes > mostNotes) return;
    (state.leftClusters ??= new Set()).add(id);
    const applied = [...state.in(id).applied.keys()];
    const kinds = definition.away.filter(({ relation }) => relation === "owns").map(({ kind }) => kind.kind);
    const note =
      `The cluster ${id} has left the fleet. This object's children ${fate}. They have the label ` +
      `${selectorFor(fleetClaim(owner.metadata.uid))}: ${(applied.length > 0 ? applied : kinds).join(", ")}`;
    run.log.warn(note);
    run.event("Warning", "ClusterLeft", note);
  }
}
