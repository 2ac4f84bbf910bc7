import { ownerKeyOf } from "../../controller/marks.js";
import { ownerIndex } from "../../controller/triggers/declared-kind.js";
import { groupKindOf, groupOf, type Kind } from "../../core/kind.js";
import { keyOf, type Ref, refOf } from "../../core/object.js";
import type { Touched } from "../mask-secrets.js";
import type { History } from "./history.js";
import type { Account, Neighbour } from "./model.js";
import { findingOf } from "./story.js";
import { type Subjects, unreadyCondition } from "./subject.js";
import { formatCount } from "./wording.js";

const mostNeighbours = 8;

export interface Moment {
  readonly all: readonly Subjects[];
  readonly history: History;
  readonly now: number;
}

/** All that is known of one key in one controller. */
export function accountOf(moment: Moment, subjects: Subjects, key: string): Account {
  const row = subjects.rowOf(key);
  return {
    ...row,
    next: subjects.nextFor(key, row.state),
    conditions: subjects.conditionsOf(key),
    reads: readsOf(moment, subjects, key),
    owns: childrenOf(moment, subjects, key),
    runs: moment.history.runs(row.controller, key, moment.now),
  };
}

/** The accounts of an object named as kubectl would: from each controller for it or, failing that, for its owner. */
export function accountsNamed(moment: Moment, kindName: string, ref: Ref): Account[] {
  const refs = [ref, { name: ref.name }];
  const direct = moment.all.flatMap((subjects) => {
    const key = isNamed(subjects.loop.kind, kindName) && refs.map(keyOf).find((each) => subjects.has(each));
    return key ? [accountOf(moment, subjects, key)] : [];
  });
  if (direct.length > 0) return direct;

  return moment.all.flatMap((subjects) => {
    const { informers, kind } = subjects.loop;
    const child = informers
      .filter((informer) => informer.hasIndex(ownerIndex) && isNamed(informer.selection.kind, kindName))
      .flatMap(({ members }) => members.flatMap(({ store }) => refs.flatMap((each) => store.get(each) ?? [])))
      .at(0);
    const key = child && ownerKeyOf(child, kind, informers[0]?.isNamespaced ?? true);
    return key && subjects.has(key) ? [accountOf(moment, subjects, key)] : [];
  });
}

function isNamed(kind: Kind, given: string): boolean {
  const names = [kind.kind, kind.plural ?? `${kind.kind}s`].flatMap((name) => [
    name,
    `${name}.${groupOf(kind)}`,
  ]);
  return names.some((name) => name.toLowerCase() === given.toLowerCase());
}

function readsOf(moment: Moment, { loop }: Subjects, key: string): Neighbour[] {
  const reads = moment.history.lastReads(loop.name, key).filter(({ verb }) => verb !== "owned");
  const distinct = new Map(
    reads.map((read) => [
      JSON.stringify([groupKindOf(read), read.namespace, read.name, read.selector]),
      read,
    ]),
  );
  // What is missing is the likeliest answer, so it must not be among those left out.
  const missingFirst = [...distinct.values()].sort((a, b) => Math.sign(a.found) - Math.sign(b.found));
  return firstFew(missingFirst, (read) => ({ ...nodeOf(moment, read, key), ...findingOf(read) }));
}

function childrenOf(moment: Moment, subjects: Subjects, key: string): Neighbour[] {
  const uid = subjects.objectOf(key)?.metadata.uid;
  const indexed = subjects.loop.informers.filter((each) => each.isSynced && each.hasIndex(ownerIndex));
  const children = uid ? indexed.flatMap((informer) => informer.byIndex(ownerIndex, uid)) : [];
  const distinct = new Map(children.map((child) => [child.metadata.uid, child]));
  return firstFew([...distinct.values()], (child) => {
    const { apiVersion, kind, metadata } = child;
    const note = metadata.deletionTimestamp ? "terminating" : unreadyCondition(child) ? "not ready" : "";
    const node = nodeOf(
      moment,
      { apiVersion, kind, namespace: metadata.namespace, name: metadata.name },
      key,
    );
    return { ...node, note, tone: note ? "bad" : "plain" };
  });
}

function nodeOf({ all }: Moment, touched: Touched, from: string): Pick<Neighbour, "kind" | "name" | "link"> {
  const { kind, namespace, name } = touched;
  const isHome = namespace === refOf(from).namespace;
  if (!name) return { kind, name: namespace && !isHome ? `${namespace}/*` : "*" };
  const key = keyOf({ namespace, name });
  const reconciler = all.find(
    (each) => groupKindOf(each.loop.kind) === groupKindOf(touched) && each.has(key),
  );
  return { kind, name: isHome ? name : key, link: reconciler && { controller: reconciler.loop.name, key } };
}

function firstFew<T>(items: readonly T[], describe: (item: T) => Neighbour): Neighbour[] {
  if (items.length <= mostNeighbours) return items.map(describe);
  const shown = items.slice(0, mostNeighbours - 1).map(describe);
  return [
    ...shown,
    { kind: "", name: `${formatCount(items.length - shown.length)} more`, note: "", tone: "quiet" },
  ];
}
