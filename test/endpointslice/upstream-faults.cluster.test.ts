// The known faults of Kubernetes' own controller, none of which this one may share.
import { EndpointSlice, Node, Service } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { managedBy, managedByLabel, triggerTime, zoneLabel } from "./fixtures.js";
import { setUp, sliceWrites } from "./published-service.js";

const cluster = useCluster();

test("a deletion that overtakes the reply to the create does not block the Service", async () => {
  const world = await setUp(cluster);
  const held = world.relay.holdReplies({ ...sliceWrites, times: 1 });
  await world.addService("twin", { selector: { app: "web" } });
  await world.published([1], "twin");
  await world.client.delete(EndpointSlice, (await world.slices("twin"))[0].metadata);
  // Events keep their order, so the repair of a later deletion shows that the first has been seen.
  await world.client.delete(EndpointSlice, (await world.slice()).metadata);
  await world.published([1]);
  held();
  await world.published([1], "twin");
});

test("nor does a removed managed-by label, and the slice is adopted again with it", async () => {
  const world = await setUp(cluster);
  const { name } = (await world.slice()).metadata;
  const released = await world.patch(EndpointSlice, name, {
    metadata: { labels: { [managedByLabel]: null } },
  });
  await world.published([1]);
  await world.addPod(2);
  await world.published([1, 2]);
  expect(await world.client.get(EndpointSlice, world.ref(name))).toEqual(released);

  await world.patch(EndpointSlice, name, { metadata: { labels: { [managedByLabel]: managedBy } } });
  await world.published([1, 2]);
});

test("nor does a deleted slice that a finalizer holds", async () => {
  const world = await setUp(cluster);
  const { name } = (await world.slice()).metadata;
  await world.patch(EndpointSlice, name, { metadata: { finalizers: ["example.com/hold"] } });
  await world.client.delete(EndpointSlice, world.ref(name));
  await world.published([1]);
});

test("a slice that is deleted after a restart is repaired", async () => {
  const world = await setUp(cluster);
  await world.stop();
  await world.start();
  await expect.poll(() => world.runs).toHaveLength(2);
  await world.client.delete(EndpointSlice, (await world.slice()).metadata);
  await world.published([1]);
});

test("others' annotations and finalizers survive the reuse of a slice", async () => {
  const world = await setUp(cluster);
  const { name } = (await world.slice()).metadata;
  const metadata = { annotations: { "example.com/note": "kept" }, finalizers: ["example.com/hold"] };
  await world.patch(EndpointSlice, name, { metadata });
  await world.patch(Service, "web", { spec: { ports: [{ port: 81 }] } });
  await expect.poll(world.slices).toMatchObject([{ metadata: { name, ...metadata }, ports: [{ port: 81 }] }]);
});

test("a relabelled Node changes the zone", async () => {
  const world = await setUp(cluster);
  await world.client.patch(Node, world.namespace, {
    merge: { metadata: { labels: { [zoneLabel]: "west" } } },
  });
  await expect.poll(world.endpoint).toMatchObject({ zone: "west" });
});

test("a Pod whose Node is missing holds up no other, and appears with its Node", async () => {
  const world = await setUp(cluster);
  const nodeName = `${world.namespace}-late`;
  await world.addPod(2, { nodeName });
  await world.addPod(3);
  await world.published([1, 3]);
  await expect.poll(world.events).toContainEqual(expect.stringMatching(/^FailedToUpdate.*pod-2.*-late/));
  await world.addNode(nodeName, "west");
  await world.published([1, 2, 3]);
  expect(world.logger.text("error")).toBe("");
});

test("nothing is kept for a deleted Service", async () => {
  const world = await setUp(cluster);
  const isKept = () => {
    globalThis.gc();
    return world.memories.some((memory) => memory.deref());
  };
  expect(isKept()).toBe(true);
  await world.client.delete(Service, world.ref("web"));
  await expect.poll(isKept, { interval: 200 }).toBe(false);
});

test("a recreated Service inherits neither slices nor trigger times", async () => {
  const world = await setUp(cluster);
  await world.client.delete(Service, world.ref("web"));
  const { metadata } = await world.addService("web");
  // Only a Service of which nothing is known gets its creation as the trigger time.
  await expect.poll(world.slices).toMatchObject([
    {
      metadata: {
        ownerReferences: [{ uid: metadata.uid }],
        annotations: { [triggerTime]: metadata.creationTimestamp },
      },
    },
  ]);
});
