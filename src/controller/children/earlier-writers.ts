/*
 * The fields that were on a child before this owner applied it. The server leaves those alone when an apply leaves
 * them out, as their writer still holds them. keelson takes them over in two cases.
 *
 * - At the first apply of an existing object, the body replaces what the object's maker wrote.
 * - After any apply, a field that the body sets is not left shared with a writer that has gone.
 *
 * Nothing records who made an object or who is still running, so both cases take a field only on good evidence.
 */
import { isRecord } from "../../core/json.js";
import type { Claim, Claims } from "./claims.js";
import { type FieldSet, isNamed, namedPath, namesOf, type Path, startsWith } from "./field-set.js";
import { replicas, type Trials } from "./obstacles.js";
import type { Overlay, Part } from "./overlay.js";

/** These stay with their writer even when the body sets them too. */
const neverTaken = [
  replicas,
  namedPath("status"),
  namedPath("metadata", "finalizers"),
  namedPath("metadata", "ownerReferences"),
];

/** A Secret or a ConfigMap may hold the only copy of a value, so a maker's key goes only once a body has had it. */
const payloads = [namedPath("data"), namedPath("binaryData")];

/** Helm deletes an object that has left its chart, unless this annotation is on it. */
const helmPolicy = namedPath("metadata", "annotations", "helm.sh/resource-policy");

/** What the cluster assigns. A maker holds these when it restored the object from a copy. */
const assigned = new Set([
  "metadata.generateName",
  "secrets",
  "spec.claimRef",
  "spec.clusterIP",
  "spec.clusterIPs",
  "spec.finalizers",
  "spec.healthCheckNodePort",
  "spec.ipFamilies",
  "spec.ipFamilyPolicy",
  "spec.nodeName",
  "spec.ports.nodePort",
  "spec.volumeName",
  "spec.conversion.webhook.clientConfig.caBundle",
  "spec.caBundle",
  "webhooks.clientConfig.caBundle",
]);

/** Labels and annotations in Kubernetes' own domains, except for the two sorts that describe how an object was installed. */
const kubernetesKey =
  /^(?!app\.kubernetes\.io\/|.*\/last-applied-configuration$)([^/]+\.)?(kubernetes|k8s)\.io\//;

/** What a maker wrote, as the first apply finds it. */
export interface Legacy {
  readonly isMaker: (claim: Claim) => boolean;
  /** What the body leaves out. Each group is one such part's worth, and goes or stays together. */
  readonly groups: readonly Path[][];
}

/**
 * Finds what the first apply of an object takes over. A maker is this controller's own `create`, `update` and `patch`,
 * and on adoption the field manager that holds most of what is held of the body's fields. An autoscaler or an injector
 * holds few of those, if any. A body of metadata alone describes no object, and so replaces nothing.
 */
export function legacyIn(
  overlay: Overlay,
  { ownManager, isAdoption, spared }: { ownManager: string; isAdoption: boolean; spared: readonly Path[] },
): Legacy | undefined {
  const { claims, isInBody } = overlay;
  if (claims.ours.children.size > 0) return undefined;
  const writers = claims.others.filter(({ entry }) => !entry.subresource);
  // Only values count, because a body that shares nothing else with a writer still shares its `spec`.
  const weightOf = (fields: FieldSet) =>
    substanceOf(fields).filter((path) => fields.endsAt(path) && isInBody(path)).length;
  const total = weightOf(claims.union(writers));
  const makers = writers.filter(({ entry, fields }) =>
    entry.manager === ownManager ? weightOf(fields) > 0 : isAdoption && weightOf(fields) > total / 2,
  );
  if (makers.length === 0) return undefined;

  const made = claims.union(makers);
  const theirs = claims.union(claims.others.filter((claim) => !makers.includes(claim)));
  const isSpared = (path: Path) =>
    [...neverTaken, ...payloads, helmPolicy, ...spared].some((each) => startsWith(path, each)) ||
    assigned.has(namesOf(path).join(".")) ||
    (isMarkMap(path.slice(0, -1)) && kubernetesKey.test(namesOf(path).at(-1) ?? ""));
  const goingIn = (part: Part): Path[] => {
    const { path } = part;
    if (!made.at(path) || isSpared(path)) return [];
    const isClaimed = theirs.at(path) !== undefined || spared.some((each) => startsWith(each, path));
    if (!isNamed(path.at(-1) ?? "")) return made.has(path) && !isClaimed ? [path] : [];
    // What nobody holds is a default, and goes with its map. Among labels, annotations and list items it was injected.
    const inner = overlay.partsOf(part);
    const going = inner.map(goingIn);
    const staysIn = (each: Part, at: number) =>
      going[at]?.[0] !== each.path &&
      (made.at(each.path) !== undefined || isMarkMap(path) || isMarkMap(each.path) || !isRecord(part.value));
    return isClaimed || inner.some(staysIn) ? going.flat() : [path];
  };
  return {
    isMaker: ({ entry }) =>
      !entry.subresource &&
      makers.some(
        (maker) => maker.entry.manager === entry.manager && maker.entry.operation === entry.operation,
      ),
    groups: overlay.leftOut.map(goingIn).filter(({ length }) => length > 0),
  };
}

/**
 * As much of a legacy as the server allows to go. An immutable field, for one, must stay. A body that lacks a required
 * field is only a part of the object, such as a new image for a Deployment, and so replaces nothing.
 */
export async function removableOf(
  trials: Trials,
  { groups }: Legacy,
  fixed: readonly Path[],
): Promise<Path[]> {
  if (groups.length === 0) return [];
  const complaints = await trials.without([...fixed, ...groups.flat()]);
  if (complaints?.some(({ reason }) => reason === "FieldValueRequired")) return [];
  const going = [...fixed];
  const refusedOf = async (some: readonly Path[][]): Promise<readonly Path[][]> => {
    if (some.length === 0) return [];
    if (await trials.isValidWithout([...going, ...some.flat()])) {
      going.push(...some.flat());
      return [];
    }
    if (some.length === 1) return some;
    const half = some.length >> 1;
    return [...(await refusedOf(some.slice(0, half))), ...(await refusedOf(some.slice(half)))];
  };
  // A volume can go only once its mounts have, so what was refused is tried again.
  await refusedOf(await refusedOf(groups));
  return going.slice(fixed.length);
}

/** Moves a maker's claims on the body's fields to this owner. */
export function takeRestated(claims: Claims, { isMaker }: Legacy, isInBody: (path: Path) => boolean): void {
  for (const { fields } of claims.others.filter(isMaker)) {
    for (const path of fields.paths().filter((each) => isInBody(each) && mayBeTaken(each))) {
      fields.delete(path);
      claims.ours.add(path);
    }
  }
}

/**
 * Called after an apply. A field is shared if somebody had written the very value that the body has, and it would
 * outlast being left out. The claims that end are those of people's edits, of this controller's other writes, and of a
 * maker, which is known here by sharing most of the body. Whoever else shares a field may still want it.
 */
export function endSharing(claims: Claims, ownManager: string): void {
  const ours = substanceOf(claims.ours);
  for (const { entry, fields } of claims.others) {
    const { manager = "", operation, subresource } = entry;
    if (operation !== "Update" || subresource) continue;
    const hasGone =
      manager === ownManager ||
      /^(kubectl|before-first-apply$)/.test(manager) ||
      ours.filter((path) => fields.has(path)).length > ours.length / 2;
    if (!hasGone) continue;
    const shared = claims.ours.paths().filter((path) => fields.has(path) && mayBeTaken(path));
    for (const path of shared) fields.delete(path);
  }
}

function mayBeTaken(path: Path): boolean {
  return !neverTaken.some((each) => startsWith(path, each));
}

/** The fields that say what an object is, and so show who made it. */
function substanceOf(fields: FieldSet): Path[] {
  return fields.paths().filter((path) => path[0] !== "f:metadata" && mayBeTaken(path));
}

function isMarkMap(path: Path): boolean {
  return path.at(-2) === "f:metadata" && ["f:labels", "f:annotations"].includes(path.at(-1) ?? "");
}
