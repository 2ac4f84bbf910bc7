import { planEndpointSlices } from "keelson/endpointslice";

export const managedBy = "slices.example.com";
export const managedByLabel = "endpointslice.kubernetes.io/managed-by";
export const serviceNameLabel = "kubernetes.io/service-name";
export const headlessLabel = "service.kubernetes.io/headless";
export const zoneLabel = "topology.kubernetes.io/zone";
export const triggerTime = "endpoints.kubernetes.io/last-change-trigger-time";
export const topologyMode = "service.kubernetes.io/topology-mode";

export const range = (count, from = 0) => Array.from({ length: count }, (_, at) => from + at);
export const ipv4 = (number) => `10.1.${number >> 8}.${number & 255}`;
export const ipv6 = (number) => `fd00:1::${(number + 1).toString(16)}`;

export function service(spec = {}, metadata = {}) {
  return {
    metadata: { namespace: "shop", name: "web", uid: "web-uid", ...metadata },
    spec: {
      selector: { app: "web" },
      clusterIP: "10.0.0.9",
      ipFamilies: ["IPv4"],
      ports: [{ name: "http", protocol: "TCP", port: 80, targetPort: 8080 }],
      ...spec,
    },
  };
}

export function podStatus(ips, ready = true, lastTransitionTime = undefined) {
  return {
    phase: "Running",
    podIP: ips[0] ?? null,
    podIPs: ips.map((ip) => ({ ip })),
    conditions: [{ type: "Ready", status: ready ? "True" : "False", lastTransitionTime }],
  };
}

export function pod(number, { ips = [ipv4(number)], ready = true, metadata, spec, status } = {}) {
  return {
    metadata: { namespace: "shop", name: `pod-${number}`, uid: `uid-${number}`, ...metadata },
    spec: { nodeName: "a", containers: [{ name: "main", image: "web" }], ...spec },
    status: { ...podStatus(ips, ready), ...status },
  };
}

export function node(name, zone, { cpu = "4", ready = true, labels } = {}) {
  return {
    metadata: { name, labels: { ...(zone && { [zoneLabel]: zone }), ...labels } },
    status: {
      allocatable: { cpu },
      conditions: [{ type: "Ready", status: ready ? "True" : "False" }],
    },
  };
}

function deepFreeze(value) {
  if (typeof value === "object" && value) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

/** Plans from frozen inputs, as the cache gives them. */
export function plan(inputs = {}) {
  const defaults = { managedBy, service: service(), pods: [], nodes: [node("a", "east")], slices: [] };
  return planEndpointSlices(deepFreeze({ ...defaults, ...inputs }));
}

let serial = 0;

/** The slices that a server would hold after a plan. */
export function slicesAfter(inputs = {}) {
  const { create, update, delete: deleted } = plan(inputs);
  const byName = new Map((inputs.slices ?? []).map((slice) => [slice.metadata.name, slice]));
  for (const slice of create) {
    const name = `${slice.metadata.generateName}${++serial}`;
    byName.set(name, { ...slice, metadata: { ...slice.metadata, name, uid: name, resourceVersion: "1" } });
  }
  for (const slice of update) byName.set(slice.metadata.name, slice);
  for (const slice of deleted) byName.delete(slice.metadata.name);
  return JSON.parse(JSON.stringify([...byName.values()]));
}

/** How many creates, updates and deletes. */
export const writesOf = ({ create, update, delete: deleted }) => [
  create.length,
  update.length,
  deleted.length,
];
export const endpointsOf = (slices) => slices.flatMap(({ endpoints }) => endpoints ?? []);
export const addressesOf = (slices) =>
  endpointsOf(slices)
    .flatMap(({ addresses }) => addresses)
    .sort();

/** How many endpoints are hinted to each zone. */
export function hintCounts(slices) {
  const counts = {};
  for (const { name } of endpointsOf(slices).flatMap(({ hints }) => hints?.forZones ?? []))
    counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}
