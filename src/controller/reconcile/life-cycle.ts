/*
 * The life cycle of a reconciled object. Its stage follows from the object alone, so a run after a restart or on
 * another replica goes on where the last one stopped. One run takes the object through as many stages as it can.
 *
 *   needs finalizer ──► live ◄─────────────┐ no longer chosen by `finalizer.when`
 *                        │                 │
 *       deleted, or no longer chosen       │
 *                        ▼                 │
 *                  needs cleanup ──────────┘
 *                        │ deleted
 *                        ▼
 *              has remote children ──► has fleet children ──► has externals ──► released
 *
 * A pause holds the object in whichever of these stages it is, except the last.
 */
import { isRecord } from "../../core/json.js";
import { hasFinalizer, type KubeObject } from "../../core/object.js";
import { childrenFinalizer, clustersMark, externalsMark } from "../children/marks.js";
import { attemptAll } from "../children/prune.js";
import { deleteRemoteChildren, fitFinalizerToChildren } from "../children/remote-children.js";
import type { Context } from "../define/context.js";
import type { Definition, Finalizer } from "../define/definition.js";
import { isChosenFor, isPaused } from "../define/filters.js";
import type { Elsewhere } from "./context.js";
import { addFinalizer, removeFinalizer } from "./finalizers.js";
import type { Session } from "./session.js";

export type Stage =
  /** The finalizer chooses the object, which must not be reconciled until it holds it. */
  | { readonly name: "needs finalizer"; readonly finalizer: Finalizer }
  /** The object is for `reconcile`. With `reconcileTerminating`, it may be one that is being deleted. */
  | { readonly name: "live" }
  /** The object has the finalizer, but is deleted or no longer chosen. */
  | { readonly name: "needs cleanup"; readonly finalizer: Finalizer }
  /** The object is deleted, and waits for the children that no owner reference covers. */
  | { readonly name: "has remote children" }
  /** The object is deleted, and waits for its children in member clusters. */
  | { readonly name: "has fleet children" }
  /** The object is deleted, and waits for its children outside the cluster. */
  | { readonly name: "has externals" }
  /** The object has the pause annotation, so nothing is done for it. */
  | { readonly name: "paused" }
  /** The object is deleted, and only other parties hold it. */
  | { readonly name: "released" };

/**
 * How often a deleted owner checks on its children in other namespaces. A cached child wakes the owner when it
 * goes, so this matters only for uncached ones.
 */
const remoteChildrenPollMs = 5000;

/** The stage that an object is in. For a live object it calls the user's `finalizer.when`, and so may throw. */
export function stageOf(definition: Definition, object: KubeObject): Stage {
  if (!isPaused(definition, object)) return activeStage(definition, object);
  const isReleased = object.metadata.deletionTimestamp && activeStage(definition, object).name === "released";
  return { name: isReleased ? "released" : "paused" };
}

function activeStage(definition: Definition, object: KubeObject): Stage {
  const { finalizer } = definition;
  if (finalizer) {
    const isChosen = !object.metadata.deletionTimestamp && isChosenFor(finalizer, object);
    const isHeld = hasFinalizer(object, finalizer.name);
    if (isChosen !== isHeld) return { name: isChosen ? "needs finalizer" : "needs cleanup", finalizer };
  }
  return stageAfterFinalizer(definition, object);
}

function stageAfterFinalizer({ name, reconcileTerminating }: Definition, object: KubeObject): Stage {
  if (!object.metadata.deletionTimestamp) return { name: "live" };
  return stageOfChildren(name, object) ?? { name: reconcileTerminating ? "live" : "released" };
}

/** The first of the stages in which a deleted object waits for children, if any is left. */
function stageOfChildren(controller: string, object: KubeObject): Stage | undefined {
  if (hasFinalizer(object, childrenFinalizer(controller))) return { name: "has remote children" };
  if (hasFinalizer(object, clustersMark(controller))) return { name: "has fleet children" };
  return hasFinalizer(object, externalsMark(controller)) ? { name: "has externals" } : undefined;
}

/** The stage after one whose finalizer has been removed. It is none if the object had gone, and so still shows it. */
function stageAfter({ definition, owner }: Session, stage: Stage["name"]): Stage | undefined {
  const next = stageOfChildren(definition.name, owner);
  return next?.name === stage ? undefined : next;
}

/** Does what a stage calls for. Resolves to the next stage, or to `undefined` if this run can do no more. */
export async function advance(
  session: Session,
  ctx: Context,
  { externals, fleet }: Elsewhere,
  stage: Stage,
): Promise<Stage | undefined> {
  switch (stage.name) {
    case "needs finalizer":
      await addFinalizer(session, stage.finalizer.name);
      return { name: "live" };
    case "live":
      await externals.mend();
      await fleet.mend();
      await callUser(session, session.definition.reconcile, ctx);
      await attemptAll([...session.lastSteps.values()]);
      await fitFinalizerToChildren(session);
      return undefined;
    case "needs cleanup":
      return cleanUp(session, ctx, stage.finalizer);
    case "has remote children":
      return releaseRemoteChildren(session);
    case "has fleet children":
      return (await fleet.deleteAll()) ? stageAfter(session, stage.name) : undefined;
    case "has externals":
      await externals.deleteAll();
      return undefined;
    case "paused":
    case "released":
      return undefined;
  }
}

async function cleanUp(session: Session, ctx: Context, finalizer: Finalizer): Promise<Stage | undefined> {
  session.isCleanup = true;
  await callUser(session, finalizer.cleanup, ctx);
  session.isCleanup = false;
  if (session.run.requeueAfterMs !== undefined) return undefined;

  await removeFinalizer(session, finalizer.name);
  const { definition, owner } = session;
  if (owner.metadata.deletionTimestamp) return stageAfterFinalizer(definition, owner);
  // The object may have been chosen again meanwhile, or replaced. Its event then brings a run that starts afresh.
  const next = stageOf(definition, owner);
  return next.name === "live" ? next : undefined;
}

async function releaseRemoteChildren(session: Session): Promise<Stage | undefined> {
  const { name } = session.definition;
  if (!hasFinalizer(session.owner, "orphan") && !(await deleteRemoteChildren(session))) {
    session.run.requeueAfter(remoteChildrenPollMs);
    return undefined;
  }
  await removeFinalizer(session, childrenFinalizer(name));
  return stageAfter(session, "has remote children");
}

async function callUser(session: Session, callback: Definition["reconcile"], ctx: Context): Promise<void> {
  const result = await callback((session.shown = session.owner), ctx);
  // In Go, a reconciler asks to run again through its result. Here that would stop polling without a trace.
  if (isRecord(result) && ("requeueAfter" in result || "requeueAfterMs" in result || "requeue" in result))
    session.warnOnce("What a run returns is ignored. To run again, call ctx.requeueAfter(ms)");
  await session.writes.finish();
}
