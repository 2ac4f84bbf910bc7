import { EndpointSlice, Node, Pod, Service } from "keelson/kinds";
import { seededRandom } from "../support/manual-clock.js";
import {
  ipv4,
  ipv6,
  managedBy,
  managedByLabel,
  node,
  podStatus,
  range,
  serviceNameLabel,
  topologyMode,
  zoneLabel,
} from "./fixtures.js";

const nodeNames = range(5).map((at) => `node-${at}`);
const serviceNames = range(8).map((at) => `service-${at}`);
const podNames = range(24).map((at) => `pod-${at}`);
const zones = ["east", "west", "east", "west", "north"];

/** Seeded Services, Pods and Nodes in one namespace, and seeded changes to them. */
export function randomWorld(client, namespace, seed) {
  // Neighbouring seeds would otherwise begin alike.
  const random = seededRandom(Math.imul(seed, 0x9e3779b1));
  const pick = (...choices) => choices[Math.floor(random() * choices.length)];
  const chance = (odds) => random() < odds;
  const ref = (name) => ({ namespace, name });
  const remove = (kind, name) => client.delete(kind, ref(name), { gracePeriodSeconds: 0 });
  const patch = (kind, name, merge, subresource) =>
    client.patch(kind, ref(name), { merge }, { subresource }).catch((error) => {
      if (error.code !== 404) throw error;
    });
  const patchNode = async (name, merge, subresource) => {
    if (await client.get(Node, name)) await client.patch(Node, name, { merge }, { subresource });
  };
  /** Those with a selector, which keep it: what a skipped Service is left with depends on timing. */
  const selecting = new Set();
  let lastAddress = 0;

  const podLabels = () => ({ app: pick("web", "web", "web", "db"), tier: pick("1", "2") });
  const selector = () =>
    pick({ app: "web" }, { app: "web" }, { app: "db" }, { app: "web", tier: "1" }, { app: "no" });
  const containerPorts = () =>
    chance(0.7)
      ? [{ name: "web", containerPort: pick(8080, 8080, 9090), protocol: pick("TCP", "TCP", "UDP") }]
      : [];
  const servicePorts = () =>
    pick(
      [{ port: 80 }],
      [{ port: 80, targetPort: "web", appProtocol: "http" }],
      [
        { name: "a", port: 80, targetPort: 8000 },
        { name: "b", port: 53, targetPort: "web", protocol: pick("TCP", "UDP") },
      ],
    );
  const distribution = () => pick(null, null, "PreferClose", "PreferSameZone", "PreferSameNode");
  const annotations = () => ({ [topologyMode]: pick("Auto", "Disabled", "Disabled") });
  const status = () => {
    const [four, six] = [ipv4(++lastAddress), ipv6(lastAddress)];
    return podStatus(pick([four, six], [four, six], [six, four], [four], [six], []), chance(0.85));
  };

  async function addNode(name) {
    await client.delete(Node, name);
    const labels = chance(0.1) ? { "node-role.kubernetes.io/control-plane": "" } : {};
    const zone = chance(0.95) ? pick(...zones) : undefined;
    await client.create(Node, node(name, zone, { cpu: pick("2", "4", "3500m"), ready: chance(0.9), labels }));
  }

  async function addPod(name) {
    await remove(Pod, name);
    const sidecar = { name: "init", image: "init", restartPolicy: pick("Always", undefined) };
    await client.create(Pod, {
      metadata: { ...ref(name), labels: podLabels() },
      spec: {
        nodeName: chance(0.93) ? pick(...nodeNames) : pick("missing", undefined),
        containers: [{ name: "main", image: "web", ports: containerPorts() }],
        initContainers: chance(0.4) ? [{ ...sidecar, ports: containerPorts() }] : [],
        ...(chance(0.4) && { hostname: name, subdomain: pick(...serviceNames) }),
      },
    });
    await patch(Pod, name, { status: status() }, "status");
  }

  async function addService(name) {
    await remove(Service, name);
    const isHeadless = chance(0.3);
    const ipFamilies = pick(["IPv4"], ["IPv6"], ["IPv4", "IPv6"], ["IPv6", "IPv4"]);
    const usual = {
      selector: chance(0.92) ? selector() : undefined,
      clusterIP: isHeadless ? "None" : undefined,
      ports: isHeadless && chance(0.4) ? undefined : servicePorts(),
      ipFamilies,
      ipFamilyPolicy: ipFamilies.length > 1 ? "RequireDualStack" : "SingleStack",
      publishNotReadyAddresses: chance(0.25),
      trafficDistribution: distribution(),
    };
    const spec = chance(0.06)
      ? { type: "ExternalName", externalName: "example.com", selector: selector() }
      : usual;
    const labels = pick({}, { team: "a" }, { team: "b", [serviceNameLabel]: "other" });
    await client.create(Service, { metadata: { ...ref(name), labels, annotations: annotations() }, spec });
    if (spec === usual && usual.selector) selecting.add(name);
    else selecting.delete(name);
  }

  const anyPod = () => pick(...podNames);
  const anyNode = () => pick(...nodeNames);
  const editService = (merge) => selecting.size > 0 && patch(Service, pick(...selecting), merge);
  const readiness = (odds) => ({ status: { conditions: podStatus([], chance(odds)).conditions } });
  const changes = [
    () => addPod(anyPod()),
    () => addPod(anyPod()),
    () => remove(Pod, anyPod()),
    () => client.delete(Pod, ref(anyPod()), { gracePeriodSeconds: 3600 }),
    () => patch(Pod, anyPod(), { status: status() }, "status"),
    () => patch(Pod, anyPod(), readiness(0.6), "status"),
    () => patch(Pod, anyPod(), { status: { phase: pick("Succeeded", "Failed", "Running") } }, "status"),
    () => patch(Pod, anyPod(), { metadata: { labels: podLabels() } }),
    () => addService(pick(...serviceNames)),
    () => editService({ spec: { ports: servicePorts() } }),
    () => editService({ spec: { selector: { tier: null, ...selector() } } }),
    () =>
      editService({ spec: { publishNotReadyAddresses: chance(0.4), trafficDistribution: distribution() } }),
    () => editService({ metadata: { labels: { team: pick("a", "c", null) }, annotations: annotations() } }),
    () => (chance(0.7) ? addNode(anyNode()) : client.delete(Node, anyNode())),
    () => patchNode(anyNode(), { metadata: { labels: { [zoneLabel]: pick(...zones, ...zones, null) } } }),
    () => patchNode(anyNode(), readiness(0.7), "status"),
    // Only ours, as Kubernetes' own controller may not recover from it.
    () =>
      client.deleteAll(EndpointSlice, {
        namespace,
        labels: { [managedByLabel]: managedBy, [serviceNameLabel]: pick(...serviceNames) },
      }),
  ];

  return {
    async populate() {
      for (const name of nodeNames) await addNode(name);
      for (const name of serviceNames) await addService(name);
      for (const name of podNames) await addPod(name);
    },
    async churn(count) {
      for (let done = 0; done < count; done++) await pick(...changes)();
    },
  };
}
