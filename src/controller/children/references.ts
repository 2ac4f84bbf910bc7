/*
 * Keeps the version in children's owner references current.
 *
 *   1. A child is made with a reference to `v1` of its owner's kind.
 *   2. The controller moves to `v2`, and later `v1` stops being served.
 *   3. The owner is deleted. The garbage collector cannot look it up as `v1`, so it never deletes the child.
 *
 * Nothing runs between steps 2 and 3, so the reference must change as soon as the controller's version does. An
 * apply sees to that by itself, but a child that was created, or is only kept, is not written again. A reference
 * that another party wrote is left alone while its version is served, because that party would change it back.
 */
import { isRecord } from "../../core/json.js";
import { controllerOf, type KubeObject } from "../../core/object.js";
import type { Session } from "../reconcile/session.js";
import { type Target, targetIn } from "../view/view.js";
import { applyFieldManager, controllerFieldManager, controllerLabel, controllerLabelValue } from "./marks.js";
import { attemptAll } from "./prune.js";

/** It sends no request unless a cached child names another version of the owner. */
export function updateReferences(session: Session): Promise<void> {
  const { view, owner } = session;
  return attemptAll(
    view.ownedKinds.flatMap((entry) =>
      view
        .cachedChildren(entry, owner)
        .filter((child) => otherVersionIn(child, owner))
        .map((child) => () => updateReference(session, targetIn(entry, child.metadata))),
    ),
  );
}

async function updateReference(session: Session, target: Target): Promise<void> {
  const { view, owner } = session;
  // This read includes the run's own writes.
  const child = await view.lookUp(target, "cache");
  const version = child && otherVersionIn(child, owner);
  if (!version || child.metadata.deletionTimestamp) return;
  if (!(await isOurs(session, target, child)) && (await view.servesSubjectAs(version))) return;

  const { uid, resourceVersion, ownerReferences: stored = [] } = child.metadata;
  const ownerReferences = stored.map((reference) =>
    reference.uid === owner.metadata.uid ? { ...reference, apiVersion: owner.apiVersion } : reference,
  );
  const merge = { metadata: { uid, resourceVersion, ownerReferences } };
  await session.save({ verb: "patch", target, patch: { merge } }, child);
}

function otherVersionIn(child: KubeObject, owner: KubeObject): string | undefined {
  const reference = controllerOf(child.metadata);
  const differs = reference?.uid === owner.metadata.uid && reference.apiVersion !== owner.apiVersion;
  return differs ? reference.apiVersion : undefined;
}

/** Whether this controller wrote a child's reference. Without a stamp, only the server's managed fields can tell. */
async function isOurs(session: Session, target: Target, { metadata }: KubeObject): Promise<boolean> {
  const { definition, owner, state, view } = session;
  const stamp = metadata.labels?.[controllerLabel];
  if (stamp !== undefined) return stamp === controllerLabelValue(definition.name);
  if (state.referencedByOthers?.has(metadata.uid)) return false;

  const ours = [controllerFieldManager(definition.name), applyFieldManager(definition.name, owner)];
  const path = ["f:metadata", "f:ownerReferences", `k:${JSON.stringify({ uid: owner.metadata.uid })}`];
  const live = await view.lookUp(target, "metadata");
  const isWriter = live?.metadata.managedFields?.some(
    ({ manager = "", fieldsV1 }) =>
      ours.includes(manager) &&
      path.reduce<unknown>((fields, key) => isRecord(fields) && fields[key], fieldsV1),
  );
  if (!isWriter) (state.referencedByOthers ??= new Set()).add(metadata.uid);
  return isWriter ?? false;
}
