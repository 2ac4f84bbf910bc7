/*
 * What becomes of an object that has the name which a run wants, and is still tied to an owner that no longer exists.
 * That happens when an owner is deleted and made again, and when both are restored from a backup with new UIDs.
 *
 *   Tied by               With `adopt`   Without
 *   its only reference    Taken over     Deleted, as the garbage collector is about to do, and made anew
 *   anything else         Taken over     Refused. Nothing else would delete it, so it may have been kept on purpose.
 *
 * A child that an earlier owner of the same name retained never comes here, as retention.ts takes it up first.
 *
 * Either of the two cached objects may be the outdated one.
 *
 * The owner is outdated.
 *   1. The owner is deleted and made again, and another controller gives the new one a child.
 *   2. A run of the old owner finds that child under a UID that is not its own.
 *   So the server is asked for the owner after the child has been read. A name has one holder at a time, so if
 *   that is still this run's owner, the UID that the child named is dead.
 *
 * The child is outdated.
 *   1. The old owner is deleted with `--cascade=orphan`, which takes the reference off its child.
 *   2. A run of the new owner finds the child in the cache, with the reference still on it.
 *   So the write is conditional on the child's UID and version.
 */
import { ForbiddenError } from "../../core/errors.js";
import { controllerOf, type KubeObject } from "../../core/object.js";
import { refOf } from "../../core/refs.js";
import type { CallOptions } from "../../core/options.js";
import type { Session } from "../reconcile/session.js";
import { type Target, targetIn } from "../view/view.js";
import { controllingUid, ownerKeyOf, untied } from "./marks.js";
import { assertMayCreate } from "./ties.js";

/** Clears a dead owner's claim on a name, where that is allowed. Resolves to what has the name afterwards. */
export async function clearDeadOwner(
  session: Session,
  target: Target,
  existing: KubeObject | undefined,
  { adopt = false, signal }: CallOptions & { readonly adopt?: boolean | undefined },
): Promise<KubeObject | undefined> {
  if (!existing || existing.metadata.deletionTimestamp || session.isOwner(target)) return existing;
  const { kind, isNamespaced } = session.view.subject.entry;
  const { uid, resourceVersion, ownerReferences = [] } = existing.metadata;
  const ownerUid = controllingUid(existing);
  const ownerKey = ownerKeyOf(existing, kind, isNamespaced, session.away?.homeName);
  if (!ownerUid || !ownerKey || ownerUid === session.owner.metadata.uid) return existing;

  const isReferenced = controllerOf(existing.metadata) !== undefined;
  const others = ownerReferences.filter((reference) => reference.uid !== ownerUid);
  const isGarbage = isReferenced && others.length === 0;
  const mayClear =
    ownerKey === session.run.key
      ? adopt || isGarbage
      : adopt && !isReferenced && (await isGone(session.home, ownerKey, ownerUid));
  if (!mayClear) return existing;

  // An earlier answer of the server may be older than the child.
  session.home.ownerConfirmed = undefined;
  await assertMayCreate(session, { isAdoption: true });
  if (!adopt) {
    await session.delete({ target, preconditions: { uid, resourceVersion }, signal });
    return undefined;
  }
  // An apply would leave a tie that another field manager wrote, and an object cannot have two controllers.
  const metadata = { uid, resourceVersion, ownerReferences: others, ...untied };
  return (await session.save({ verb: "patch", target, patch: { merge: { metadata } }, signal }, existing))
    .object;
}

/** Whether the server says that an owner of another name is gone. One that may not be read counts as alive. */
async function isGone({ view }: Session, key: string, uid: string): Promise<boolean> {
  try {
    const live = await view.lookUp(targetIn(view.subject.entry, refOf(key)), "metadata");
    return live?.metadata.uid !== uid;
  } catch (error) {
    if (error instanceof ForbiddenError) return false;
    throw error;
  }
}
