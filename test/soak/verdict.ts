import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { ConfigMap, Secret } from "keelson/kinds";
import { finalizerName, partsOf, Widget } from "./operator.js";

const patienceMs = 5 * 60_000;

/** Waits until everything is as it should be and stays so without a write. It throws what is still wrong. */
export async function awaitConvergence(client, replicas) {
  const deadline = performance.now() + patienceMs;
  const writes = () =>
    replicas.flatMap(({ relay }) => relay.writes({ when: ({ resource }) => resource !== "leases" }));
  for (let cleanRounds = 0; cleanRounds < 2;) {
    for (const { relay } of replicas) relay.clearRequests();
    await setTimeout(1000);
    const problems = await findProblems(client, replicas);
    if (writes().length > 0) problems.push("the replicas are still writing");
    cleanRounds = problems.length > 0 ? 0 : cleanRounds + 1;
    if (problems.length > 0 && performance.now() > deadline) {
      throw new Error(
        `Not converged, with ${problems.length} problems:\n${problems.slice(0, 20).join("\n")}`,
      );
    }
  }
}

async function findProblems(client, replicas) {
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
  return [...cacheProblems, ...objectProblems(truth)];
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
    const found = parts.map(({ metadata, data }) => ({ metadata: { name: metadata.name }, data }));
    if (deletionTimestamp) yield `${name} is stuck on its finalizer`;
    else if (!finalizers?.includes(finalizerName)) yield `${name} has no finalizer`;
    else if (keys.length !== 1)
      yield `${name} has ${keys.length} keys: ${keys.map(({ metadata }) => `${metadata.name} ${metadata.creationTimestamp}`)}`;
    else if (!isDeepStrictEqual(found, partsOf(widget, byName.get(widget.spec.source))))
      yield `${name} has the wrong parts`;
    else if (
      !isDeepStrictEqual(widget.status, { key: keys[0].metadata.name, observedGeneration: generation })
    )
      yield `${name} has an outdated status`;
  }
}

/** The first sample is taken after the first round of faults, once lazily loaded code has been paid for. */
export function growthProblems(first, last) {
  const limits = { heapMb: first.heapMb * 1.15 + 3, sockets: first.sockets + 8, timers: first.timers + 8 };
  return Object.entries(limits)
    .filter(([name, limit]) => last[name] > limit)
    .map(([name]) => `${name} grew from ${first[name]} to ${last[name]}`);
}
