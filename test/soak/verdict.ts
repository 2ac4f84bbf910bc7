import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { ConfigMap, Secret } from "keelson/kinds";
import { describeStuck } from "./evidence.js";
import { finalizerName, partsOf, thingKeysOf, Widget } from "./operator.js";

/** How many checks in a row must find nothing wrong but orphans before the garbage collector is suspected. */
const checksBeforeRestart = 10;

/**
 * Waits until everything is as it should be and stays so without a write. It throws what is still wrong.
 *
 * Kubernetes' garbage collector has a blind spot.
 *   1. Its watch is down, as after a restart of the API server.
 *   2. An owner is deleted and made again.
 *   3. The collector lists again, sees no deletion, and keeps the old owner's children until it is restarted.
 * So it is restarted, once, and only when the operator has done all of its own work in spite of those orphans.
 * An orphan that a fresh collector cannot remove still fails the campaign.
 */
export async function awaitConvergence(
  client,
  replicas,
  service,
  { restartCollector, restores, patienceMs },
) {
  let onlyOrphansFor = 0;
  let hasRestarted = false;
  const deadline = performance.now() + patienceMs;
  const writes = () =>
    replicas.flatMap(({ relay }) => relay.writes({ when: ({ resource }) => resource !== "leases" }));
  for (let cleanRounds = 0; cleanRounds < 2;) {
    for (const { relay } of replicas) relay.clearRequests();
    await setTimeout(1000);
    if (service.duplicates.length > 0) throw new Error(service.duplicates.slice(0, 20).join("\n"));
    const problems = await findProblems(client, replicas, service);
    if (problems.some((problem) => / has \d+ keys/.test(problem))) await restores.clearDuplicates(client);
    if (writes().length > 0) problems.push("the replicas are still writing");
    cleanRounds = problems.length > 0 ? 0 : cleanRounds + 1;
    onlyOrphansFor = problems.length > 0 && problems.every(isOrphan) ? onlyOrphansFor + 1 : 0;
    if (onlyOrphansFor === checksBeforeRestart && !hasRestarted) {
      hasRestarted = true;
      await restartCollector(problems);
    }
    if (problems.length > 0 && performance.now() > deadline) {
      const evidence = await describeStuck(client, replicas, problems).catch((error) => [String(error)]);
      const lines = [...problems.slice(0, 20), ...restores.describe(), ...evidence];
      throw new Error(`Not converged, with ${problems.length} problems:\n${lines.join("\n")}`);
    }
  }
  service.clearGaps(idsInUse(await client.list(Widget, { namespace: "default" })));
}

const idsInUse = (widgets) => new Set(widgets.flatMap(({ status }) => status?.things ?? []));
const isOrphan = (problem) => problem.endsWith(" is an orphan");

async function findProblems(client, replicas, service) {
  const states = await Promise.all(replicas.map((replica) => replica.ask("state")));
  const unsettled = states.flatMap(({ busy, shards }, at) =>
    busy > 0 || shards !== 4
      ? [`${replicas[at].name} has ${busy} keys queued and ${shards} of 8 shards`]
      : [],
  );
  if (unsettled.length > 0) return unsettled;

  const truth = {};
  try {
    for (const kind of [Widget, ConfigMap, Secret])
      truth[kind.kind] = await client.list(kind, { namespace: "default" });
  } catch (error) {
    return [`the server does not answer: ${error.message}`];
  }
  const cacheProblems = Object.entries(truth).flatMap(([kind, objects]) => {
    const expected = new Set(objects.map(({ metadata }) => `${metadata.uid}@${metadata.resourceVersion}`));
    return replicas
      .filter((_, at) => !isDeepStrictEqual(new Set(states[at].caches[kind]), expected))
      .map(({ name }) => `the ${kind} cache of ${name} differs from the server`);
  });
  return [...cacheProblems, ...objectProblems(truth), ...thingProblems(truth.Widget, service)];
}

function* objectProblems({ Widget: widgets, ConfigMap: configMaps, Secret: secrets }) {
  const byName = new Map(configMaps.map((configMap) => [configMap.metadata.name, configMap]));
  const children = new Map(widgets.map(({ metadata }) => [metadata.uid, { ConfigMap: [], Secret: [] }]));
  for (const child of [...configMaps, ...secrets]) {
    const owner = child.metadata.ownerReferences?.[0];
    if (owner && !children.has(owner.uid)) yield `${child.metadata.name} is an orphan`;
    else if (owner) children.get(owner.uid)[child.kind].push(child);
  }

  for (const widget of widgets) {
    const { name, uid, generation, deletionTimestamp, finalizers } = widget.metadata;
    const { ConfigMap: parts, Secret: keys } = children.get(uid);
    const { things, ...status } = widget.status ?? {};
    const found = parts.map(({ metadata, data }) => ({ metadata: { name: metadata.name }, data }));
    if (deletionTimestamp) yield `${name} is stuck on its finalizer`;
    else if (!finalizers?.includes(finalizerName)) yield `${name} has no finalizer`;
    else if (keys.length !== 1)
      yield `${name} has ${keys.length} keys: ${keys.map(({ metadata }) => `${metadata.name} ${metadata.creationTimestamp}`)}`;
    else if (!isDeepStrictEqual(found, partsOf(widget, byName.get(widget.spec.source))))
      yield `${name} has the wrong parts`;
    else if (!isDeepStrictEqual(status, { key: keys[0].metadata.name, observedGeneration: generation }))
      yield `${name} has an outdated status`;
  }
}

/** Each Widget must have the one thing that its status names for each key, and the service nothing else. */
function* thingProblems(widgets, service) {
  const unclaimed = new Map(service.things.map((thing) => [thing.id, thing]));
  for (const widget of widgets) {
    const { name, uid } = widget.metadata;
    const [keys, ids] = [thingKeysOf(widget), widget.status?.things ?? []];
    if (ids.length > keys.length) yield `${name} names too many outside things`;
    for (const [at, key] of keys.entries()) {
      const thing = unclaimed.get(ids[at]);
      if (thing?.uid === uid && thing.key === key && thing.goneAt === Infinity) unclaimed.delete(thing.id);
      else yield `${name} lacks its outside thing "${key}"`;
    }
  }
  for (const thing of unclaimed.values())
    if (!thing.gap) yield `${thing.name} has leaked the outside thing ${JSON.stringify(thing)}`;
}

/** The first sample is taken after the first round of faults, once lazily loaded code has been paid for. */
export function growthProblems(first, last) {
  const limits = { heapMb: first.heapMb * 1.15 + 3, sockets: first.sockets + 8, timers: first.timers + 8 };
  return Object.entries(limits)
    .filter(([name, limit]) => last[name] > limit)
    .map(([name]) => `${name} grew from ${first[name]} to ${last[name]}`);
}
