// Remote children are those that no owner reference can cover, so the garbage collector knows nothing of them.
import { hasFinalizer, type KubeObject, type StoredMeta } from "../../core/object.js";
import { hasSelectors } from "../declaration.js";
import {
  childrenFinalizer,
  controllerLabel,
  controllerLabelValue,
  controllingUid,
  ownerUidLabel,
} from "../marks.js";
import { addFinalizer, removeFinalizer } from "./finalizers.js";
import { deleteObject } from "./plain-writes.js";
import { attemptAll } from "./prune.js";
import { childrenOf, mayHaveRemoteChildren } from "./reads.js";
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

/**
 * An owner that has lost its last one must stay deletable after the operator has been removed. And one can turn up
 * after that, as when its namespace comes back into scope.
 */
export async function fitFinalizerToChildren(session: Session): Promise<void> {
  const { owner, definition, kinds } = session;
  if (session.hasMadeRemoteChild || !kinds.owned.some((entry) => mayHaveRemoteChildren(session, entry)))
    return;
  const finalizer = childrenFinalizer(definition.name);
  const isRemote = ({ namespace }: StoredMeta) => namespace !== owner.metadata.namespace;
  const children = (
    await Promise.all(kinds.owned.map((entry) => childrenOf(session, entry, isRemote)))
  ).flat();

  if (hasFinalizer(owner, finalizer)) {
    if (children.length === 0 && (await findRemoteChildren(session)).length === 0)
      await removeFinalizer(session, finalizer);
    return;
  }
  const stamp = controllerLabelValue(definition.name);
  const isOurs = ({ metadata: { labels = {}, deletionTimestamp } }: KubeObject) =>
    !deletionTimestamp && ownerUidLabel in labels && (labels[controllerLabel] ?? stamp) === stamp;
  const canHold = !owner.metadata.deletionTimestamp && !hasSelectors(definition.subject);
  if (canHold && children.some(isOurs)) await addFinalizer(session, finalizer);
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
