import fc from "fast-check";
import { expect, test } from "vitest";
import {
  addressesOf,
  endpointsOf,
  ipv4,
  ipv6,
  node,
  plan,
  pod,
  range,
  service,
  slicesAfter,
  topologyMode,
  writesOf,
} from "./fixtures.js";

const podsIn = (count, from) => range(count, from).map((at) => pod(at));
const sizesOf = (slices) => slices.map(({ endpoints }) => endpoints.length);

/** Slices of these sizes, holding the first Pods. */
function slicesOfSizes(sizes) {
  let next = 0;
  return sizes.flatMap((size) => slicesAfter({ pods: podsIn(size, (next += size) - size) }));
}

test.each([
  { held: [], added: 250, sizes: [100, 100, 50], writes: [3, 0, 0] },
  { held: [62, 61], added: 127, sizes: [89, 61, 100], writes: [1, 1, 0] },
  { held: [74, 74], added: 152, sizes: [74, 74, 100, 52], writes: [2, 0, 0] },
  { held: [20, 95, 80], added: 15, sizes: [20, 95, 95], writes: [0, 1, 0] },
  { held: [80, 20], added: 15, unready: [0, 80], sizes: [95, 20], writes: [0, 2, 0] },
  { held: [80, 20], added: 15, unready: [80], sizes: [80, 35], writes: [0, 1, 0] },
  { held: [80, 20], added: 30, unready: [0, 80], sizes: [100, 30], writes: [0, 2, 0] },
  { held: [1, 1, 1], added: 0, sizes: [1, 1, 1], writes: [0, 0, 0] },
  { held: [], added: 250, most: 1000, sizes: [250], writes: [1, 0, 0] },
  { held: [], added: 3, most: 1, sizes: [1, 1, 1], writes: [3, 0, 0] },
  { held: [50], added: 5, unready: [0], most: 10, sizes: [50, 5], writes: [1, 1, 0] },
])("$held plus $added becomes $sizes", ({ held, added, unready = [], most, sizes, writes }) => {
  const count = held.reduce((sum, size) => sum + size, added);
  const pods = range(count).map((at) => pod(at, { ready: !unready.includes(at) }));
  const inputs = { pods, slices: slicesOfSizes(held), maxEndpointsPerSlice: most };
  expect(sizesOf(slicesAfter(inputs))).toEqual(sizes);
  expect(writesOf(plan(inputs))).toEqual(writes);
});

test("a port change repacks ten slices of 30 into three of 100, reusing them", () => {
  const slices = slicesOfSizes(Array(10).fill(30));
  const inputs = { slices, pods: podsIn(300), service: service({ ports: [{ port: 81 }] }) };
  expect(sizesOf(slicesAfter(inputs))).toEqual([100, 100, 100]);
  expect(writesOf(plan(inputs))).toEqual([0, 3, 7]);
});

test("an emptied slice is deleted, and so is a duplicate", () => {
  expect(writesOf(plan({ slices: slicesOfSizes([3, 2]), pods: podsIn(3) }))).toEqual([0, 0, 1]);
  const twice = [...slicesOfSizes([3]), ...slicesOfSizes([3])];
  expect(writesOf(plan({ slices: twice, pods: podsIn(3) }))).toEqual([0, 0, 1]);
});

const nodes = [node("a", "east", { cpu: "8" }), node("b", "west"), node("c", "north", { cpu: "2500m" })];
const podShape = fc.record({
  nodeName: fc.constantFrom("a", "a", "b", "c", "missing"),
  ready: fc.constantFrom(true, true, true, false),
  port: fc.constantFrom(1, 1, 2),
  isDual: fc.boolean(),
});
const step = fc.record({
  shapes: fc.array(fc.option(podShape), { maxLength: 40, size: "max" }),
  ipFamilies: fc.subarray(["IPv4", "IPv6"], { minLength: 1 }),
  trafficDistribution: fc.constantFrom(undefined, "PreferClose", "PreferSameNode"),
  mode: fc.constantFrom("Auto", "Disabled"),
});

function inputsOf({ shapes, mode, ...spec }, maxEndpointsPerSlice) {
  const pods = shapes.flatMap((shape, at) => {
    if (!shape) return [];
    const containers = [{ ports: [{ name: "web", containerPort: shape.port }] }];
    const ips = shape.isDual ? [ipv4(at), ipv6(at)] : [ipv4(at)];
    return pod(at, { ips, ready: shape.ready, spec: { nodeName: shape.nodeName, containers } });
  });
  const ports = [{ port: 80, targetPort: "web" }];
  const annotations = { [topologyMode]: mode };
  return { pods, nodes, maxEndpointsPerSlice, service: service({ ...spec, ports }, { annotations }) };
}

function forEachHistory(check) {
  const history = fc.array(step, { minLength: 1, maxLength: 4 });
  const property = fc.property(history, fc.integer({ min: 1, max: 12 }), (steps, most) => {
    let slices = [];
    for (const each of steps) {
      const inputs = { ...inputsOf(each, most), slices };
      slices = slicesAfter(inputs);
      check(inputs, slices);
    }
  });
  fc.assert(property, { seed: 6, numRuns: 150 });
}

test("whatever came before, each address is published once, on its port, within the maximum", () => {
  forEachHistory(({ pods, service, maxEndpointsPerSlice }, slices) => {
    const { ipFamilies } = service.spec;
    const wanted = pods
      .filter(({ spec }) => spec.nodeName !== "missing")
      .flatMap(({ spec, status }) =>
        status.podIPs
          .filter(({ ip }) => ipFamilies.includes(ip.includes(":") ? "IPv6" : "IPv4"))
          .map(({ ip }) => `${ip} ${spec.containers[0].ports[0].containerPort}`),
      );
    const published = slices.flatMap((slice) =>
      addressesOf([slice]).map((ip) => `${ip} ${slice.ports[0].port}`),
    );
    expect(published.sort()).toEqual(wanted.sort());
    expect(Math.max(...sizesOf(slices))).toBeLessThanOrEqual(maxEndpointsPerSlice);
    expect(new Set(slices.map(({ addressType }) => addressType))).toEqual(new Set(ipFamilies));
    expect(endpointsOf(slices).filter(({ conditions, hints }) => hints && !conditions.ready)).toEqual([]);
  });
});

test("a plan that has been carried out leaves nothing to do", () => {
  forEachHistory((inputs, slices) => expect(writesOf(plan({ ...inputs, slices }))).toEqual([0, 0, 0]));
});

test("without Auto hints, one Pod's going costs at most one write a family", () => {
  forEachHistory((inputs, slices) => {
    if (inputs.service.metadata.annotations[topologyMode] === "Auto") return;
    const [creates, updates, deletes] = writesOf(plan({ ...inputs, slices, pods: inputs.pods.slice(1) }));
    expect(creates + updates + deletes).toBeLessThanOrEqual(inputs.service.spec.ipFamilies.length);
  });
});
