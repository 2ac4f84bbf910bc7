import { EndpointSlice, Node, Pod, Service } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import {
  addressesOf,
  ipv4,
  managedByLabel,
  podStatus,
  serviceNameLabel,
  topologyMode,
  triggerTime,
} from "./fixtures.js";
import { setUp, sliceWrites } from "./published-service.js";

const cluster = useCluster();

test("it follows a Pod through its life with one write a change, and is not woken by them", async () => {
  const world = await setUp(cluster);
  const conditions = async () => (await world.endpoint())?.conditions;
  await world.setStatus(1, podStatus([ipv4(1)], false));
  await expect.poll(conditions).toEqual({ ready: false, serving: false, terminating: false });
  await world.client.delete(Pod, world.ref("pod-1"));
  await expect.poll(conditions).toEqual({ ready: false, serving: false, terminating: true });
  await world.setStatus(1, { phase: "Succeeded" });
  await world.published([]);
  expect(world.relay.writes(sliceWrites).map(({ verb }) => verb)).toEqual([
    "create",
    ...Array(3).fill("update"),
  ]);
  expect(world.runs).toHaveLength(4);
  expect(world.logger.text("warn", "error")).toBe("");
});

test("a change runs only the Services that it can show in", async () => {
  const world = await setUp(cluster);
  for (const name of ["db", "idle"]) await world.addService(name);
  await expect.poll(() => world.slices("idle")).toHaveLength(1);
  await expect.poll(() => world.slices("db")).toHaveLength(1);
  world.runs.length = 0;

  await world.client.patch(Node, world.namespace, { merge: { metadata: { annotations: { beat: "1" } } } });
  await world.patch(Pod, "pod-1", { metadata: { annotations: { note: "1" } } });
  await world.addPod(2, { app: "db" });
  await world.published([2], "db");
  expect(world.runs).toEqual(["db"]);

  await world.patch(Pod, "pod-2", { metadata: { labels: { app: "web" } } });
  await world.published([1, 2]);
  await world.published([], "db");
  expect(world.runs.sort()).toEqual(["db", "db", "web"]);
});

test("a restart writes nothing", async () => {
  const world = await setUp(cluster);
  await world.stop();
  await world.start();
  await expect.poll(() => world.runs).toHaveLength(2);
  await world.stop();
  expect(world.relay.writes(sliceWrites)).toHaveLength(1);
});

test("the trigger time is the Service's creation, then the readiness change, and else absent", async () => {
  const world = await setUp(cluster);
  const time = async () => (await world.slice()).metadata.annotations?.[triggerTime];
  expect(await time()).toBe((await world.client.get(Service, world.ref("web"))).metadata.creationTimestamp);

  const failures = world.relay.fail(sliceWrites, 500);
  await world.setStatus(1, podStatus([ipv4(1)], false, "2031-01-01T00:00:00Z"));
  await expect.poll(() => failures.hits).toBeGreaterThan(0);
  await expect.poll(world.events).toContainEqual(expect.stringMatching(/^FailedToUpdateEndpointSlices/));
  failures();
  await expect.poll(time).toBe("2031-01-01T00:00:00Z");

  await world.patch(Service, "web", { metadata: { labels: { tier: "1" } } });
  await expect.poll(time).toBeUndefined();
});

test("batchMs holds Pod changes back, and a Service's change brings them along", async () => {
  const world = await setUp(cluster, { batchMs: 3_600_000 });
  await world.addPod(2);
  await world.addPod(3);
  // Once another Service shows the last Pod, the controller has heard of both.
  await expect
    .poll(async () => {
      await world.client.apply(
        Service,
        {
          metadata: { ...world.ref("twin"), annotations: { at: String(performance.now()) } },
          spec: { selector: { app: "web" }, ports: [{ port: 80 }] },
        },
        { fieldManager: "test" },
      );
      return addressesOf(await world.slices("twin"));
    })
    .toHaveLength(3);
  expect(addressesOf(await world.slices())).toEqual([ipv4(1)]);

  await world.patch(Service, "web", { metadata: { labels: { tier: "1" } } });
  await world.published([1, 2, 3]);
  expect((await world.slice()).metadata.generation).toBe(2);
});

test("options choose the Services, their Pods and the addresses", async () => {
  const world = await setUp(cluster, {
    serves: ({ metadata }) => !metadata.labels?.off,
    selector: ({ metadata, spec }) => metadata.annotations?.pods ?? spec.selector,
    addresses: ({ metadata, status }) => [metadata.annotations?.ip ?? status.podIP],
  });
  await world.addService("second", { selector: undefined }, { annotations: { pods: "app in (web,db)" } });
  await world.published([1], "second");
  await world.patch(Pod, "pod-1", { metadata: { annotations: { ip: ipv4(7) } } });
  await world.published([7], "second");
  await world.patch(Service, "second", { metadata: { labels: { off: "true" } } });
  await expect.poll(() => world.slices("second")).toEqual([]);
});

test("a selector that requires nothing publishes no Pods, and a malformed one waits for a change", async () => {
  const selectors = { blank: " ", unset: { matchLabels: undefined }, empty: { matchExpressions: [] } };
  const world = await setUp(cluster, {
    selector: ({ metadata, spec }) => selectors[metadata.name] ?? metadata.annotations?.pods ?? spec.selector,
    workers: 1,
  });
  for (const name of Object.keys(selectors)) await world.addService(name);
  await world.addService("typo", {}, { annotations: { pods: "app in (web" } });
  await expect.poll(world.events).toContainEqual(expect.stringMatching(/^FailedToUpdate.*label selector/));
  await world.patch(Service, "typo", { metadata: { annotations: { pods: "app in (web)" } } });
  await world.published([1], "typo");
  expect(world.runs.filter((name) => name === "typo")).toHaveLength(2);
  for (const name of Object.keys(selectors)) expect(await world.slices(name)).toEqual([]);
});

test.each([
  ["loses its selector", { selector: null }],
  ["becomes ExternalName", { type: "ExternalName", externalName: "example.com", clusterIP: "" }],
])("a Service that %s keeps its slices as they are", async (_, spec) => {
  const world = await setUp(cluster);
  const before = await world.slices();
  await world.patch(Service, "web", { spec, metadata: { labels: { tier: "1" } } });
  await expect.poll(() => world.runs).toHaveLength(2);
  await world.stop();
  expect(await world.slices()).toEqual(before);
});

test("a terminating Service's endpoints stay current", async () => {
  const world = await setUp(cluster, {}, { finalizers: ["example.com/load-balancer"] });
  await world.client.delete(Service, world.ref("web"));
  await world.addPod(2);
  await world.published([1, 2]);
});

test("a slice whose service-name label changes is replaced for one Service and removed from the other", async () => {
  const world = await setUp(cluster);
  await world.addService("db");
  await expect.poll(() => world.slices("db")).toHaveLength(1);
  const { name } = (await world.slice()).metadata;
  await world.patch(EndpointSlice, name, { metadata: { labels: { [serviceNameLabel]: "db" } } });
  await expect.poll(() => world.client.get(EndpointSlice, world.ref(name))).toBeUndefined();
  await world.published([1]);
});

test("a slice that another manager takes just before our write is left to it", async () => {
  const world = await setUp(cluster);
  const { name } = (await world.slice()).metadata;
  let taken;
  world.relay.beforeRequest({ ...sliceWrites, times: 1 }, async () => {
    taken = await world.patch(EndpointSlice, name, { metadata: { labels: { [managedByLabel]: "other" } } });
  });
  await world.addPod(2);
  await world.published([1, 2]);
  expect(await world.client.get(EndpointSlice, world.ref(name))).toEqual(taken);
});

test("a slice that is deleted just before our write is replaced without an error", async () => {
  const world = await setUp(cluster);
  const { metadata } = await world.slice();
  world.relay.beforeRequest({ ...sliceWrites, times: 1 }, () => world.client.delete(EndpointSlice, metadata));
  await world.addPod(2);
  await world.published([1, 2]);
  expect(world.logger.text("error")).toBe("");
});

test("neither a lagging watch nor a lost reply makes a second slice", async () => {
  const world = await setUp(cluster);
  world.relay.holdEvents({ resource: "endpointslices" });
  const lost = world.relay.loseReplies({ ...sliceWrites, times: 1 });
  await world.addService("twin", { selector: { app: "web" } });
  await expect.poll(() => lost.hits).toBe(1);
  await world.addPod(2);
  await world.published([1, 2], "twin");
  expect(world.relay.writes({ ...sliceWrites, verb: "create" })).toHaveLength(2);
});

test("hints that cannot be given are explained in an Event", async () => {
  const world = await setUp(cluster, {}, { annotations: { [topologyMode]: "Auto" } });
  await expect.poll(world.events).toContainEqual(expect.stringMatching(/^TopologyAwareHintsDisabled: IPv4/));
});
