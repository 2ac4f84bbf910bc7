// Runs the controller beside kube-controller-manager's. DIFFERENTIAL_SEEDS=100 tries more worlds.
import { Client, Manager } from "keelson";
import { endpointSliceController, planEndpointSlices } from "keelson/endpointslice";
import { EndpointSlice, Event, Namespace, Node, Pod, Service } from "keelson/kinds";
import { startCluster, startRelay } from "keelson/testing";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { recordingLogger } from "../support/recording-logger.js";
import {
  endpointsOf,
  hintCounts,
  ipv4,
  managedBy,
  managedByLabel,
  node,
  podStatus,
  range,
  serviceNameLabel,
  topologyMode,
  writesOf,
} from "./fixtures.js";
import { randomWorld } from "./random-world.js";

// A world takes hundreds of requests in a row and eight waits, each with a time limit of its own.
vi.setConfig({ testTimeout: 600_000 });

const upstream = "endpointslice-controller.k8s.io";
const maxEndpointsPerSlice = 4;
const seeds = range(Number(process.env.DIFFERENTIAL_SEEDS ?? 2), 1);
const slowly = { interval: 200 };

let cluster;
let client;
let nudges = 0;

beforeAll(async () => {
  cluster = await startCluster({
    apiServer: { args: ["--service-cluster-ip-range=10.0.0.0/16,fd00:2::/112"] },
    controllerManager: {
      controllers: ["endpointslice"],
      args: [`--max-endpoints-per-slice=${maxEndpointsPerSlice}`],
    },
  });
  // The server warns about some of the random Pods' ports.
  client = new Client({ config: cluster.config, logger: recordingLogger() });
});
afterAll(async () => {
  await client?.close();
  await cluster?.stop();
});

async function startInNewNamespace(config = cluster.config) {
  const namespace = (await client.create(Namespace, { metadata: { generateName: "world-" } })).metadata.name;
  const logger = recordingLogger();
  const manager = new Manager({ config, namespace, logger });
  onTestFinished(async () => {
    await manager.stop();
    for (const kind of [Service, Node]) await client.deleteAll(kind, kind === Node ? {} : { namespace });
  });
  await manager.add(endpointSliceController({ managedBy, maxEndpointsPerSlice })).start();
  return { namespace, logger, manager };
}

const isSkipped = ({ spec }) => !spec.selector || spec.type === "ExternalName";
const slicesOf = (namespace, manager) =>
  client.list(EndpointSlice, { namespace, labels: { [managedByLabel]: manager } });

/** Kubernetes' controller misses changes of Nodes and of a Pod's phase until its Service is next touched. */
const nudge = ({ metadata }) =>
  client.patch(Service, metadata, { merge: { metadata: { annotations: { nudge: String(++nudges) } } } });

/** What a reader of a Service's slices learns. Names, order, packing and Auto's choice of zone are left out. */
function meaningOf(service, all) {
  const { name, uid, annotations } = service.metadata;
  const slices = all
    .filter(({ metadata }) => metadata.labels[serviceNameLabel] === name)
    // No garbage collector runs here to remove an earlier namesake's.
    .filter(({ metadata }) => !isSkipped(service) || metadata.ownerReferences[0].uid === uid);
  const meaning = {};
  for (const { addressType, metadata, ports, endpoints } of slices) {
    const { [managedByLabel]: manager, ...labels } = metadata.labels;
    meaning[`${addressType} ${JSON.stringify(labels)}`] = true;
    for (const { hints, ...endpoint } of endpoints ?? []) {
      (meaning[endpoint.addresses.join()] ??= []).push({
        ...endpoint,
        addressType,
        ports: (ports ?? []).toSorted((a, b) => a.name.localeCompare(b.name)),
        owners: metadata.ownerReferences,
        generateName: metadata.generateName,
        hints: annotations[topologyMode] === "Auto" ? hints?.forZones?.length : hints,
      });
    }
  }
  return meaning;
}

/** Our slices once they need no more writes. Nothing nudges this controller, so a missed change would show. */
async function settledSlices(namespace, services) {
  const nodes = await client.list(Node);
  const allPods = await client.list(Pod, { namespace });
  let slices;
  const unsettled = async () => {
    slices = await slicesOf(namespace, managedBy);
    const isBehind = (service) => {
      const pods = allPods.filter(({ metadata }) =>
        Object.entries(service.spec.selector).every(([key, value]) => metadata.labels[key] === value),
      );
      const inputs = { service, pods, nodes, slices, managedBy, maxEndpointsPerSlice };
      return writesOf(planEndpointSlices(inputs)).some(Boolean);
    };
    return services.filter((service) => !isSkipped(service) && isBehind(service));
  };
  await expect.poll(unsettled, slowly).toEqual([]);
  return slices;
}

test.for(seeds)("the published endpoints agree in world %i", async (seed, { skip }) => {
  skip(!cluster.hasControllerManager, "kube-controller-manager is not installed");
  const { namespace, logger } = await startInNewNamespace();
  const world = randomWorld(client, namespace, seed);
  await world.populate();

  let compared = 0;
  for (const changes of [0, 30, 30, 3]) {
    await world.churn(changes);
    const services = await client.list(Service, { namespace });
    const meanings = (slices) =>
      Object.fromEntries(services.map((service) => [service.metadata.name, meaningOf(service, slices)]));
    const ours = await settledSlices(namespace, services);
    const theirs = async () => {
      await Promise.all(services.map(nudge));
      return meanings(await slicesOf(namespace, upstream));
    };
    await expect.poll(theirs, slowly).toEqual(meanings(ours));
    compared += endpointsOf(ours).length;
  }
  expect(compared).toBeGreaterThan(0);
  expect(logger.text("error")).toBe("");
});

test("Auto hints divide endpoints among zones alike, and follow the Nodes", async ({ skip }) => {
  skip(!cluster.hasControllerManager, "kube-controller-manager is not installed");
  const { namespace } = await startInNewNamespace();
  for (const [zone, cpu] of Object.entries({ east: "7", west: "4100m", north: "2" }))
    await client.create(Node, node(zone, zone, { cpu }));
  for (const at of range(20)) {
    const { metadata } = await client.create(Pod, {
      metadata: { namespace, name: `pod-${at}`, labels: { app: "web" } },
      spec: { nodeName: at < 15 ? "north" : "west", containers: [{ name: "main", image: "web" }] },
    });
    await client.patch(
      Pod,
      metadata,
      { merge: { status: podStatus([ipv4(at)]) } },
      { subresource: "status" },
    );
  }
  const service = await client.create(Service, {
    metadata: { namespace, name: "web" },
    spec: { selector: { app: "web" }, ports: [{ port: 80 }] },
  });
  const hinted = async (manager) => hintCounts(await slicesOf(namespace, manager));
  // Both must know every Pod first, since hints that are good enough are kept.
  for (const manager of [managedBy, upstream])
    await expect.poll(async () => endpointsOf(await slicesOf(namespace, manager))).toHaveLength(20);

  const annotations = { [topologyMode]: "Auto" };
  await client.patch(Service, service.metadata, { merge: { metadata: { annotations } } });
  for (const manager of [managedBy, upstream])
    await expect.poll(() => hinted(manager)).toEqual({ east: 10, west: 6, north: 4 });

  await client.create(Node, node("zoneless"));
  for (const manager of [managedBy, upstream]) await expect.poll(() => hinted(manager)).toEqual({});
  const ourEvents = async () =>
    (await client.list(Event, { namespace }))
      .filter(({ note, message }) => (note ?? message).startsWith("IPv4 endpoints"))
      .map(({ reason }) => reason)
      .sort();
  await expect.poll(ourEvents).toEqual(["TopologyAwareHintsDisabled", "TopologyAwareHintsEnabled"]);
});

// Here, because no namespace controller runs to empty the namespace.
test("a create that a terminating namespace refuses is no failure", async () => {
  const relay = await startRelay(cluster.config);
  onTestFinished(() => relay.stop());
  const { namespace, logger, manager } = await startInNewNamespace(relay.config);
  const spec = { selector: { app: "web" }, ports: [{ port: 80 }] };
  const deletion = relay.beforeRequest({ resource: "endpointslices", verb: "create" }, async () => {
    await client.delete(Namespace, namespace);
    // Admission learns of the deletion a moment later.
    const probe = { metadata: { namespace, name: "probe" }, spec };
    await expect
      .poll(() => client.create(Service, probe, { dryRun: true }).catch(({ code }) => code))
      .toBe(403);
  });
  await client.create(Service, { metadata: { namespace, name: "web" }, spec });
  await expect.poll(() => relay.writes({ resource: "endpointslices" })).toMatchObject([{ status: 403 }]);
  await manager.stop();
  expect([deletion.hits, logger.text("error")]).toEqual([1, ""]);
});
