import type { InformerHandle } from "../../cache/handle.js";
import type { Member } from "../../cluster/member.js";
import { clustersOf } from "../../controller/children/cluster-record.js";
import {
  controllingUid,
  fleetClaim,
  fleetOwnerAnnotation,
  ownerKeyOf,
} from "../../controller/children/marks.js";
import { stateOf, thingsOf } from "../../controller/externals/record.js";
import { ownerIndex } from "../../controller/wake/declared-kinds.js";
import { groupKindOf, groupOf, type Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { keyOf, refOf } from "../../core/refs.js";
import { placed, type Touched } from "../mask-secrets.js";
import { isCalled } from "./clusters.js";
import { isUnready } from "./conditions.js";
import type { History } from "./history.js";
import type { Account, Neighbour } from "./model.js";
import { findingOf, longestName } from "./story.js";
import type { Subjects } from "./subject.js";
import { formatCount, shorten } from "./wording.js";

const mostNeighbours = 8;

export interface Moment {
  readonly all: readonly Subjects[];
  readonly history: History;
  readonly now: number;
  readonly members: readonly Member[];
}

/** All that is known of one key in one controller. */
export function accountOf(moment: Moment, subjects: Subjects, key: string): Account {
  const row = subjects.rowOf(key);
  return {
    ...row,
    next: subjects.nextFor(key, row.state),
    deletion: subjects.deletionOf(key, row.state),
    warnings: subjects.warningsOf(key),
    clusters: subjects.clustersOf(key),
    current: subjects.currentRunOf(key),
    conditions: subjects.conditionsOf(key),
    reads: readsOf(moment, subjects, key),
    owns: [...childrenOf(moment, subjects, key), ...externalsOf(subjects, key)],
    runs: moment.history.runs(subjects.id, key, moment.now),
  };
}

/**
 * The accounts of an object named as kubectl would: from each controller for it or, failing that, for its owner. With
 * no `cluster`, those of its namesakes in all clusters are given.
 */
export function accountsNamed(
  moment: Moment,
  kindName: string,
  ref: Ref & { readonly cluster: string },
): Account[] {
  const refs = [ref, { name: ref.name }];
  const there = moment.all.filter(({ loop }) => isCalled(loop.cluster, ref.cluster));
  const direct = there.flatMap((subjects) => {
    const key = isNamed(subjects.loop.kind, kindName) && refs.map(keyOf).find((each) => subjects.has(each));
    return key ? [accountOf(moment, subjects, key)] : [];
  });
  if (direct.length > 0) return direct;

  const childIn = (informers: readonly InformerHandle[]) =>
    informers
      .filter((informer) => informer.hasIndex(ownerIndex) && isNamed(informer.selection.kind, kindName))
      .flatMap(({ members }) => members.flatMap(({ store }) => refs.flatMap((each) => store.get(each) ?? [])))
      .at(0);
  const ofOwners = there.flatMap((subjects) => {
    const { informers, kind } = subjects.loop;
    const child = childIn(informers);
    const key = child && ownerKeyOf(child, kind, informers[0]?.isNamespaced ?? true);
    return key && subjects.has(key) ? [accountOf(moment, subjects, key)] : [];
  });
  const away = moment.members
    .filter(({ id }) => isCalled(id, ref.cluster))
    .flatMap(({ link }) => childIn(link?.cache.handles ?? []) ?? []);
  const ofHubs = moment.all.flatMap((subjects) => {
    const keys = new Set(away.flatMap((child) => hubKeyOf(child, subjects) ?? []));
    return [...keys].map((key) => accountOf(moment, subjects, key));
  });
  return [...ofOwners, ...ofHubs];
}

/** The key of the owner at home of a child in a member, if it is among these. The mark reads `home:Kind/key`. */
function hubKeyOf(child: KubeObject, subjects: Subjects): string | undefined {
  const key = child.metadata.annotations?.[fleetOwnerAnnotation]?.replace(/^[^/]*\//, "");
  const owner = key && subjects.loop.cluster === undefined ? subjects.objectOf(key) : undefined;
  return owner && [controllingUid(child)].flat().includes(fleetClaim(owner.metadata.uid)) ? key : undefined;
}

function isNamed(kind: Kind, given: string): boolean {
  const names = [kind.kind, kind.plural ?? `${kind.kind}s`].flatMap((name) => [
    name,
    `${name}.${groupOf(kind)}`,
  ]);
  return names.some((name) => name.toLowerCase() === given.toLowerCase());
}

function readsOf(moment: Moment, subjects: Subjects, key: string): Neighbour[] {
  const reads = moment.history.lastReads(subjects.id, key).filter(({ verb }) => verb !== "owned");
  const distinct = new Map(
    reads.map((read) => [
      JSON.stringify([groupKindOf(read), read.namespace, read.name, read.selector, read.cluster]),
      read,
    ]),
  );
  // What is missing is the likeliest answer, so it must not be among those left out.
  const missingFirst = [...distinct.values()].sort((a, b) => Math.sign(a.found) - Math.sign(b.found));
  return firstFew(missingFirst, (read) => ({ ...nodeOf(moment, read, subjects, key), ...findingOf(read) }));
}

function childrenOf(moment: Moment, subjects: Subjects, key: string): Neighbour[] {
  const owner = subjects.objectOf(key);
  if (!owner) return [];
  const { uid } = owner.metadata;
  const childrenIn = (informers: readonly InformerHandle[], claim: string, cluster?: string) => {
    const indexed = informers.filter((each) => each.hasIndex(ownerIndex));
    // The index is read directly, as `byIndex` throws for a watch that has not synced. A warning names that one.
    const children = indexed.flatMap((informer) => informer.index(ownerIndex).get(claim));
    return [...new Map(children.map((child) => [child.metadata.uid, { child, cluster }])).values()];
  };
  const recorded = new Set(clustersOf(owner, subjects.loop.name));
  const away = moment.members
    .filter(({ id }) => recorded.has(id))
    .flatMap(({ id, link }) => childrenIn(link?.cache.handles ?? [], fleetClaim(uid), id));
  return firstFew([...childrenIn(subjects.loop.informers, uid), ...away], ({ child, cluster }) => {
    const { apiVersion, kind, metadata } = child;
    const { namespace, name } = metadata;
    const note = metadata.deletionTimestamp ? "terminating" : isUnready(child) ? "not ready" : "";
    const node = nodeOf(moment, { apiVersion, kind, namespace, name, cluster }, subjects, key);
    return { ...node, note, tone: note ? "bad" : "plain" };
  });
}

function externalsOf(subjects: Subjects, key: string): Neighbour[] {
  const owner = subjects.objectOf(key);
  if (!owner) return [];
  return firstFew(thingsOf(owner, subjects.loop.name), (thing) => {
    const state = stateOf(thing, owner);
    const note = ["external", thing.key, thing.adopted && "adopted", state !== "made" && state];
    return {
      kind: shorten(thing.name, longestName),
      name: shorten(thing.id ?? "?", longestName),
      note: shorten(note.filter(Boolean).join(" · "), longestName),
      tone: state === "creating" || state === "deleting" ? "bad" : "plain",
    };
  });
}

function nodeOf(
  { all }: Moment,
  touched: Touched,
  { loop }: Subjects,
  from: string,
): Omit<Neighbour, "note" | "tone"> {
  const { kind, namespace, name, cluster } = touched;
  const isNear = namespace === refOf(from).namespace;
  if (!name) return { kind, cluster, name: namespace && !isNear ? `${namespace}/*` : "*" };
  const key = keyOf({ namespace, name });
  const member = placed([touched], loop.cluster)[0]?.cluster;
  const reconciler = all.find(
    (each) =>
      each.loop.cluster === member && groupKindOf(each.loop.kind) === groupKindOf(touched) && each.has(key),
  );
  const link = reconciler && { controller: reconciler.loop.name, cluster: member, key };
  return { kind, cluster, name: isNear ? name : key, link };
}

function firstFew<T>(items: readonly T[], describe: (item: T) => Neighbour): Neighbour[] {
  if (items.length <= mostNeighbours) return items.map(describe);
  const shown = items.slice(0, mostNeighbours - 1).map(describe);
  return [
    ...shown,
    { kind: "", name: `${formatCount(items.length - shown.length)} more`, note: "", tone: "quiet" },
  ];
}
