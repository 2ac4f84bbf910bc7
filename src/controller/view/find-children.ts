// How the live view finds an owner's children: in the cache by the owner's UID, and on the server by a label for
// those that the cache may lack.
import type { Query } from "../../cache/handle.js";
import type { Selection } from "../../cache/selection.js";
import type { SharedInformer } from "../../cache/shared-informer.js";
import type { KubeObject, StoredMeta } from "../../core/object.js";
import { claimedUid, controllingUid, isFleetClaim, selectorFor } from "../children/marks.js";
import type { RunInCluster } from "../loop/run-in-cluster.js";
import { type DeclaredKind, ownerIndex } from "../wake/declared-kinds.js";
import { lagging } from "./availability.js";
import type { Family } from "./view.js";

/** The children that pass a test, no older than this process's writes. Other replicas' namespaces are included. */
export async function currentChildren(
  run: RunInCluster,
  entry: DeclaredKind,
  family: Family,
  test: (metadata: StoredMeta) => boolean,
): Promise<KubeObject[]> {
  const { owner, hasRemoteChildren } = family;
  const { uid, namespace } = owner.metadata;
  const isAnywhere = hasRemoteChildren || !entry.isNamespaced || hasCachedRemoteChild(entry, owner);
  const watches = watchesOfChildren(entry, family);
  // A kind that was declared a moment ago is waited for. A namespace that lags is left out at once, or one slow list
  // would hold a worker for every owner.
  const home = entry.informer.memberFor(namespace);
  await lagging(run, entry.informer.isAvailable ? watches.filter((each) => each === home) : watches);
  const late = watches.filter(run.lags);
  for (const member of late) run.startAfter(member);
  const gaps = new Set(late.map((each) => each.namespace));
  const query: Query = {
    namespace: isAnywhere ? undefined : namespace,
    labels: [],
    index: { name: ownerIndex, value: uid },
    concerns: (metadata) => claimedUid(metadata) === uid && test(metadata),
    within: watches.filter((each) => !gaps.has(each.namespace)),
  };
  const { withheld, selection } = entry.informer;
  const isWithheld = ({ metadata }: KubeObject) => withheld.has(metadata.namespace ?? "");
  let children = await entry.informer.currentList(query, run.signal);
  if (run.dry) children = run.dry.list(entry.informer, { ...query, namespace: undefined }, children);
  const elsewhere = hasRemoteChildren ? [...withheld].filter(mayHaveChildren(entry, family)) : [];
  if (elsewhere.length > 0) {
    const live = await listRemote(run, entry, owner, elsewhere, selection.request);
    const uncached = live.filter(isWithheld).map((child) => selection.present(child));
    children = [...children.filter((child) => !isWithheld(child)), ...uncached];
  }
  return children.filter(({ metadata }) => test(metadata) && !gaps.has(metadata.namespace));
}

/** The watches of the namespaces in which an owner may have children of one kind. */
export function watchesOfChildren(entry: DeclaredKind, family: Family): SharedInformer[] {
  const { informer } = entry;
  const namespaces = namespacesOfChildren(entry, family);
  return namespaces
    ? [...new Set([...namespaces].flatMap((each) => informer.memberFor(each) ?? []))]
    : informer.members;
}

/** The cache adds to the owner's record, which a replica of an earlier release does not keep up. */
function namespacesOfChildren(entry: DeclaredKind, { owner, childNamespaces }: Family) {
  const { namespace } = owner.metadata;
  const { isRestricted, isGated } = entry.informer;
  if (!namespace || !childNamespaces || !entry.isNamespaced || !(isRestricted || isGated)) return undefined;
  const cached = cachedChildren(entry, owner).map(({ metadata }) => metadata.namespace);
  return new Set([namespace, ...childNamespaces, ...cached]);
}

function mayHaveChildren(entry: DeclaredKind, family: Family): (namespace: string | undefined) => boolean {
  const namespaces = entry.informer.isRestricted ? namespacesOfChildren(entry, family) : undefined;
  return (namespace) => namespaces?.has(namespace) ?? true;
}

export function cachedChildren({ informer }: DeclaredKind, owner: KubeObject): KubeObject[] {
  return informer.hasIndex(ownerIndex) ? informer.index(ownerIndex).get(owner.metadata.uid) : [];
}

export function hasCachedRemoteChild(entry: DeclaredKind, owner: KubeObject): boolean {
  const { namespace } = owner.metadata;
  if (!namespace) return false;
  return cachedChildren(entry, owner).some(({ metadata }) => metadata.namespace !== namespace);
}

/** The metadata of the remote children, whichever replica holds their namespaces. */
export function remoteChildren(
  run: RunInCluster,
  entry: DeclaredKind,
  family: Family,
): Promise<KubeObject[]> {
  const { members, withheld } = entry.informer;
  const { owner } = family;
  const namespaces = [...members.map(({ namespace }) => namespace), ...withheld]
    .filter(mayHaveChildren(entry, family))
    .filter((namespace) => namespace !== owner.metadata.namespace || isFleetClaim(owner.metadata.uid));
  return listRemote(run, entry, owner, namespaces, { metadataOnly: true });
}

/**
 * Asks the server for an owner's remote children in some namespaces. An entry that is not restricted to namespaces
 * has the right to list across the cluster, so one request does for all, and may bring children from others too.
 */
async function listRemote(
  run: RunInCluster,
  { kind, informer }: DeclaredKind,
  { metadata: { uid } }: KubeObject,
  namespaces: readonly (string | undefined)[],
  options: Partial<Selection["request"]>,
): Promise<KubeObject[]> {
  const { members } = informer;
  if (members.length > 0 && members.every(({ health }) => health.state === "missing")) return [];
  const labels = [options.labels, selectorFor(uid)].filter(Boolean).join(",");
  const found: KubeObject[][] = [];
  for (const namespace of informer.isRestricted ? namespaces : [undefined])
    found.push(await run.client.list(kind, { ...options, namespace, labels }));
  return found.flat().filter((child) => controllingUid(child) === uid);
}

/**
 * Tells which namespaces may be missing from a list that begins now: those that sharding gives to another replica,
 * and those that have only just come into scope, which may be listed for a child's kind and not yet for this one.
 */
export function gapsIn({ informer }: DeclaredKind): (namespace: string) => boolean {
  const { withheld } = informer;
  const synced = new Set(informer.members.filter(({ isSynced }) => isSynced));
  return (namespace) => {
    const member = informer.memberFor(namespace);
    return member ? !synced.has(member) : withheld.has(namespace) || informer.withheld.has(namespace);
  };
}
