import { endpointSliceController, planEndpointSlices } from "keelson/endpointslice";
import { describe, expect, test } from "vitest";
import {
  addressesOf,
  endpointsOf,
  headlessLabel,
  managedBy,
  managedByLabel,
  node,
  plan,
  pod,
  range,
  service,
  serviceNameLabel,
  slicesAfter,
  triggerTime,
  writesOf,
} from "./fixtures.js";

const deleting = { deletionTimestamp: "2030-01-01T00:00:00Z" };
const withMetadata = (slice, metadata) => ({ ...slice, metadata: { ...slice.metadata, ...metadata } });

test("a Pod becomes an endpoint in a slice that its Service owns", () => {
  const owner = { apiVersion: "v1", kind: "Service", name: "web", uid: "web-uid" };
  expect(plan({ pods: [pod(1)], triggerTime: "2030-01-01T00:00:00Z" }).create).toEqual([
    {
      metadata: {
        namespace: "shop",
        generateName: "web-",
        labels: { [serviceNameLabel]: "web", [managedByLabel]: managedBy },
        annotations: { [triggerTime]: "2030-01-01T00:00:00Z" },
        ownerReferences: [{ ...owner, controller: true, blockOwnerDeletion: true }],
      },
      addressType: "IPv4",
      ports: [{ name: "http", protocol: "TCP", port: 8080 }],
      endpoints: [
        {
          addresses: ["10.1.0.1"],
          conditions: { ready: true, serving: true, terminating: false },
          targetRef: { kind: "Pod", namespace: "shop", name: "pod-1", uid: "uid-1" },
          nodeName: "a",
          zone: "east",
        },
      ],
    },
  ]);
});

describe("Pods", () => {
  test.each([
    ["unready", { ready: false }, false, [false, false, false]],
    ["without conditions", { status: { conditions: undefined } }, false, [false, false, false]],
    ["terminating", { metadata: deleting }, false, [false, true, true]],
    ["unready, but published", { ready: false }, true, [true, false, false]],
    ["terminating, but published", { metadata: deleting }, true, [true, true, true]],
  ])("%s", (_, options, publishNotReadyAddresses, [ready, serving, terminating]) => {
    const slices = slicesAfter({ service: service({ publishNotReadyAddresses }), pods: [pod(1, options)] });
    expect(endpointsOf(slices)[0].conditions).toEqual({ ready, serving, terminating });
  });

  test("those that have finished or have no IP are left out, without a warning", () => {
    const finished = ["Succeeded", "Failed"].map((phase, at) => pod(at, { status: { phase } }));
    const { create, warnings } = plan({ pods: [...finished, pod(2, { ips: [] }), pod(3)] });
    expect([addressesOf(create), warnings]).toEqual([["10.1.0.3"], []]);
  });

  test("a hostname needs the Service's subdomain", () => {
    const pods = ["web", "other", undefined].map((subdomain, at) =>
      pod(at, { spec: { hostname: "db", subdomain } }),
    );
    const hostnames = endpointsOf(slicesAfter({ pods })).map(({ hostname }) => hostname);
    expect(hostnames).toEqual(["db", undefined, undefined]);
  });

  test("one whose Node is missing is left out, unless unready addresses are published", () => {
    const pods = [pod(1, { spec: { nodeName: "gone" } }), pod(2, { spec: { nodeName: undefined } }), pod(3)];
    const { create, warnings } = plan({ pods });
    expect(addressesOf(create)).toEqual(["10.1.0.3"]);
    expect(warnings).toEqual([expect.stringMatching(/pod-1.*gone/), expect.stringContaining("pod-2")]);

    const all = slicesAfter({ pods, service: service({ publishNotReadyAddresses: true }) });
    expect(endpointsOf(all).map(({ zone }) => zone)).toEqual([undefined, undefined, "east"]);
  });

  test.each([
    ["UID", { pods: [pod(1, { metadata: { uid: "new" } })] }],
    ["readiness", { pods: [pod(1, { ready: false })] }],
    ["address", { pods: [pod(1, { ips: ["10.9.9.9"] })] }],
    ["zone", { pods: [pod(1)], nodes: [node("a", "west")] }],
    ["Node", { pods: [pod(1, { spec: { nodeName: "b" } })], nodes: [node("b", "east")] }],
  ])("a new %s is one update", (_, inputs) => {
    expect(writesOf(plan({ ...inputs, slices: slicesAfter({ pods: [pod(1)] }) }))).toEqual([0, 1, 0]);
  });
});

describe("addresses", () => {
  const dual = service({ ipFamilies: ["IPv4", "IPv6"] });

  test.each([
    [{ ipFamilies: ["IPv6"] }, ["IPv6"]],
    [{ ipFamilies: ["IPv6", "IPv4"] }, ["IPv4", "IPv6"]],
    [{ ipFamilies: undefined }, ["IPv4"]],
    [{ ipFamilies: undefined, clusterIP: "fd00::9" }, ["IPv6"]],
    [{ ipFamilies: undefined, clusterIP: "None" }, ["IPv4", "IPv6"]],
  ])("%j has slices for %j", (spec, families) => {
    const slices = slicesAfter({ service: service(spec), pods: [pod(1, { ips: ["fd00::1", "10.1.0.1"] })] });
    expect(slices.map((slice) => [slice.addressType, addressesOf([slice])])).toEqual(
      families.map((family) => [family, [family === "IPv4" ? "10.1.0.1" : "fd00::1"]]),
    );
  });

  test("a slice of another address type is replaced, as the type cannot change", () => {
    const slices = slicesAfter({ pods: [pod(1)] }).map((slice) => ({ ...slice, addressType: "IP" }));
    expect(writesOf(plan({ pods: [pod(1)], slices }))).toEqual([1, 0, 1]);
  });

  test.each([
    ["010.001.000.020", "10.1.0.20"],
    ["FD00:0:0:0:0:0:0:00A", "fd00::a"],
    ["fd00:0:0:1:0:0:0:1", "fd00:0:0:1::1"],
    ["::ffff:10.1.2.3", "10.1.2.3"],
    [" 10.1.2.3\n", "10.1.2.3"],
  ])("%s is written %s", (ip, canonical) => {
    expect(addressesOf(slicesAfter({ service: dual, pods: [pod(1, { ips: [ip] })] }))).toEqual([canonical]);
  });

  test.each([
    "",
    "web",
    "10.1.0.0/24",
    "256.0.0.1",
    "127.0.0.1",
    "0.0.0.0",
    "::1",
    "fe80::1",
    "fd00::1%eth0",
  ])("%j is left out with a warning", (bad) => {
    const { create, warnings } = plan({ service: dual, pods: [pod(1)], addresses: () => [bad, "10.2.0.1"] });
    expect([addressesOf(create), warnings.length]).toEqual([["10.2.0.1"], 1]);
  });

  test("a function that throws for one Pod leaves the others published", () => {
    const pods = ['["10.2.0.1"]', "{"].map((ips, at) =>
      pod(at, { ips: [], metadata: { annotations: { ips } } }),
    );
    const { create, warnings } = plan({ pods, addresses: (pod) => JSON.parse(pod.metadata.annotations.ips) });
    expect(addressesOf(create)).toEqual(["10.2.0.1"]);
    expect(warnings).toEqual([expect.stringMatching(/pod-1.*SyntaxError/)]);
  });
});

describe("ports", () => {
  const named = service({ ports: [{ protocol: "TCP", port: 80, targetPort: "web", appProtocol: "http" }] });
  const serving = (containerPort, { protocol = "TCP", ...rest } = {}) => ({
    ports: [{ name: "web", containerPort, protocol }],
    ...rest,
  });
  const sidecar = serving(3, { restartPolicy: "Always" });

  test.each([
    ["the first container", { containers: [serving(1), serving(2)] }, 1],
    ["a container before a sidecar", { containers: [serving(1)], initContainers: [sidecar] }, 1],
    ["a sidecar, but no other init container", { initContainers: [serving(2), sidecar] }, 3],
    ["the port with the protocol", { containers: [serving(1, { protocol: "UDP" }), serving(2)] }, 2],
    ["nothing, and the Pod stays", { containers: [serving(1, { protocol: "UDP" })] }, undefined],
  ])("a name finds %s", (_, spec, port) => {
    const [slice] = slicesAfter({ service: named, pods: [pod(1, { spec })] });
    expect(slice.ports).toEqual(port ? [{ name: "", protocol: "TCP", port, appProtocol: "http" }] : []);
    expect(slice.endpoints).toHaveLength(1);
  });

  test("Pods are grouped by the ports that they resolve to", () => {
    const pods = range(300).map((at) => pod(at, { spec: { containers: [serving(1 + (at % 5))] } }));
    const slices = slicesAfter({ service: named, pods });
    expect(slices.map(({ ports, endpoints }) => [ports[0].port, endpoints.length])).toEqual(
      range(5, 1).map((port) => [port, 60]),
    );
  });

  test("their order is no difference", () => {
    const ports = range(3, 1).map((port) => ({ name: `p${port}`, protocol: "TCP", port, targetPort: port }));
    const slices = slicesAfter({ service: service({ ports }), pods: [pod(1)] });
    const reversed = service({ ports: ports.toReversed() });
    expect(writesOf(plan({ service: reversed, pods: [pod(1)], slices }))).toEqual([0, 0, 0]);
  });

  test("a headless Service without ports publishes endpoints, and is not rewritten", () => {
    const inputs = { service: service({ clusterIP: "None", ports: undefined }), pods: [pod(1)] };
    const slices = slicesAfter(inputs).map((slice) => ({ ...slice, ports: null }));
    expect([addressesOf(slices), slices[0].metadata.labels[headlessLabel]]).toEqual([["10.1.0.1"], ""]);
    expect(writesOf(plan({ ...inputs, slices }))).toEqual([0, 0, 0]);
  });
});

describe("metadata", () => {
  const pods = [pod(1)];
  const own = { [serviceNameLabel]: "web", [managedByLabel]: managedBy };

  test("labels mirror the Service's, but for the reserved ones, and annotations do not", () => {
    const slices = slicesAfter({ pods, service: service({}, { labels: { old: "1" } }) });
    const labels = { tier: "1", [serviceNameLabel]: "db", [managedByLabel]: "other", [headlessLabel]: "" };
    const [after] = slicesAfter({ pods, slices, service: service({}, { labels, annotations: { a: "b" } }) });
    expect(after.metadata.labels).toEqual({ tier: "1", ...own });
    expect(after.metadata.annotations).toBeUndefined();
  });

  test("the headless label follows the Service", () => {
    const slices = slicesAfter({ pods, service: service({ clusterIP: "None" }) });
    expect(slicesAfter({ pods, slices })[0].metadata.labels).toEqual(own);
  });

  test.each([
    ["updated", { pods: [pod(2), pod(1)] }],
    ["reused for other ports", { pods, service: service({ ports: [{ port: 1 }] }) }],
    ["reused as the placeholder", { pods: [] }],
  ])("a slice that is %s keeps what others put on it, and loses the old trigger time", (_, inputs) => {
    const theirs = { annotations: { "example.com/note": "kept" }, finalizers: ["example.com/hold"] };
    const annotations = { ...theirs.annotations, [triggerTime]: "2020-01-01T00:00:00Z" };
    const slices = slicesAfter({ pods }).map((slice) => withMetadata(slice, { ...theirs, annotations }));
    const planned = plan({ ...inputs, slices });
    expect(writesOf(planned)).toEqual([0, 1, 0]);
    expect(planned.update[0].metadata).toEqual({ ...slices[0].metadata, ...theirs });
  });

  test.each([
    ["another manager's", { labels: { ...own, [managedByLabel]: "other" } }, [1, 0, 0]],
    ["another Service's", { labels: { ...own, [serviceNameLabel]: "db" } }, [1, 0, 0]],
    ["another namespace's", { namespace: "bank" }, [1, 0, 0]],
    ["a terminating", deleting, [1, 0, 0]],
    ["an earlier namesake's", { ownerReferences: [{ kind: "Service", name: "web", uid: "old" }] }, [1, 0, 1]],
    ["an ownerless", { ownerReferences: undefined }, [1, 0, 1]],
  ])("%s slice is not used", (_, metadata, writes) => {
    const slices = slicesAfter({ pods }).map((slice) => withMetadata(slice, metadata));
    expect(writesOf(plan({ pods, slices }))).toEqual(writes);
  });
});

describe("Services", () => {
  test("a family without endpoints has one placeholder, which is kept, corrected and reused", () => {
    const slices = slicesAfter();
    expect(slices).toMatchObject([{ addressType: "IPv4", ports: [], endpoints: [] }]);
    expect(writesOf(plan({ slices: [{ ...slices[0], ports: null, endpoints: null }] }))).toEqual([0, 0, 0]);
    expect(writesOf(plan({ slices: [...slices, ...slicesAfter()] }))).toEqual([0, 0, 1]);
    expect(writesOf(plan({ slices: [{ ...slices[0], ports: [{ port: 1 }] }] }))).toEqual([0, 1, 0]);
    expect(writesOf(plan({ slices, service: service({}, { labels: { a: "b" } }) }))).toEqual([0, 1, 0]);
    expect(writesOf(plan({ slices, pods: [pod(1)] }))).toEqual([0, 1, 0]);
  });

  test("a terminating one gets updates but no new slice", () => {
    const inputs = { service: service({}, deleting), pods: [pod(1, { ready: false })] };
    expect(writesOf(plan(inputs))).toEqual([0, 0, 0]);
    expect(writesOf(plan({ ...inputs, slices: slicesAfter({ pods: [pod(1)] }) }))).toEqual([0, 1, 0]);
  });

  test("an ExternalName one is skipped", () => {
    const slices = slicesAfter({ pods: [pod(1)] });
    expect(writesOf(plan({ service: service({ type: "ExternalName" }), slices }))).toEqual([0, 0, 0]);
  });
});

describe("bad options are refused by name", () => {
  test.each([
    [undefined, /expected options/],
    [{}, /managedBy is undefined/],
    [{ managedBy: "example.com/slices" }, /managedBy.*label value/],
    [{ managedBy, maxEndpoints: 5 }, /unknown option "maxEndpoints"/],
    ...[0, 1001, 1.5, "5"].map((most) => [{ managedBy, maxEndpointsPerSlice: most }, /from 1 to 1000/]),
    [{ managedBy, batchMs: -1 }, /batchMs/],
    [{ managedBy, workers: 0 }, /workers/],
    ...["serves", "selector", "addresses"].map((name) => [
      { managedBy, [name]: "a=b" },
      /must be a function/,
    ]),
    ...["serves", "selector", "addresses"].map((name) => [
      { managedBy, [name]: async () => undefined },
      `${name} cannot be async`,
    ]),
  ])("%j", (options, message) => {
    expect(() => endpointSliceController(options)).toThrow(message);
  });

  test("the planner's", () => {
    expect(() => planEndpointSlices({ managedBy })).toThrow(/service must be/);
    expect(() => plan({ nodes: undefined })).toThrow(/nodes must be an array/);
  });
});
