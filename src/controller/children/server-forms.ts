/*
 * The forms in which the API server stores values of its built-in kinds: it leaves out some empty ones, fills in
 * defaults, and rewrites quantities. Only the common cases are listed. A case that is missing costs an apply that
 * changes nothing, while a wrong one would lose a write, so each entry must hold wherever its name occurs.
 *
 * A place is the last two field names on the way to a value, such as `env.value`.
 */
import { isRecord, jsonEqual, ownField } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import { quantity } from "../../core/quantity.js";

export type Place = readonly [parent: string, name: string];

const builtIn =
  /^((apps|autoscaling|batch|policy|(discovery|networking|rbac\.authorization)\.k8s\.io)\/)?v\d+$/;

/** Whether the tables below hold for a kind. A ControllerRevision holds JSON that the server does not read. */
export function hasKnownForms({ apiVersion, kind }: Pick<Kind, "apiVersion" | "kind">): boolean {
  return builtIn.test(apiVersion) && kind !== "ControllerRevision";
}

/** Where `false`, `0`, `""` or `{}` is not stored. Elsewhere, as in `automountServiceAccountToken`, it differs from no value. */
const omittedIfEmpty = new Set([
  ...[".data", ".binaryData", "metadata.labels", "metadata.annotations", "env.value", "subjects.apiGroup"],
  ...["resources.limits", "resources.requests", "volumeMounts.readOnly", "volumeMounts.subPath"],
  ...["spec.nodeSelector", "spec.hostNetwork", "spec.hostPID", "spec.hostIPC", "spec.paused"],
  ...["spec.minReadySeconds", "spec.publishNotReadyAddresses", "persistentVolumeClaim.readOnly"],
  ...["selector", "podSelector", "namespaceSelector"].map((selector) => `${selector}.matchLabels`),
  ...["livenessProbe", "readinessProbe", "startupProbe"].map((probe) => `${probe}.initialDelaySeconds`),
]);

/** The defaults inside values that are replaced whole. Any other default is a field that the applier does not hold. */
const defaults = new Map<string, unknown>([
  ["fieldRef.apiVersion", "v1"],
  ["resourceFieldRef.divisor", "0"],
  ["ports.protocol", "TCP"],
  ["roleRef.apiGroup", "rbac.authorization.k8s.io"],
  ["subjects.apiGroup", "rbac.authorization.k8s.io"],
  ["volumeClaimTemplates.apiVersion", "v1"],
  ["volumeClaimTemplates.kind", "PersistentVolumeClaim"],
  ["volumeClaimTemplates.status", { phase: "Pending" }],
  ["spec.volumeMode", "Filesystem"],
  ["metadata.creationTimestamp", null],
]);

/** Lists that are merged item by item. The server records no claim on one that is empty. */
const keyedLists = new Set([
  ...["spec.volumes", "spec.initContainers", "spec.imagePullSecrets", "spec.ports"],
  ...["metadata.finalizers", "metadata.ownerReferences"],
  ...["containers", "initContainers"].flatMap((list) =>
    ["env", "ports", "volumeMounts"].map((name) => `${list}.${name}`),
  ),
]);

/** Maps that are merged key by key, and in which the server or others often put something. */
const mergedMaps = new Set([
  "metadata.labels",
  "metadata.annotations",
  "spec.strategy",
  "spec.updateStrategy",
]);

export function isMergedMap(place: Place): boolean {
  return mergedMaps.has(place.join("."));
}

export function isEmptyKeyedList(value: unknown, place: Place): boolean {
  return Array.isArray(value) && value.length === 0 && keyedLists.has(place.join("."));
}

/** Whether the server is known to store a value, which replaces the old one whole, as `stored`. */
export function isStoredAs(given: unknown, stored: unknown, place: Place): boolean {
  if (given === stored) return true;
  if (given === undefined) return jsonEqual(stored, defaults.get(place.join(".")));
  if (stored === undefined) {
    // In a map of texts, such as a selector, the server reads null as "".
    if (given === null) return place.join(".") === "metadata.creationTimestamp";
    if (Array.isArray(given)) return given.length === 0;
    return omittedIfEmpty.has(place.join(".")) && [false, 0, "", {}].some((empty) => jsonEqual(given, empty));
  }
  if (Array.isArray(given) && Array.isArray(stored))
    return given.length === stored.length && given.every((item, at) => isStoredAs(item, stored[at], place));
  if (isRecord(given) && isRecord(stored)) {
    return Object.keys({ ...given, ...stored }).every((name) =>
      isStoredAs(ownField(given, name), ownField(stored, name), [place[1], name]),
    );
  }
  return isQuantity(place) && typeof stored === "string" && canonicalQuantity(given) === stored;
}

function isQuantity([parent, name]: Place): boolean {
  return ["limits", "requests", "hard"].includes(parent) || (parent === "emptyDir" && name === "sizeLimit");
}

function canonicalQuantity(value: unknown): string | undefined {
  try {
    return quantity(value as string).toString();
  } catch {
    return undefined;
  }
}
