/*
 * A retained child outlives its owner. It has no owner reference, since a foreground deletion takes a referenced
 * child before any cleanup could detach it. Its tie is annotations, by which it still wakes its owner, and by
 * which a later owner of the same name knows it.
 *
 * A tie changes in one patch, which takes the old one off and puts the new one on:
 *
 * - An apply would leave whatever part of the old tie another field manager holds, as after `ctx.create`.
 * - With two writes, a crash in between would leave a child that is nobody's.
 *
 * The run may have an outdated owner.
 *   1. The owner is deleted, and its child is retained. A namesake may take the child up.
 *   2. A run of the old owner goes on, and ties the child to that one's UID.
 *   3. The garbage collector deletes the child, or the namesake loses it.
 *   So unless the patch only makes this owner's own child safer, the server is first asked for the owner.
 */
import { controllerOf, type KubeObject } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import type { Session } from "../reconcile/session.js";
import type { Target } from "../view/view.js";
import {
  annotatedOwner,
  controllingUid,
  isRetained,
  ownerAnnotationValue,
  retainedAnnotation,
  retainedByAnnotation,
  untied,
} from "./marks.js";
import { assertMayCreate, assertMayCreateLast, tieToOwner } from "./ties.js";

interface RetainOptions extends CallOptions {
  readonly retain?: boolean | undefined;
}

/** Gives this owner's child, or one that a namesake retained, the tie that is asked for. Resolves to the child. */
export async function fitRetention(
  session: Session,
  target: Target,
  existing: KubeObject | undefined,
  options: RetainOptions,
): Promise<KubeObject | undefined> {
  const { retain, signal } = options;
  if (retain) session.retained.add(target.id);
  if (!existing || session.isOwner(target)) return existing;
  const { metadata } = existing;
  const isMarked = metadata.annotations?.[retainedAnnotation] !== undefined;
  if ((!isMarked && !retain) || metadata.deletionTimestamp) return existing;

  const controller = controllingUid(existing);
  const isOurs = controller === session.owner.metadata.uid;
  const isNamesakes =
    isRetained(metadata) &&
    annotatedOwner(metadata) === ownerAnnotationValue(session.owner, session.away?.homeName);
  if (!isOurs && !(controller && isNamesakes)) return existing;

  const wanted = retain ?? isRetained(metadata);
  if (retain === undefined && wanted) session.atEnd(target, () => endIfUnasked(session, target));
  const isFitting = wanted ? isRetained(metadata) : !isMarked;
  // A deleted owner's run does not give a child back to the garbage collector.
  const isTooLate = !wanted && session.owner.metadata.deletionTimestamp;
  if (isOurs && (isFitting || isTooLate)) return existing;
  return retie(session, target, existing, { retain: wanted, isSafe: isOurs && wanted, signal });
}

/** A call that leaves `retain` out ends a retention only if no other call of the run, and no sibling controller, asks for it. */
async function endIfUnasked(session: Session, target: Target): Promise<void> {
  if (session.retained.has(target.id)) return;
  const child = await session.view.lookUp(target, target.entry.hasSelectors ? "server" : "cache");
  const isOwnDoing = child?.metadata.annotations?.[retainedByAnnotation] === session.definition.name;
  if (isOwnDoing && controllingUid(child) === session.owner.metadata.uid)
    await fitRetention(session, target, child, { retain: false });
}

/** Replaces whatever ties an object to a controller with this owner's tie. */
export async function retie(
  session: Session,
  target: Target,
  existing: KubeObject,
  { retain, isSafe, signal }: RetainOptions & { readonly isSafe?: boolean | undefined },
): Promise<KubeObject> {
  if (!isSafe) {
    // An earlier answer of the server may be older than the child.
    session.home.ownerConfirmed = undefined;
    await (session.isCleanup ? assertMayCreateLast(session) : assertMayCreate(session, { isAdoption: true }));
  }
  const { uid, resourceVersion, ownerReferences = [] } = existing.metadata;
  const others = ownerReferences.filter((reference) => reference !== controllerOf(existing.metadata));
  const tie = await tieToOwner(session, target, { ownerReferences: others }, { retain });
  const metadata = {
    uid,
    resourceVersion,
    ownerReferences: tie.ownerReferences ?? null,
    labels: { ...untied.labels, ...tie.labels },
    annotations: { ...untied.annotations, ...tie.annotations },
  };
  const reply = await session.save(
    { verb: "patch", target, patch: { merge: { metadata } }, signal },
    existing,
  );
  return reply.object;
}
