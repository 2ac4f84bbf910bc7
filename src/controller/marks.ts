// What controllers leave in a cluster. This is a stored format: later versions must go on reading it.
import { createHash } from "node:crypto";
import { groupKindOf, type Kind } from "../core/kind.js";
import { isLabelValue } from "../core/labels.js";
import { controllerOf, keyOf, type KubeObject, type ObjectMeta, type StoredMeta } from "../core/object.js";

/** Says which controller applied a child, and so may prune it. */
export const controllerLabel = "keelson.dev/controller";
/** These two stand in where an owner reference cannot: across namespaces, or on a cluster-scoped child. */
export const ownerUidLabel = "keelson.dev/owner-uid";
export const ownerAnnotation = "keelson.dev/owner";

export function controllerLabelValue(controller: string): string {
  return isLabelValue(controller) ? controller : shorten(controller, 63);
}

/** Holds an owner until the children that no owner reference covers are gone. */
export function childrenFinalizer(controller: string): string {
  const name = `children-${controller}`;
  return `keelson.dev/${isLabelValue(name) ? name : shorten(name, 63)}`;
}

export function controllerFieldManager(controller: string): string {
  return `keelson/${controllerLabelValue(controller)}`;
}

/** One for each owner: under a shared name, two owners would silently replace each other as controller. */
export function applyFieldManager(controller: string, owner: KubeObject): string {
  const prefix = `${controllerFieldManager(controller)}/`;
  const { name } = owner.metadata;
  const room = 128 - prefix.length;
  return prefix + (name.length <= room && /^[!-~]+$/.test(name) ? name : shorten(name, room));
}

export function ownerAnnotationValue(owner: KubeObject): string {
  return `${groupKindOf(owner)}/${keyOf(owner.metadata)}`;
}

/** Labels and annotations are often copied from another object, whose marks would be false here. */
export function withoutMarks(metadata: ObjectMeta): ObjectMeta {
  const { [controllerLabel]: stamp, [ownerUidLabel]: uid, ...labels } = metadata.labels ?? {};
  const { [ownerAnnotation]: owner, ...annotations } = metadata.annotations ?? {};
  return { ...metadata, ...((stamp ?? uid) && { labels }), ...(owner && { annotations }) };
}

/** The UID of whatever controls an object, by reference or else by label: Kubernetes copies labels to dependents. */
export function controllingUid(metadata: StoredMeta): string | undefined {
  return controllerOf(metadata)?.uid ?? metadata.labels?.[ownerUidLabel];
}

/** The key of a child's owner, if that is of this kind. It ignores the UID: a namesake waits for the name. */
export function ownerKeyOf({ metadata }: KubeObject, kind: Kind, isNamespaced: boolean): string | undefined {
  const groupKind = groupKindOf(kind);
  const owner = controllerOf(metadata);
  if (!owner) {
    const annotated = metadata.annotations?.[ownerAnnotation];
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
