// How far sharding scales I/O-bound work: one replica against three, as real processes on a real API server.
// Each reconcile waits for an outside service and applies one child. A round changes what all of them read.

import { fork } from "node:child_process";
import { once } from "node:events";
import { availableParallelism, loadavg } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { defineController, loadConfig, Manager } from "keelson";
import { ConfigMap, Lease, Namespace, Secret } from "keelson/kinds";

const namespaces = 200;
const objectsEach = 10;
const objects = namespaces * objectsEach;
const outsideMs = 200;
const workers = 8;
/** The manager's default. The replicas are not told it. */
const shards = 32;
const targets = { ratio: 2.7, share: 0.45 };
const labels = { bench: "sharding" };
const roundRef = { namespace: "default", name: "round" };
const limitMs = 600_000;

async function runReplica({ kubeconfig, sharding }) {
  const done = new Map();
  const controller = defineController({
    name: "bench",
    for: { resource: ConfigMap, labels },
    owns: [Secret],
    reads: [{ resource: ConfigMap, namespace: roundRef.namespace }],
    workers,
    async reconcile({ metadata: { namespace, name } }, ctx) {
      const { round, waitMs } = (await ctx.get(ConfigMap, roundRef)).data;
      await sleep(Number(waitMs), undefined, { signal: ctx.signal });
      await ctx.apply(Secret, { metadata: { name, annotations: { round } } });
      done.set(round, (done.get(round) ?? new Set()).add(`${namespace}/${name}`));
    },
  });
  const report = (...details) => console.error(details.at(-1));
  const logger = { debug() {}, info() {}, warn: report, error: report, child: () => logger };
  const manager = new Manager({ config: await loadConfig({ kubeconfig }), sharding, logger }).add(controller);
  const parentGone = new AbortController();
  process.once("disconnect", () => parentGone.abort());
  process.on("message", ({ round, wantsHeld }) => {
    const held = wantsHeld && manager.engine.list()[0].informer(Secret).list().length;
    process.send({ done: done.get(round)?.size ?? 0, held });
  });
  process.send("ready");
  await manager.run({ signal: parentGone.signal });
}

function sum(numbers) {
  return numbers.reduce((total, each) => total + each, 0);
}

async function until(what, isDone, everyMs) {
  const deadline = performance.now() + limitMs;
  while (!(await isDone())) {
    if (performance.now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
    await sleep(everyMs);
  }
}

/**
 * The rate at which a settled group works off one round, and the share of the children that each replica caches.
 * A round lasts as long as its busiest replica works, so the split of the keys puts a ceiling on the speed-up.
 * What falls short of that is lost to the cores that the replicas share with the API server.
 */
async function measure({ client, kubeconfigPath }, count, by) {
  const name = `${by}-${count}`;
  const settings = { kubeconfig: kubeconfigPath, sharding: { name, by } };
  const setRound = (round, waitMs) =>
    client.apply(
      ConfigMap,
      { metadata: roundRef, data: { round, waitMs: `${waitMs}` } },
      { fieldManager: "bench" },
    );
  await setRound("settling", 0);
  const replicas = Array.from({ length: count }, () =>
    fork(fileURLToPath(import.meta.url), [JSON.stringify(settings)]),
  );
  const exits = replicas.map((replica) => once(replica, "exit"));
  const crashed = Promise.race(exits).then(() => Promise.reject(new Error("A replica exited.")));
  crashed.catch(() => {});
  const replies = () =>
    Promise.race([
      crashed,
      Promise.all(replicas.map(async (replica) => (await once(replica, "message"))[0])),
    ]);
  const ask = (question) => {
    for (const replica of replicas) replica.send(question);
    return replies();
  };
  const playRound = async (round, waitMs) => {
    await setRound(round, waitMs);
    const beganAt = performance.now();
    const done = async () => sum((await ask({ round })).map((reply) => reply.done));
    await until(`the round "${round}"`, async () => (await done()) >= objects, 25);
    return objects / ((performance.now() - beganAt) / 1000);
  };
  const isEven = async () => {
    const leases = await client.list(Lease, { labels: { "keelson.dev/sharding": name } });
    const held = new Map();
    for (const { metadata, spec } of leases) {
      if (metadata.name.includes("-shard-") && spec.holderIdentity)
        held.set(spec.holderIdentity, (held.get(spec.holderIdentity) ?? 0) + 1);
    }
    const counts = [...held.values()];
    return held.size === count && sum(counts) === shards && Math.max(...counts) - Math.min(...counts) <= 1;
  };

  try {
    await replies();
    await until("even shares", isEven, 250);
    await playRound("warm-up", 0);
    const rate = await playRound("measured", outsideMs);
    const last = await ask({ round: "measured", wantsHeld: true });
    const worked = last.map(({ done }) => done);
    // A shard that moves is run twice, and the round would seem to be over too soon.
    if (sum(worked) !== objects) throw new Error("Shards moved during the round. Try a quieter machine.");
    return { rate, ceiling: objects / Math.max(...worked), shares: last.map(({ held }) => held / objects) };
  } finally {
    for (const replica of replicas) if (replica.connected) replica.disconnect();
    await Promise.all(exits);
  }
}

async function main() {
  const { startCluster } = await import("keelson/testing");
  const cluster = await startCluster({ controllerManager: false });
  try {
    for (let at = 0; at < namespaces; at++) {
      const namespace = `tenant-${at}`;
      await cluster.client.create(Namespace, { metadata: { name: namespace } });
      const create = (_, each) =>
        cluster.client.create(ConfigMap, { metadata: { namespace, name: `object-${each}`, labels } });
      await Promise.all(Array.from({ length: objectsEach }, create));
    }
    console.log(
      `${objects} objects in ${namespaces} namespaces, ${shards} shards, ${workers} workers a replica, ` +
        `${outsideMs} ms of outside I/O and one write a reconcile`,
    );
    const results = [];
    for (const [count, by] of [
      [1, "key"],
      [3, "key"],
      [3, "namespace"],
    ]) {
      const { rate, ceiling, shares } = await measure(cluster, count, by);
      results.push({ rate, shares });
      const held = shares.map((share) => `${(share * 100).toFixed(1)}%`).join(", ");
      const ratio = (rate / results[0].rate).toFixed(2);
      console.log(
        `${count} by ${by}: ${rate.toFixed(1)} reconciles/s, ${ratio} times one ` +
          `(the split allows ${ceiling.toFixed(2)}), caching ${held}`,
      );
    }
    const [one, byKey, byNamespace] = results;
    const verdicts = [
      [`three replicas by key reach ${targets.ratio} times one`, byKey.rate / one.rate >= targets.ratio],
      [
        `by namespace each caches at most ${targets.share * 100}%`,
        Math.max(...byNamespace.shares) <= targets.share,
      ],
    ];
    for (const [target, isMet] of verdicts) console.log(`${isMet ? "Met" : "MISSED"}: ${target}`);
    console.log(`Load average ${loadavg()[1].toFixed(1)} on ${availableParallelism()} cores`);
    if (!verdicts.every(([, isMet]) => isMet)) process.exitCode = 1;
  } finally {
    await cluster.stop();
  }
}

await (process.send ? runReplica(JSON.parse(process.argv[2])) : main());
