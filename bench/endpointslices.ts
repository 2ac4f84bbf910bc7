// Rolls every Pod of many Services while keelson's controller and kube-controller-manager's both publish them.
// docs/endpointslices.md describes the method.
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { Cache, Client, loadConfig, Manager } from "keelson";
import { endpointSliceController } from "keelson/endpointslice";
import { EndpointSlice, Namespace, Node, Pod, Service } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { runtimeEnv } from "../src/cli/manifests/runtime-env.js";
import { inParallel } from "./lib/cluster.js";
import { quantile } from "./lib/results.js";

const { values: flags } = parseArgs({
  options: {
    pods: { type: "string", default: "5000" },
    services: { type: "string", default: "200" },
    rolling: { type: "string", default: "10" },
    rate: { type: "string", default: "100" },
    "batch-ms": { type: "string", default: "0" },
    // How this file starts itself as the controller's process.
    kubeconfig: { type: "string" },
  },
});

function wholeNumber(name, least = 1) {
  if (/^\d+$/.test(flags[name]) && Number(flags[name]) >= least) return Number(flags[name]);
  throw new Error(`--${name} must be a whole number of at least ${least}.`);
}

const serviceCount = wholeNumber("services");
const podCount = wholeNumber("pods", serviceCount);
const [rolling, rate] = [wholeNumber("rolling"), wholeNumber("rate")];
/** Both controllers get this batch period, since batching alone trades writes for latency. */
const batchMs = wholeNumber("batch-ms", 0);
const namespace = "bench";
const nodeCount = 50;
const patienceMs = 120_000;
const range = (count) => Array.from({ length: count }, (_, at) => at);

/** Whether a Pod's endpoint, or its absence, shows a change or a later one. */
const shows = {
  addressed: (endpoint) => endpoint !== undefined,
  ready: (endpoint) => endpoint?.conditions.ready,
  terminating: (endpoint) => !endpoint || endpoint.conditions.terminating,
  gone: (endpoint) => !endpoint,
};

/** What one controller has published, and the Pod changes that it has yet to. */
class Scorecard {
  writes = 0;
  latenciesMs = [];
  #slices = range(serviceCount).map(() => new Map());
  #awaited = range(serviceCount).map(() => new Set());

  constructor(name, managedBy) {
    Object.assign(this, { name, managedBy });
  }

  get isCurrent() {
    return this.#awaited.every(({ size }) => size === 0);
  }

  expect(service, pod, change, at) {
    this.#awaited[service].add({ pod, change, at });
  }

  observe({ type, object }, at) {
    const { name, labels } = object.metadata;
    const service = /^service-(\d+)$/.exec(labels["kubernetes.io/service-name"])?.[1];
    if (!service || labels["endpointslice.kubernetes.io/managed-by"] !== this.managedBy) return;
    this.writes++;
    this.#slices[service].set(name, type === "delete" ? [] : (object.endpoints ?? []));
    const endpoints = [...this.#slices[service].values()].flat();
    const byPod = new Map(endpoints.map((endpoint) => [endpoint.targetRef.name, endpoint]));
    for (const awaited of this.#awaited[service]) {
      if (!shows[awaited.change](byPod.get(awaited.pod))) continue;
      this.latenciesMs.push(at - awaited.at);
      this.#awaited[service].delete(awaited);
    }
  }

  reset() {
    Object.assign(this, { writes: 0, latenciesMs: [] });
  }

  get row() {
    const at = (part) => Math.round(quantile(this.latenciesMs, part));
    return {
      "batch ms": batchMs,
      changes: this.latenciesMs.length,
      writes: this.writes,
      "p50 ms": at(0.5),
      "p90 ms": at(0.9),
      "p99 ms": at(0.99),
      "max ms": at(1),
    };
  }
}

async function untilCurrent(cards) {
  const deadline = performance.now() + patienceMs;
  for (let behind; (behind = cards.find(({ isCurrent }) => !isCurrent)); await sleep(50)) {
    if (performance.now() > deadline) throw new Error(`${behind.name} has not published every change.`);
  }
  // Longer than kube-controller-manager's first retry, so that trailing writes are counted.
  await sleep(2000);
}

/** Plays the scheduler, the kubelets and the Deployment controller. */
function actorsFor(client, cards) {
  let serial = 0;
  const setStatus = (name, status) =>
    client.patch(Pod, { namespace, name }, { merge: { status } }, { subresource: "status" });
  const readiness = (status) => [{ type: "Ready", status, lastTransitionTime: new Date().toISOString() }];
  const address = () => {
    const ip = `10.${64 + (++serial >> 16)}.${(serial >> 8) & 255}.${serial & 255}`;
    return { phase: "Running", podIP: ip, podIPs: [{ ip }] };
  };
  const steps = {
    created: (name, service) =>
      client.create(Pod, {
        metadata: { namespace, name, labels: { app: `service-${service}` } },
        spec: {
          nodeName: `node-${++serial % nodeCount}`,
          containers: [{ name: "web", image: "web", ports: [{ name: "http", containerPort: 8080 }] }],
        },
      }),
    addressed: (name) => setStatus(name, { ...address(), conditions: readiness("False") }),
    ready: (name) => setStatus(name, { conditions: readiness("True") }),
    terminating: (name) => client.delete(Pod, { namespace, name }),
    gone: (name) => client.delete(Pod, { namespace, name }, { gracePeriodSeconds: 0 }),
  };

  let nextTurnAt = 0;
  return {
    async seed(name, service) {
      await steps.created(name, service);
      for (const card of cards) card.expect(service, name, "ready", performance.now());
      await setStatus(name, { ...address(), conditions: readiness("True") });
    },
    async step(change, name, service) {
      nextTurnAt = Math.max(nextTurnAt + 1000 / rate, performance.now());
      await sleep(Math.max(0, nextTurnAt - performance.now()));
      const sentAt = performance.now();
      if (change in shows) for (const card of cards) card.expect(service, name, change, sentAt);
      await steps[change](name, service);
    },
  };
}

async function measure(cluster, cache) {
  const { client } = cluster;
  const cards = [
    new Scorecard("keelson", "keelson.bench"),
    new Scorecard("kube-controller-manager", "endpointslice-controller.k8s.io"),
  ];
  const actors = actorsFor(client, cards);
  const replicasOf = (service) => range(Math.ceil((podCount - service) / serviceCount));

  console.error(`Creating ${podCount} Pods and ${serviceCount} Services`);
  await client.create(Namespace, { metadata: { name: namespace } });
  const slices = cache.informer(EndpointSlice, { namespace });
  await slices.synced;
  slices.subscribe((event) => {
    const at = performance.now();
    for (const card of cards) card.observe(event, at);
  });
  await inParallel(nodeCount, 8, (at) =>
    client.create(Node, {
      metadata: { name: `node-${at}`, labels: { "topology.kubernetes.io/zone": `zone-${at % 3}` } },
    }),
  );
  await inParallel(serviceCount, 8, async (service) => {
    const name = `service-${service}`;
    for (const replica of replicasOf(service)) await actors.seed(`old-${service}-${replica}`, service);
    const spec = { selector: { app: name }, ports: [{ port: 80, targetPort: "http" }] };
    await client.create(Service, { metadata: { namespace, name }, spec });
  });
  await untilCurrent(cards);
  for (const card of cards) card.reset();

  console.error(`Rolling ${rolling} Services at a time, at up to ${rate} Pod writes a second`);
  const beganAt = performance.now();
  await inParallel(serviceCount, rolling, async (service) => {
    const replicas = replicasOf(service).length;
    // A quarter at a time, as a Deployment surges by default.
    await inParallel(replicas, Math.ceil(replicas / 4), async (replica) => {
      for (const change of ["created", "addressed", "ready"])
        await actors.step(change, `new-${service}-${replica}`, service);
      for (const change of ["terminating", "gone"])
        await actors.step(change, `old-${service}-${replica}`, service);
    });
  });
  const seconds = (performance.now() - beganAt) / 1000;
  await untilCurrent(cards);
  console.log(`${podCount * 5} Pod writes in ${seconds.toFixed(1)} s`);
  console.table(Object.fromEntries(cards.map(({ name, row }) => [name, row])));
  const [ours, theirs] = cards.map(({ row }) => row);
  const ratio = (figure) => (ours[figure] / theirs[figure]).toFixed(2);
  console.log(
    `keelson has ${ratio("writes")} times the writes, ${ratio("p50 ms")} times the p50 and ${ratio("p90 ms")} times the p90.`,
  );
  if ((podCount * 5) / seconds < 0.8 * rate)
    console.log(
      "The Pod writes fell well short of --rate. If the machine was saturated, lower it and run again.",
    );
}

async function runController() {
  const orphaned = new AbortController();
  process.once("disconnect", () => orphaned.abort());
  const manager = new Manager({ config: await loadConfig({ kubeconfig: flags.kubeconfig }) });
  manager.add(endpointSliceController({ managedBy: "keelson.bench", batchMs, workers: 5 }));
  await manager.run({ signal: orphaned.signal });
}

async function runBenchmark() {
  const cluster = await startCluster({
    controllerManager: {
      controllers: ["endpointslice"],
      args: [
        "--kube-api-qps=100000",
        "--kube-api-burst=100000",
        "--concurrent-service-endpoint-syncs=5",
        `--endpointslice-updates-batch-period=${batchMs}ms`,
      ],
    },
  });
  // Its own process, so that it shares no event loop with the stopwatch.
  const controller = fork(
    new URL(import.meta.url),
    [...process.argv.slice(2), "--kubeconfig", cluster.kubeconfigPath],
    { env: { ...process.env, ...runtimeEnv } },
  );
  const exited = once(controller, "exit");
  const observer = new Client({ config: cluster.config });
  const cache = new Cache(observer);
  try {
    if (!cluster.hasControllerManager)
      throw new Error("This needs kube-controller-manager. See docs/testing.md.");
    await measure(cluster, cache);
  } finally {
    if (controller.connected) controller.disconnect();
    await Promise.all([exited, cache.close()]);
    await observer.close();
    await cluster.stop();
  }
}

await (flags.kubeconfig ? runController() : runBenchmark());
