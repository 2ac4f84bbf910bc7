import type { SharedInformer } from "../../cache/shared-informer.js";
import type { Client } from "../../client/client.js";
import { abortable } from "../../core/async.js";
import { pause, systemClock } from "../../core/clock.js";
import { KindNotServedError, NotFoundError } from "../../core/errors.js";
import type { Kind } from "../../core/kind.js";
import type { CallOptions } from "../../core/options.js";
import { CustomResourceDefinition } from "../../kinds/apiextensions.js";
import { isCrd } from "../control-plane/crd-sources.js";
import { type Busy, cacheBusy, operatorBusy, working } from "./busy.js";
import { garbageBusy } from "./garbage.js";
import type { Journal, Stray } from "./journal.js";
import type { Operator } from "./operator.js";
import { inspectWorkloads, isWorkload, markPodsRunning } from "./workloads.js";

export interface SettleOptions extends CallOptions {
  /** When to give up on work that is still going on. Default: 60,000. */
  readonly timeoutMs?: number | undefined;
}

/** What is waited for. */
export interface Scene {
  /** Reaches the server directly, past every fault. */
  readonly client: Client;
  readonly journal: Journal;
  readonly hasControllerManager: boolean;
  /** A function, as a crash may replace it at any moment. */
  readonly operator: () => Operator;
}

export interface Manner extends SettleOptions {
  readonly runsPods?: boolean | undefined;
  /** Caches that are kept behind on purpose. With this, it is enough that nothing is in progress. */
  readonly excuses?: ((informer: SharedInformer) => boolean) | undefined;
  /** Ends the wait early, when a fault is known to hold the work up. */
  readonly isHeldUp?: (() => boolean) | undefined;
}

export class NotSettledError extends Error {
  override readonly name = "NotSettledError";
}

const mostReasonsShown = 20;

export async function settle(scene: Scene, manner: Manner & { timeoutMs: number }): Promise<void> {
  const { timeoutMs, signal } = manner;
  const beganAt = systemClock.now();
  scene.journal.repeats.clear();
  const lastTries = new Map<string, string>();
  for (;;) {
    const busy = await abortable(findBusy(scene, manner), signal);
    const waitedMs = systemClock.now() - beganAt;
    const isWorking = busy.some(({ outlook }) => outlook === "working");
    if ((manner.excuses ? !isWorking : busy.length === 0) || manner.isHeldUp?.()) return;
    const onlyFails = busy.every(({ outlook }) => outlook === "failing");
    const isHopeless =
      busy.some(({ outlook }) => outlook === "looping") || (onlyFails && failsLastTry(busy, lastTries));
    if (isHopeless || waitedMs >= timeoutMs) {
      const reasons = busy.slice(0, mostReasonsShown).map(({ text }) => `\n  - ${text}`);
      if (busy.length > reasons.length) reasons.push(`\n  and ${busy.length - reasons.length} more`);
      throw new NotSettledError(`Not settled after ${Math.round(waitedMs)} ms:${reasons.join("")}`);
    }
    await pause(systemClock, Math.min(250, 5 + waitedMs / 10), signal);
  }
}

/**
 * A key may have failed for want of something that has only now been made, or mended. So once all else is still, it
 * is run once more without its backoff, and only that failure is final. `tried` has the reason given before each try.
 */
function failsLastTry(busy: readonly Busy[], tried: Map<string, string>): boolean {
  return busy.some(({ retry, text }) => {
    if (!retry) return false;
    if (tried.has(retry.id)) return tried.get(retry.id) !== text;
    tried.set(retry.id, text);
    retry.now();
    return false;
  });
}

/** Looks from causes to effects, and then checks that nothing moved meanwhile. */
export async function findBusy(scene: Scene, { runsPods, excuses }: Manner = {}): Promise<Busy[]> {
  const { client, journal } = scene;
  const operator = scene.operator();
  if (operator.failure) {
    throw new Error(`The manager has stopped: ${operator.failure.message}`, { cause: operator.failure });
  }
  const before = operatorBusy(operator, journal);
  if (before.some(({ outlook }) => outlook === "working")) return before;

  const { cache } = operator.manager;
  const progress = () =>
    [journal.activity, ...cache.sharedInformers.map((each) => each.resourceVersion)].join();
  const progressBefore = progress();
  const informers = cache.sharedInformers.filter((informer) => !excuses?.(informer));
  const hadPods = runsPods && (await markPodsRunning(client, journal.namespace));
  const busy = hadPods ? [working("Pods are starting")] : await kubernetesBusy(scene, runsPods);
  if (busy.length === 0) busy.push(...(await cachesBusy(informers, scene)));
  busy.push(...operatorBusy(operator, journal));
  if (operator.manager.isSendingEvents) busy.push(working("Events are being written"));
  const hasMoved = scene.operator() !== operator || progress() !== progressBefore;
  return hasMoved ? [...busy, working("objects are still changing")] : busy;
}

export async function cachesBusy(
  informers: readonly SharedInformer[],
  { client, journal }: Scene,
): Promise<Busy[]> {
  const checks = informers.map((informer) =>
    cacheBusy(informer, client, journal).catch(unlessUnserved([working("a kind is going away")])),
  );
  return (await Promise.all(checks)).flat();
}

async function kubernetesBusy(scene: Scene, runsPods: boolean | undefined): Promise<Busy[]> {
  const { client, journal } = scene;
  const { namespace } = journal;
  const unserved = await crdsBusy(client, journal);
  if (unserved.length > 0 || !scene.hasControllerManager) return unserved;
  const kinds = [...journal.kinds.values()];
  const list = (kind: Kind) =>
    client
      .list(kind, { namespace, metadataOnly: true })
      .then((objects) => objects.map((object) => ({ ...object, kind: kind.kind })), unlessUnserved([]));
  const fetch = async ({ kind, ref }: Stray) => {
    const object = await client.get(kind, ref, { metadataOnly: true }).catch(unlessUnserved(undefined));
    return object ? [{ ...object, kind: kind.kind }] : [];
  };
  const [workloads, ...lists] = await Promise.all([
    kinds.some(isWorkload) ? inspectWorkloads(client, namespace) : { objects: [], busy: [] },
    ...kinds.filter((kind) => !isWorkload(kind)).map(list),
    ...[...journal.strays.values()].map(fetch),
  ]);
  const busy = [...workloads.busy, ...(await garbageBusy(client, [...workloads.objects, ...lists.flat()]))];
  // A workload is at rest with Pods that it made after the last were marked.
  const hadPods = runsPods && busy.length === 0 && (await markPodsRunning(client, namespace));
  return hadPods ? [working("Pods are starting")] : busy;
}

/** The server takes a moment to accept or refuse a new CRD, and to delete the objects of an old one. */
async function crdsBusy(client: Client, journal: Journal): Promise<Busy[]> {
  const written = [...journal.strays.values()].filter(({ kind }) => isCrd(kind));
  const crds = await Promise.all(written.map(({ ref }) => client.get(CustomResourceDefinition, ref)));
  return crds.flatMap((crd) => {
    if (crd?.metadata.deletionTimestamp) return [working(`the CRD ${crd.metadata.name} is being deleted`)];
    const isDecided = crd?.status?.conditions?.some(
      ({ type, status }) =>
        (type === "Established" && status === "True") || (type === "NamesAccepted" && status === "False"),
    );
    return crd && !isDecided ? [working(`the CRD ${crd.metadata.name} is not yet established`)] : [];
  });
}

/** A test may delete a CRD. */
export function unlessUnserved<T>(fallback: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof KindNotServedError || error instanceof NotFoundError) return fallback;
    throw error;
  };
}
