import type { Cache } from "../../cache/cache.js";
import type { SharedInformer } from "../../cache/shared-informer.js";
import type { Client } from "../../client/client.js";
import { abortable, ignore } from "../../core/async.js";
import { pause, systemClock } from "../../core/clock.js";
import { KindNotServedError, NotFoundError } from "../../core/errors.js";
import { describeKind, type Kind } from "../../core/kind.js";
import type { CallOptions } from "../../core/options.js";
import { CustomResourceDefinition } from "../../kinds/apiextensions.js";
import { Pod } from "../../kinds/core.js";
import { isCrd } from "../control-plane/crd-sources.js";
import { runsController } from "../control-plane/flags.js";
import type { Kubelet } from "../kubelet/kubelet.js";
import { type Busy, cacheBusy, informersOf, operatorBusy, within, working } from "./busy.js";
import { garbageBusy } from "./garbage.js";
import type { Journal, Stray } from "./journal.js";
import { namespacesBusy } from "./namespaces.js";
import type { Operator } from "./operator.js";
import { stoppingPods } from "./pods.js";
import { inspectWorkloads, isInspected } from "./workloads.js";

/** The options of the sandbox's calls that wait until the operator has settled. */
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
  readonly kubernetesControllers?: readonly string[] | undefined;
  readonly kubelet?: Kubelet | undefined;
  /** A function, as a crash may replace it at any moment. */
  readonly operator: () => Operator;
}

/** The home cluster or a member. */
interface Place extends Scene {
  /** The member's. */
  readonly name: string | undefined;
  /** The operator has none in a member that it does not use, or cannot reach. */
  readonly cache: Cache | undefined;
}

export interface Manner extends SettleOptions {
  /** Plays a part of the cluster that is missing, such as the one that runs Pods. It gives what it has set going. */
  readonly act?: (() => Promise<Busy[]>) | undefined;
  /** Caches that are kept behind on purpose. With this, it is enough that nothing is in progress. */
  readonly excuses?: ((informer: SharedInformer) => boolean) | undefined;
  /** With `excuses`, what counts as in progress. Default: whatever is working. */
  readonly awaits?: ((busy: Busy) => boolean) | undefined;
  /** Throws what must fail the test though no key may be failing, such as the error of a kubelet's handler. */
  readonly check?: (() => void) | undefined;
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
  for (const { journal } of [scene, ...scene.operator().members]) journal.repeats.clear();
  const lastTries = new Map<string, string>();
  for (;;) {
    const busy = await abortable(findBusy(scene, manner), signal);
    manner.check?.();
    const waitedMs = systemClock.now() - beganAt;
    const isWorking = busy.some(manner.awaits ?? (({ outlook }) => outlook === "working"));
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
export async function findBusy(scene: Scene, { act, excuses }: Manner = {}): Promise<Busy[]> {
  const { journal } = scene;
  const operator = scene.operator();
  if (operator.failure) {
    throw new Error(`The manager has stopped: ${operator.failure.message}`, { cause: operator.failure });
  }
  const before = operatorBusy(operator, journal);
  if (before.some(({ outlook }) => outlook === "working")) return before;

  const { manager, members } = operator;
  const progress = () =>
    [
      ...[scene, ...members].map((each) => each.journal.activity),
      ...informersOf(manager).map((each) => each.resourceVersion),
    ].join();
  const progressBefore = progress();
  const places = placesOf(scene);
  const inEach = async (check: (place: Place) => Promise<Busy[]>) =>
    (await Promise.all(places.map(async (place) => within(place.name, await check(place))))).flat();
  const compared = ({ cache }: Place) => cache?.sharedInformers.filter((each) => !excuses?.(each)) ?? [];
  const busy = (await act?.()) ?? [];
  if (busy.length === 0) busy.push(...(await kubeletBusy(scene)));
  if (busy.length === 0) busy.push(...(await inEach(kubernetesBusy)));
  // A workload is at rest with Pods that it made after the last were dealt with.
  if (busy.length === 0 && act) busy.push(...(await act()));
  if (busy.length === 0) busy.push(...(await inEach(optionalKindsBusy)));
  if (busy.length === 0) busy.push(...(await inEach(missingKindsBusy)));
  if (busy.length === 0) busy.push(...(await inEach((place) => cachesBusy(compared(place), place))));
  busy.push(...operatorBusy(operator, journal));
  if (manager.isSendingEvents) busy.push(working("Events are being written"));
  const hasMoved = scene.operator() !== operator || progress() !== progressBefore;
  return hasMoved ? [...busy, working("objects are still changing")] : busy;
}

function placesOf(scene: Scene): Place[] {
  const { operator } = scene;
  const { manager, members } = operator();
  const inMembers = members.map(({ name, client, journal, cluster }) => {
    const { hasControllerManager, kubernetesControllers } = cluster;
    const link = manager.fleet?.get(name)?.link;
    const cache = link?.health === "healthy" ? link.cache : undefined;
    return { name, cache, client, journal, hasControllerManager, kubernetesControllers, operator };
  });
  return [{ ...scene, name: undefined, cache: manager.cache }, ...inMembers];
}

/** A member may lack a kind for good, so it is waited for only once it is served. */
async function missingKindsBusy({ name, cache, client }: Place): Promise<Busy[]> {
  const busy: Busy[] = [];
  for (const { selection, health } of (name !== undefined && cache?.watchStates) || []) {
    if (health.state === "missing" && (await isServed(client, selection.kind)))
      busy.push(working(`the operator has yet to learn that ${describeKind(selection.kind)} is served`));
  }
  return busy;
}

async function isServed(client: Client, kind: Kind): Promise<boolean> {
  return (
    (await client.discovery.resolve(kind, { fresh: true }).catch(unlessUnserved(undefined))) !== undefined
  );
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

/** An optional kind that has just been installed or removed is looked for at once, to spare the test the next poll. */
async function optionalKindsBusy({ name, cache, client, operator }: Place): Promise<Busy[]> {
  const busy: Busy[] = [];
  // A controller that runs in the fleet gives the same number of them for each of its loops, in the order of those.
  const here = operator().manager.engine.controllers.flatMap(({ optionals, loops }) =>
    optionals.filter((_, at) => loops[Math.floor((at * loops.length) / optionals.length)]?.cluster === name),
  );
  for (const optional of cache ? here : []) {
    const { kind } = optional.declaration;
    if (optional.answer === (await isServed(client, kind))) continue;
    optional.check().catch(ignore);
    busy.push(working(`the operator has yet to learn whether ${describeKind(kind)} is served`));
  }
  return busy;
}

async function kubeletBusy({ client, kubelet }: Scene): Promise<Busy[]> {
  if (!kubelet) return [];
  return stoppingPods(await client.list(Pod, { fields: { "spec.nodeName": kubelet.nodeName } }), kubelet);
}

async function kubernetesBusy(scene: Scene): Promise<Busy[]> {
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
    kinds.some(isInspected)
      ? inspectWorkloads({ ...scene, namespace }, scene.kubernetesControllers)
      : { objects: [], busy: [] },
    ...kinds.filter((kind) => !isInspected(kind)).map(list),
    ...[...journal.strays.values()].map(fetch),
  ]);
  const garbage = await garbageBusy(client, [...workloads.objects, ...lists.flat()]);
  // The collector may be about to delete a Namespace, so those are looked at after it.
  const going = runsController(scene.kubernetesControllers, "namespace")
    ? await namespacesBusy(client, journal.operatorNamespaces)
    : [];
  return [...workloads.busy, ...garbage, ...going];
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
