import type { Watch } from "../../cache/cache.js";
import type { SharedInformer } from "../../cache/shared-informer.js";
import type { Client } from "../../client/client.js";
import type { Loop } from "../../controller/loop/loop.js";
import { keyOf, type KubeObject } from "../../core/object.js";
import { isOlder } from "../../core/resource-version.js";
import { messageOf } from "../../telemetry/outcome.js";
import type { Journal } from "./journal.js";
import type { Operator } from "./operator.js";

/** One reason why things have not settled. */
export interface Busy {
  readonly text: string;
  /** Work in progress ends by itself. A key that waits out a delay may, and the other two will not. */
  readonly outlook: "working" | "delayed" | "failing" | "looping";
  /** For a key that has failed, the way to run it at once. */
  readonly retry?: { readonly id: string; readonly now: () => void };
}

/** With backoff from 5 ms, this takes about 1.3 s, so the error comes before a test runner's timeout. */
const hopelessFailures = 9;
const hopelessHoldMs = 1000;
const hopelessRewrites = 100;

export function working(text: string): Busy {
  return { text, outlook: "working" };
}

/** What can be told without asking the server. */
export function operatorBusy(operator: Operator, journal: Journal): Busy[] {
  const { manager } = operator;
  const unsynced = manager.cache.watchStates.filter(({ isSynced }) => !isSynced);
  const busy = unsynced.map((informer) =>
    working(`${describeInformer(informer)} has not synced${why(informer)}`),
  );
  if (!operator.isStarted) return [...busy, working("the manager has not started")];

  busy.push(...manager.loops.flatMap((loop) => loopBusy(loop, operator)));
  if (journal.inFlight > 0) busy.push(working(`${journal.inFlight} write(s) await their reply`));
  // An object that sums up many others may fairly be written for each of them.
  const cached = manager.cache.sharedInformers.reduce((sum, { store }) => sum + store.size, 0);
  for (const [object, times] of journal.repeats) {
    if (times < hopelessRewrites + 5 * cached) continue;
    busy.push({ text: `${object} has been written ${times} times, so this is a loop`, outlook: "looping" });
  }
  return busy;
}

function loopBusy(loop: Loop, operator: Operator): Busy[] {
  const { name, queue } = loop;
  const { fresh, background, running } = queue.stats;
  const busy = [...running.keys()].map((key) => working(`${name}: ${key} is running`));
  if (loop.tenures.size === 0) busy.push(working(`${name} waits for its caches or its Lease`));
  if (fresh + background > 0) busy.push(working(`${name}: ${fresh + background} key(s) wait for a worker`));

  for (const [key, failures] of queue.failures) {
    const error = operator.lastError(name, key);
    busy.push({
      text: `${name}: ${key} has failed ${failures} time(s) in a row${error ? `: ${messageOf(error)}` : ""}`,
      outlook: failures < hopelessFailures ? "delayed" : "failing",
      retry: { id: `${name} ${key}`, now: () => queue.add(key) },
    });
  }
  for (const key of loop.woken) {
    if (queue.dueAt(key) !== undefined)
      busy.push({ text: `${name}: ${key} waits out a delay`, outlook: "delayed" });
  }
  for (const [key, objects] of loop.fights.slowed) {
    const dueAt = queue.dueAt(key);
    if (dueAt === undefined) continue;
    const isHopeless = dueAt - operator.manager.client.clock.now() > hopelessHoldMs;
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
