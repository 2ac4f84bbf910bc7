import { Manager } from "keelson";
import { endpointSliceController } from "keelson/endpointslice";
import { EndpointSlice, Event, Node, Pod, Service } from "keelson/kinds";
import { startRelay } from "keelson/testing";
import { expect, onTestFinished } from "vitest";
import { recordingLogger } from "../support/recording-logger.js";
import {
  addressesOf,
  endpointsOf,
  ipv4,
  managedBy,
  managedByLabel,
  podStatus,
  serviceNameLabel,
  zoneLabel,
} from "./fixtures.js";

export const sliceWrites = { resource: "endpointslices", verb: "write" };

/** Collects a weak reference to whatever the controller keeps between runs. */
function watchingMemories(controller, memories) {
  const { reconcile } = controller.definition;
  controller.definition.reconcile = (service, ctx) => {
    const remember = (create) => {
      memories.push(new WeakRef(ctx.remember(create)));
      return ctx.remember(create);
    };
    return reconcile(service, { ...ctx, remember });
  };
  return controller;
}

/** A namespace with a Node, a Service `web` and its Pod 1, which a controller behind a relay has published. */
export async function setUp(cluster, options = {}, serviceMetadata = {}) {
  const { client } = cluster;
  const namespace = await cluster.namespace();
  const relay = await startRelay(cluster.config);
  const logger = recordingLogger();
  const runs = [];
  const memories = [];
  const nodeNames = [];
  let manager;
  onTestFinished(async () => {
    relay.heal();
    await manager?.stop();
    await relay.stop();
    for (const name of nodeNames) await client.delete(Node, name);
  });

  const world = {
    client,
    namespace,
    relay,
    logger,
    /** The name of the Service in each run. */
    runs,
    memories,
    ref: (name) => ({ namespace, name }),
    patch: (kind, name, merge) => client.patch(kind, { namespace, name }, { merge }),
    stop: () => manager.stop(),
    async start() {
      const serves = (service) => runs.push(service.metadata.name) && (options.serves?.(service) ?? true);
      manager = new Manager({ config: relay.config, namespace, logger });
      const controller = endpointSliceController({ managedBy, ...options, serves });
      await manager.add(watchingMemories(controller, memories)).start();
    },
    async addNode(name, zone) {
      nodeNames.push(name);
      await client.create(Node, { metadata: { name, labels: { [zoneLabel]: zone } } });
    },
    addService: (name, spec = {}, metadata = {}) =>
      client.create(Service, {
        metadata: { namespace, name, ...metadata },
        spec: { selector: { app: name }, ports: [{ port: 80 }], ...spec },
      }),
    async addPod(number, { app = "web", nodeName = namespace, annotations } = {}) {
      await client.create(Pod, {
        metadata: { namespace, name: `pod-${number}`, labels: { app }, annotations },
        spec: { nodeName, containers: [{ name: "main", image: "web" }] },
      });
      await world.setStatus(number, podStatus([ipv4(number)]));
    },
    setStatus: (number, status) =>
      client.patch(Pod, world.ref(`pod-${number}`), { merge: { status } }, { subresource: "status" }),
    async slices(name = "web") {
      const labels = { [managedByLabel]: managedBy, [serviceNameLabel]: name };
      const slices = await client.list(EndpointSlice, { namespace, labels });
      return slices.filter(({ metadata }) => !metadata.deletionTimestamp);
    },
    slice: async () => (await world.slices())[0],
    endpoint: async () => endpointsOf(await world.slices())[0],
    published: (numbers, name) =>
      expect.poll(async () => addressesOf(await world.slices(name))).toEqual(numbers.map(ipv4)),
    events: async () =>
      (await client.list(Event, { namespace })).map(
        (event) => `${event.reason}: ${event.note ?? event.message}`,
      ),
  };
  await world.addNode(namespace, "east");
  await world.addPod(1);
  await world.addService("web", {}, serviceMetadata);
  await world.start();
  await world.published([1]);
  return world;
}
