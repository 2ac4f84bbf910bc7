// Remote children are those that no owner reference can cover, so the garbage collector knows nothing of them.
import { hasFinalizer, type StoredMeta } from "../../core/object.js";
import { childrenFinalizer, controllingUid, ownerUidLabel } from "../marks.js";
import { removeFinalizer } from "./finalizers.js";
import { deleteObject } from "./plain-writes.js";
import { attemptAll } from "./prune.js";
import { childrenOf } from "./reads.js";
import { type Session, targetIn } from "./session.js";

/** Resolves to whether all are gone. */
export async function deleteRemoteChildren(session: Session): Promise<boolean> {
  const children = await findRemoteChildren(session);
  const alive = children.filter(({ metadata }) => !metadata.deletionTimestamp);
  await attemptAll(
    alive.map(
      ({ target, metadata }) =>
        () =>
          deleteObject(session, target, metadata),
    ),
  );
  if (children.length === 0) return true;
  return alive.length === children.length && (await findRemoteChildren(session)).length === 0;
}

/** An owner that has lost its last one must stay deletable after the operator has been removed. */
export async function releaseIfChildless(session: Session): Promise<void> {
  const { owner, definition, kinds } = session;
  const finalizer = childrenFinalizer(definition.name);
  if (session.hasMadeRemoteChild || !hasFinalizer(owner, finalizer)) return;
  const isRemote = ({ namespace }: StoredMeta) => namespace !== owner.metadata.namespace;
  for (const entry of kinds.owned) if ((await childrenOf(session, entry, isRemote)).length > 0) return;
  if ((await findRemoteChildren(session)).length === 0) await removeFinalizer(session, finalizer);
}

/** It asks the server: one that the cache missed would be orphaned for good. */
async function findRemoteChildren(session: Session) {
  const { uid } = session.owner.metadata;
  const labels = { [ownerUidLabel]: uid };
  const found = [];
  for (const entry of session.kinds.owned) {
    await session.locate([entry], undefined);
    for (const { namespace, health } of entry.informer.members) {
      if (health.state === "missing") continue;
      const children = await session.run.client.list(entry.kind, { namespace, labels, metadataOnly: true });
      for (const { metadata } of children) {
        if (controllingUid(metadata) === uid) found.push({ target: targetIn(entry, metadata), metadata });
      }
    }
  }
  return found;
}
