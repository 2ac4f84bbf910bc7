// What controllers leave in a cluster. This is a stored format: later versions must go on reading it.
import { createHash } from "node:crypto";
import { groupKindOf, type Kind } from "../../core/kind.js";
import { isLabelValue } from "../../core/labels.js";
import {
  controllerOf,
  type KubeObject,
  type ObjectMeta,
  type Ref,
  type StoredMeta,
} from "../../core/object.js";
import { keyOf } from "../../core/refs.js";

/** This label says which controller applied a child, and so may prune it. */
export const controllerLabel = "keelson.dev/controller";
/** This label and this annotation name the owner of a child in another namespace or in none, where no reference can. */
export const ownerUidLabel = "keelson.dev/owner-uid";
export const ownerAnnotation = "keelson.dev/owner";
/** This annotation says which object those two were put on, so that a copy of them elsewhere is known for one. */
export const childAnnotation = "keelson.dev/child";

/**
 * These two annotations tie a retained child to its owner, with the same values as `owner` and `child`. They have
 * names of their own, because a release that knows nothing of retention deletes whatever has those with its owner.
 */
export const retainedForAnnotation = "keelson.dev/retained-for";
export const retainedAnnotation = "keelson.dev/retained";
/** This annotation says which controller retained a child, so that a sibling which says nothing of that leaves it so. */
export const retainedByAnnotation = "keelson.dev/retained-by";
/** This annotation is on a child that `ensure` has given and that has also been applied, so that no prune deletes it. */
export const ensuredAnnotation = "keelson.dev/ensured";

/**
 * This label and these two annotations tie a child in a member cluster to its owner in the home cluster. They are like
 * the three above, but the owner's value begins with the name of its home. They have names of their own, so that an
 * operator which runs in that member never takes the child for one of a local owner.
 */
export const fleetOwnerUidLabel = "keelson.dev/fleet-owner-uid";
export const fleetOwnerAnnotation = "keelson.dev/fleet-owner";
export const fleetChildAnnotation = "keelson.dev/fleet-child";
/**
 * This annotation names the member through which a child was made. Two members may be one cluster, as while a Secret is
 * being renamed, and a prune through the one must not take the children of the other.
 */
export const fleetClusterAnnotation = "keelson.dev/fleet-cluster";

const fleetPrefix = "fleet:";

/**
 * What stands for an owner's UID in a member cluster. The home cluster can be a member too, and the children that an
 * owner has there as in any member must not be mixed up with those that it has at home.
 */
export function fleetClaim(uid: string): string {
  return fleetPrefix + uid;
}

export function isFleetClaim(uid: string): boolean {
  return uid.startsWith(fleetPrefix);
}

/** The label that ties a child to the owner with this UID, or with this claim. */
export function labelFor(uid: string): [key: string, value: string] {
  return isFleetClaim(uid) ? [fleetOwnerUidLabel, uid.slice(fleetPrefix.length)] : [ownerUidLabel, uid];
}

export function selectorFor(uid: string): string {
  return labelFor(uid).join("=");
}

/** The part of a merge patch that takes off every tie but an owner reference. */
export const untied = {
  labels: { [ownerUidLabel]: null, [fleetOwnerUidLabel]: null },
  annotations: {
    [ownerAnnotation]: null,
    [childAnnotation]: null,
    [retainedForAnnotation]: null,
    [retainedAnnotation]: null,
    [fleetOwnerAnnotation]: null,
    [fleetChildAnnotation]: null,
    [fleetClusterAnnotation]: null,
    [retainedByAnnotation]: null,
  },
};

/** Users set this annotation to "true" to pause an object, if its controller is `pausable`. */
export const pausedAnnotation = "keelson.dev/paused";

/** What ends the message of a condition that keelson sets, and says which controller may change or remove it. */
export function conditionSignature(controller: string): string {
  return ` [${controllerFieldManager(controller)}]`;
}

export function controllerLabelValue(controller: string): string {
  return isLabelValue(controller) ? controller : shorten(controller, 63);
}

/** The finalizer that holds an owner until the children that no owner reference covers are gone. */
export function childrenFinalizer(controller: string): string {
  return markNamed(`children-${controller}`);
}

/** The name of both the annotation that records an owner's externals, and the finalizer that holds it until they are gone. */
export function externalsMark(controller: string): string {
  return markNamed(`externals-${controller}`);
}

/** The name of both the annotation that lists the clusters in which an owner has children, and the finalizer that waits for them. */
export function clustersMark(controller: string): string {
  return markNamed(`clusters-${controller}`);
}

/** Some annotations, without any controller's record of remote children, clusters or externals. */
export function withoutRecords<T>(annotations: Readonly<Record<string, T>>): Record<string, T> {
  const isRecordKey = (key: string) => /^keelson\.dev\/(children|clusters|externals)-/.test(key);
  return Object.fromEntries(Object.entries(annotations).filter(([key]) => !isRecordKey(key)));
}

function markNamed(name: string): string {
  return `keelson.dev/${isLabelValue(name) ? name : shorten(name, 63)}`;
}

export function controllerFieldManager(controller: string): string {
  return `keelson/${controllerLabelValue(controller)}`;
}

/** The field manager of applies. Each owner has its own, or two would silently replace each other as controller. */
export function applyFieldManager(controller: string, owner: KubeObject): string {
  const prefix = `${controllerFieldManager(controller)}/`;
  const { name } = owner.metadata;
  const room = 128 - prefix.length;
  return prefix + (name.length <= room && /^[!-~]+$/.test(name) ? name : shorten(name, room));
}

/** `homeName` is given for a mark in a member cluster. */
export function ownerAnnotationValue(owner: KubeObject, homeName?: string): string {
  return `${kindInMarks(owner, homeName)}/${keyOf(owner.metadata)}`;
}

function kindInMarks(kind: Pick<Kind, "apiVersion" | "kind">, homeName: string | undefined): string {
  return homeName === undefined ? groupKindOf(kind) : `${homeName}:${groupKindOf(kind)}`;
}

/** The name is empty for a child whose name the server generates. */
export function childAnnotationValue(
  ownerUid: string,
  kind: Pick<Kind, "apiVersion" | "kind">,
  child: Ref,
): string {
  return `${ownerUid}/${groupKindOf(kind)}/${keyOf(child)}`;
}

/** Takes keelson's marks out of a user's metadata. It is often copied from another object, whose marks are false here. */
export function withoutMarks(metadata: ObjectMeta): ObjectMeta {
  const {
    [controllerLabel]: stamp,
    [ownerUidLabel]: uid,
    [fleetOwnerUidLabel]: fleetUid,
    ...labels
  } = metadata.labels ?? {};
  const given = Object.entries(metadata.annotations ?? {});
  const kept = given.filter(([key]) => !Object.hasOwn(untied.annotations, key) && key !== ensuredAnnotation);
  return {
    ...metadata,
    ...((stamp ?? uid ?? fleetUid) && { labels }),
    ...(kept.length < given.length && { annotations: Object.fromEntries(kept) }),
  };
}

/** The UID of whatever controls an object, by reference or else by marks that are the object's own. */
export function controllingUid(object: KubeObject): string | undefined {
  const uid = claimedUid(object.metadata);
  return uid && !controllerOf(object.metadata) && hasCopiedMarks(object, uid) ? undefined : uid;
}

/** The UID that metadata gives for its controller, even if it was copied from another object. */
export function claimedUid(metadata: StoredMeta): string | undefined {
  return (
    controllerOf(metadata)?.uid ??
    labelledUid(metadata) ??
    metadata.annotations?.[retainedAnnotation]?.split("/", 1)[0]
  );
}

/** Whether the marks of retention are an object's only tie, so that nothing deletes it with its owner. */
export function isRetained(metadata: StoredMeta): boolean {
  return (
    metadata.annotations?.[retainedAnnotation] !== undefined &&
    !controllerOf(metadata) &&
    labelledUid(metadata) === undefined
  );
}

function labelledUid({ labels }: StoredMeta): string | undefined {
  const inFleet = labels?.[fleetOwnerUidLabel];
  return labels?.[ownerUidLabel] ?? (inFleet && fleetClaim(inFleet));
}

/** Whether an object is tied to an owner by the label alone, without the annotation that goes with it. */
export function hasOnlyLabelOf({ metadata }: KubeObject, owner: KubeObject): boolean {
  return (
    claimedUid(metadata) === owner.metadata.uid &&
    !isRetained(metadata) &&
    annotatedOwner(metadata) === undefined
  );
}

/** Kubernetes copies a Service's labels to its Endpoints, and other tools copy annotations too. */
function hasCopiedMarks(object: KubeObject, ownerUid: string): boolean {
  const { namespace, name, annotations = {} } = object.metadata;
  const [forOwner, forChild] = annotationsOfTie(object.metadata);
  if (!(forOwner in annotations)) return true;
  const child = annotations[forChild];
  // The first release does not write this mark, and may pass on that of another owner's child.
  if (!child?.startsWith(`${ownerUid}/`)) return false;
  return [name, ""].every(
    (each) => child !== childAnnotationValue(ownerUid, object, { namespace, name: each }),
  );
}

function annotationsOfTie(metadata: StoredMeta): readonly [forOwner: string, forChild: string] {
  if (isRetained(metadata)) return [retainedForAnnotation, retainedAnnotation];
  return annotationsFor(labelledUid(metadata) ?? "");
}

/** The annotations that go with `labelFor`. */
export function annotationsFor(uid: string): readonly [forOwner: string, forChild: string] {
  return isFleetClaim(uid)
    ? [fleetOwnerAnnotation, fleetChildAnnotation]
    : [ownerAnnotation, childAnnotation];
}

/** The owner that an object's marks name, as `ownerAnnotationValue` writes it. */
export function annotatedOwner(metadata: StoredMeta): string | undefined {
  return metadata.annotations?.[annotationsOfTie(metadata)[0]];
}

/** The key of a child's owner, if that is of this kind. It ignores the UID: a namesake waits for the name. */
export function ownerKeyOf(
  { metadata }: KubeObject,
  kind: Kind,
  isNamespaced: boolean,
  homeName?: string,
): string | undefined {
  const groupKind = kindInMarks(kind, homeName);
  const owner = controllerOf(metadata);
  if (!owner) {
    const annotated = annotatedOwner(metadata);
    return annotated?.startsWith(`${groupKind}/`) ? annotated.slice(groupKind.length + 1) : undefined;
  }
  if (groupKindOf(owner) !== groupKind) return undefined;
  return keyOf({ namespace: isNamespaced ? metadata.namespace : undefined, name: owner.name });
}

/** A valid label value that still tells different texts apart. */
function shorten(text: string, length: number): string {
  const hash = createHash("sha256").update(text).digest("hex").slice(0, 10);
  return `${text.replace(/[^\w.-]/g, "-").slice(0, length - hash.length - 1)}-${hash}`;
}
