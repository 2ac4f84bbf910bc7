// A remote child is one that no owner reference can cover: it is in another namespace than its owner, or in none.
// The garbage collector knows nothing of it, so keelson holds the owner with a finalizer and deletes it itself.
import { type KubeObject, type StoredMeta } from "../../core/object.js";
import { hasSelectors } from "../define/declaration.js";
import { addFinalizer, removeFinalizer } from "../reconcile/finalizers.js";
import type { Session } from "../reconcile/session.js";
import { type Target, targetIn } from "../view/view.js";
import { hasRecord, recordFor } from "./child-namespaces.js";
import {
  childrenFinalizer,
  controllerLabel,
  controllerLabelValue,
  isRetained,
  ownerUidLabel,
} from "./marks.js";
import { attemptAll } from "./prune.js";

/** Gives the owner the finalizer, before a remote child is made. `target` is absent for children that are found. */
export function holdForChild(session: Session, target: Target | undefined): Promise<void> {
  const finalizer = childrenFinalizer(session.definition.name);
  const needsRecord = session.view.ownedKinds.some((entry) => entry.isRestricted && entry.isNamespaced);
  return addFinalizer(session, finalizer, (owner) => {
    // A child in no namespace is recorded under the owner's own, which says nothing new.
    const namespace = target && (target.ref.namespace ?? owner.metadata.namespace);
    return needsRecord || hasRecord(owner, finalizer) ? recordFor(owner, finalizer, namespace) : undefined;
  });
}

/** Deletes the remote children of a deleted owner. Resolves to whether all are gone. */
export async function deleteRemoteChildren(session: Session): Promise<boolean> {
  const children = await findRemoteChildren(session);
  const alive = children.filter(({ metadata }) => !metadata.deletionTimestamp);
  await attemptAll(
    alive.map(
      ({ target, metadata }) =>
        () =>
          session.delete({ target, preconditions: metadata }),
    ),
  );
  if (children.length === 0) return true;
  return alive.length === children.length && (await findRemoteChildren(session)).length === 0;
}

/**
 * Makes a live owner hold the finalizer exactly while it has remote children. An owner that has lost its last one
 * must stay deletable after the operator has been removed. A child can also turn up after that, as when its
 * namespace comes back into scope.
 */
export async function fitFinalizerToChildren(session: Session): Promise<void> {
  const { owner, definition, view, hasRemoteChildren } = session;
  const mayHaveAny = view.ownedKinds.some(
    (entry) => hasRemoteChildren || view.hasCachedRemoteChild(entry, owner),
  );
  if (session.hasMadeRemoteChild || !mayHaveAny) return;
  const finalizer = childrenFinalizer(definition.name);
  const isRemote = (metadata: StoredMeta) =>
    metadata.namespace !== owner.metadata.namespace && !isRetained(metadata);
  const children = (
    await Promise.all(view.ownedKinds.map((entry) => view.children(entry, session, isRemote)))
  ).flat();

  if (hasRemoteChildren) {
    if (children.length === 0 && (await findRemoteChildren(session)).length === 0) {
      const path = `/metadata/annotations/${finalizer.replace("/", "~1")}`;
      await removeFinalizer(session, finalizer, hasRecord(owner, finalizer) ? [{ op: "remove", path }] : []);
    }
    return;
  }
  const stamp = controllerLabelValue(definition.name);
  const isOurs = ({ metadata: { labels = {}, deletionTimestamp } }: KubeObject) =>
    !deletionTimestamp && ownerUidLabel in labels && (labels[controllerLabel] ?? stamp) === stamp;
  const canHold = !owner.metadata.deletionTimestamp && !hasSelectors(definition.subject);
  if (canHold && children.some(isOurs)) await holdForChild(session, undefined);
}

/** The server is asked, because a child that the cache had missed would be orphaned for good. */
export async function findRemoteChildren(session: Session) {
  const { view } = session;
  const found = [];
  for (const entry of await view.allOwnedKinds()) {
    for (const { metadata } of await view.remoteChildren(entry, session))
      found.push({ target: targetIn(entry, metadata), metadata });
  }
  return found;
}
