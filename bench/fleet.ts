// What a fleet costs as it grows, and what its dead half does to the rest. There is one real API server, reached through
// 200 loopback relays as 200 clusters, so this measures the operator and says nothing about 200 servers or a real network.
// docs/performance.md has the figures.
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { defineController, Manager } from "keelson";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { silence } from "../src/core/logger.js";
import { benchCluster, inParallel } from "./lib/cluster.js";

const most = 200;
const heapKb = () => (globalThis.gc(), globalThis.gc(), process.memoryUsage().heapUsed / 1e3);
const cpuMs = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e3;
const round = (value) => Number(value.toPrecision(3));

await using cluster = await benchCluster([]);
const { client } = cluster;
const relays = fork(new URL("lib/relays.ts", import.meta.url), [cluster.config.server, String(most)]);
const [ports] = await once(relays, "message");

for (const name of ["small", "owners", "children"]) await client.create(Namespace, { metadata: { name } });
await inParallel(5, 5, (at) =>
  client.create(ConfigMap, { metadata: { namespace: "small", name: `c-${at}` } }),
);

function managerOf(count, namespace, controller) {
  const clusters = ports.slice(0, count).map((port, at) => ({
    name: `c-${at}`,
    config: { ...cluster.config, server: `https://127.0.0.1:${port}` },
  }));
  async function* source() {
    yield clusters;
  }
  const fleet = { source, namespace, home: "bench" };
  return new Manager({ config: cluster.config, namespace: "owners", fleet, logger: silence }).add(controller);
}

async function until(isDone) {
  while (!isDone()) await setTimeout(5);
}

/** One controller runs in every cluster, over five ConfigMaps in each. */
async function growth(count) {
  let runs = 0;
  const reconcile = () => void runs++;
  const [heapBefore, cpuBefore] = [heapKb(), cpuMs()];
  const controller = defineController({ name: "everywhere", for: ConfigMap, runsIn: "fleet", reconcile });
  await using manager = managerOf(count, "small", controller);
  await manager.start();
  await until(() => runs >= 5 * count);
  const cpuAtStart = cpuMs();
  await setTimeout(24_000);
  const cpuAfterIdle = cpuMs();
  for (let change = 1; change <= 50; change++) {
    await client.patch(
      ConfigMap,
      { namespace: "small", name: "c-0" },
      { merge: { data: { at: `${count}-${change}` } } },
    );
    await until(() => runs >= (5 + change) * count);
  }
  const cpuAfterChanges = cpuMs();
  return {
    clusters: count,
    "heap, KB a cluster": round((heapKb() - heapBefore) / count),
    "CPU to start, ms a cluster": round((cpuAtStart - cpuBefore) / count),
    "idle CPU, ms a cluster a minute": round(((cpuAfterIdle - cpuAtStart) * 2.5) / count),
    "CPU for a change, ms a cluster": round((cpuAfterChanges - cpuAfterIdle) / 50 / count),
  };
}

/**
 * Each owner at home has a child in one cluster. Owners change in turn, 20 a second, those of dead clusters too. As the
 * clusters are one server, each also hears of all the others' children, which a real fleet would be spared.
 */
async function outage() {
  const changedAt = new Map();
  let latencies = [];
  const controller = defineController({
    name: "hub",
    for: ConfigMap,
    fleet: { owns: [Secret] },
    async reconcile({ metadata: { name }, data }, ctx) {
      const member = await ctx.cluster(name);
      await member.apply(Secret, { metadata: { namespace: "children", name }, stringData: data });
      const since = changedAt.get(`${name} ${data.change}`);
      if (changedAt.delete(`${name} ${data.change}`)) latencies.push(performance.now() - since);
    },
  });
  let changes = 0;
  const change = (at) => {
    const [name, data] = [`c-${at}`, { change: String(++changes) }];
    // The odd clusters are the ones that die, and only the even ones are ever measured.
    if (at % 2 === 0) changedAt.set(`${name} ${data.change}`, performance.now());
    return client.apply(
      ConfigMap,
      { metadata: { namespace: "owners", name }, data },
      { fieldManager: "bench" },
    );
  };
  const phase = async (name, seconds) => {
    latencies = [];
    const [began, sent] = [performance.now(), []];
    for (let at = 0; at < seconds * 20; at++) {
      sent.push(change(at % most));
      await setTimeout(Math.max(0, began + (at + 1) * 50 - performance.now()));
    }
    await Promise.all(sent);
    await Promise.race([until(() => changedAt.size === 0), setTimeout(15_000)]);
    // A change that a later one overtook is counted as waiting until now.
    for (const since of changedAt.values()) latencies.push(performance.now() - since);
    changedAt.clear();
    const sorted = latencies.sort((a, b) => a - b);
    const at = (share) => round(sorted[Math.ceil(share * sorted.length) - 1]);
    return {
      phase: name,
      samples: sorted.length,
      "p50, ms": at(0.5),
      "p99, ms": at(0.99),
      "worst, ms": at(1),
    };
  };

  await using manager = managerOf(most, "children", controller);
  await manager.start();
  await phase("warming up", 15);
  const healthy = await phase("all healthy", 30);
  relays.send(ports.flatMap((_, at) => (at % 2 ? [at] : [])));
  await once(relays, "message");
  return [healthy, await phase("the first 20 s of the outage", 20), await phase("the next 30 s", 30)];
}

try {
  // The first to run also pays for the code that is loaded and compiled on first use.
  await growth(20);
  console.table([await growth(20), await growth(most)]);
  console.table(await outage());
} finally {
  relays.disconnect();
}
