import type { Watch } from "../../cache/cache.js";
import type { SharedInformer } from "../../cache/shared-informer.js";
import type { Client } from "../../client/client.js";
import type { Member } from "../../cluster/member.js";
import type { Loop } from "../../controller/loop/loop.js";
import { messageOf } from "../../core/errors.js";
import { groupKindOf } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { isOlder } from "../../core/resource-version.js";
import { inMember, type Journal } from "./journal.js";
import { expectedHealth } from "./member-links.js";
import type { Operator } from "./operator.js";

/** One reason why things have not settled. */
export interface Busy {
  readonly text: string;
  /** Work in progress ends by itself. A key that waits out a delay may, and the other two will not. */
  readonly outlook: "working" | "delayed" | "failing" | "looping";
  /** For a key that has failed, how long its backoff still lasts, and the way to run it at once. */
  readonly retry?: { readonly id: string; readonly inMs: number; readonly now: () => void };
}

/** With backoff from 5 ms, this takes about 1.3 s, so the error comes before a test runner's timeout. */
const hopelessFailures = 9;
const hopelessHoldMs = 1000;
const hopelessRewrites = 100;

export function working(text: string): Busy {
  return { text, outlook: "working" };
}

/** Whether it is work in progress, or a failure that has not yet lasted and is about to be retried. */
export function isImminent({ outlook, retry }: Busy): boolean {
  return (
    outlook === "working" || (outlook === "delayed" && retry !== undefined && retry.inMs <= hopelessHoldMs)
  );
}

/** Says in which member cluster the reasons hold. */
export function within(member: string | undefined, busy: readonly Busy[]): Busy[] {
  return busy.map((each) => (member === undefined ? each : { ...each, text: `in ${member}, ${each.text}` }));
}

/** What can be told without asking the server. */
export function operatorBusy(operator: Operator, journal: Journal): Busy[] {
  const { manager } = operator;
  const busy = unsyncedBusy(manager.cache.watchStates);
  if (!operator.isStarted) return [...busy, working("the manager has not started")];

  if (!operator.knowsFleet) busy.push(working("the fleet's clusters are being listed"));
  for (const member of manager.fleet?.members ?? [])
    busy.push(...within(member.id, linkBusy(member, operator)));
  busy.push(...manager.loops.flatMap((loop) => within(loop.cluster, loopBusy(loop, operator))));
  // An object that sums up many others may fairly be written for each of them.
  const cached = informersOf(manager).reduce((sum, { store }) => sum + store.size, 0);
  busy.push(...writesBusy(journal, cached));
  for (const { name, journal, relay } of operator.members)
    if (!relay.isDown) busy.push(...within(name, writesBusy(journal, cached)));
  return busy;
}

/** A manager's informers, at home and in its fleet. */
export function informersOf(manager: Operator["manager"]): SharedInformer[] {
  const { cache, fleet } = manager;
  const caches = [cache, ...(fleet?.members.flatMap(({ link }) => link?.cache ?? []) ?? [])];
  return caches.flatMap(({ sharedInformers }) => sharedInformers);
}

function unsyncedBusy(watches: readonly Watch[]): Busy[] {
  return watches
    .filter(({ isSynced }) => !isSynced)
    .map((informer) => working(`${describeInformer(informer)} has not synced${why(informer)}`));
}

function writesBusy(journal: Journal, cached: number): Busy[] {
  const busy = journal.inFlight > 0 ? [working(`${journal.inFlight} write(s) await their reply`)] : [];
  for (const [object, times] of journal.repeats) {
    if (times < hopelessRewrites + 5 * cached) continue;
    busy.push({ text: `${object} has been written ${times} times, so this is a loop`, outlook: "looping" });
  }
  return busy;
}

/** A member that is down or lacks a kind is at rest once the operator knows so. */
function linkBusy({ id, link }: Member, { members }: Operator): Busy[] {
  if (!link) return [];
  const site = members.find(({ name }) => name === id);
  if (link.health === "connecting" || (site && link.health !== expectedHealth(site)))
    return [
      working(
        `the operator still takes the cluster for ${link.health}${link.error ? ` (${link.error.message})` : ""}`,
      ),
    ];
  if (link.health === "unreachable") return [];
  return unsyncedBusy(link.cache.watchStates.filter(({ health }) => health.state !== "missing"));
}

/** Whether a loop can do nothing, because its member is unreachable or lacks one of its kinds. */
function isStranded({ cluster, informers }: Loop, { manager }: Operator): boolean {
  const link = cluster === undefined ? undefined : manager.fleet?.get(cluster)?.link;
  if (!link) return false;
  const kinds = informers.map(({ selection }) => groupKindOf(selection.kind));
  const isLacking = ({ selection, health, isSynced }: Watch) =>
    !isSynced && health.state === "missing" && kinds.includes(groupKindOf(selection.kind));
  return link.health === "unreachable" || link.cache.watchStates.some(isLacking);
}

/** Whether an error says only that a cluster is unreachable or has left, and that is still so. Its return wakes the key. */
function awaitsCluster({ message }: Error, { manager: { fleet } }: Operator): boolean {
  const [, unreachable] = /^The cluster (\S+) is unreachable\./.exec(message) ?? [];
  if (unreachable) return fleet?.get(unreachable)?.link?.health === "unreachable";
  const [, left] = /^Waiting for the cluster (\S+) to come back/.exec(message) ?? [];
  return left !== undefined && !fleet?.get(left);
}

function loopBusy(loop: Loop, operator: Operator): Busy[] {
  const { name, queue } = loop;
  const { fresh, background, running } = queue.stats;
  const busy = [...running.keys()].map((key) => working(`${name}: ${key} is running`));
  if (isStranded(loop, operator)) return busy;
  if (loop.tenures.size === 0) busy.push(working(`${name} waits for its caches or its Lease`));
  if (loop.hasPendingKeys) busy.push(working(`${name} has keys that wait for its caches`));
  if (fresh + background > 0) busy.push(working(`${name}: ${fresh + background} key(s) wait for a worker`));

  for (const [key, failures] of queue.failures) {
    const error = operator.lastError(loop, key);
    if (error && awaitsCluster(error, operator)) continue;
    busy.push({
      text: `${name}: ${key} has failed ${failures} time(s) in a row${error ? `: ${messageOf(error)}` : ""}`,
      outlook: failures < hopelessFailures ? "delayed" : "failing",
      retry: {
        id: `${name} ${key}${inMember(loop.cluster)}`,
        inMs: (queue.dueAt(key) ?? Infinity) - operator.clock.now(),
        now: () => queue.add(key),
      },
    });
  }
  for (const key of loop.woken) {
    if (queue.dueAt(key) !== undefined)
      busy.push({ text: `${name}: ${key} waits out a delay`, outlook: "delayed" });
  }
  for (const [key, objects] of loop.fights.slowed) {
    const dueAt = queue.dueAt(key);
    if (dueAt === undefined) continue;
    const isHopeless = dueAt - operator.clock.now() > hopelessHoldMs;
    const text = `${name}: ${key} keeps rewriting ${objects.join(", ")}, so this is a loop`;
    busy.push({ text, outlook: isHopeless ? "looping" : "delayed" });
  }
  return busy;
}

/**
 * Compares a cache with a consistent list. Versions alone cannot tell, as an idle kind's watch never reaches the
 * server's present one, and making the informer list again would hide the very faults that a test looks for.
 */
export async function cacheBusy(informer: SharedInformer, client: Client, journal: Journal): Promise<Busy[]> {
  const { selection, namespace, health } = informer;
  if (health.state === "missing" && informer.store.size === 0) return [];
  const behind = (detail: string) => [
    working(`${describeInformer(informer)} lags: ${detail}${why(informer)}`),
  ];
  // An object that came and went leaves no trace in a list.
  const seesAll = !selection.hasSelectors && (namespace ?? journal.namespace) === journal.namespace;
  if (seesAll && isOlder(informer.resourceVersion, journal.newestVersion(selection.kind))) {
    return behind("it has not seen the last write");
  }
  const listed = await client.list(selection.kind, { ...selection.request, metadataOnly: true, namespace });
  const isCached = ({ metadata }: KubeObject) =>
    informer.store.get(metadata)?.metadata.resourceVersion === metadata.resourceVersion;
  const unseen = listed.find((object) => !isCached(object));
  if (unseen) return behind(`it has not seen the latest of ${keyOf(unseen.metadata)}`);
  return listed.length === informer.store.size ? [] : behind("it has not seen a deletion");
}

function describeInformer({ selection, namespace }: Watch): string {
  return `the cache of ${selection.describe(namespace)}`;
}

function why({ health }: Watch): string {
  return health.error ? ` (${health.error.message})` : "";
}
