import { describe, expect, test } from "vitest";
import {
  endpointsOf,
  hintCounts,
  node,
  plan,
  pod,
  range,
  service,
  slicesAfter,
  topologyMode,
  writesOf,
} from "./fixtures.js";

const olderMode = "service.kubernetes.io/topology-aware-hints";
const hintsOf = (slices) => endpointsOf(slices).map(({ hints }) => hints);

/** So many ready Pods on each Node. */
function podsOn(counts) {
  const nodeNames = Object.entries(counts).flatMap(([name, count]) => range(count).map(() => name));
  return nodeNames.map((nodeName, at) => pod(at, { spec: { nodeName } }));
}

describe("traffic distribution", () => {
  const nodes = [node("a", "east"), node("b")];
  const pods = [...podsOn({ a: 1, b: 1 }), pod(2, { ready: false })];
  const forZones = [{ name: "east" }];

  test.each([
    ["PreferClose", [{ forZones }, undefined, undefined]],
    ["PreferSameZone", [{ forZones }, undefined, undefined]],
    ["PreferSameNode", [{ forZones, forNodes: [{ name: "a" }] }, { forNodes: [{ name: "b" }] }, undefined]],
    ["example.com/other", [undefined, undefined, undefined]],
    [undefined, [undefined, undefined, undefined]],
  ])("%s, whatever the hints were", (trafficDistribution, hints) => {
    const inputs = { nodes, pods, service: service({ trafficDistribution }) };
    const [slice] = slicesAfter(inputs);
    const wrong = slice.endpoints.map((endpoint) => ({ ...endpoint, hints: { forZones: [{ name: "x" }] } }));
    expect(hintsOf([slice])).toEqual(hints);
    expect(hintsOf(slicesAfter({ ...inputs, slices: [{ ...slice, endpoints: wrong }] }))).toEqual(hints);
  });
});

describe("topology mode Auto", () => {
  const auto = service({}, { annotations: { [topologyMode]: "Auto" } });
  const twoZones = [node("a", "east"), node("b", "west")];
  const controlPlane = { labels: { "node-role.kubernetes.io/control-plane": "" } };

  test.each([
    [{ [topologyMode]: "Auto" }, true],
    [{ [topologyMode]: "auto" }, true],
    [{ [topologyMode]: "AUTO" }, false],
    [{ [olderMode]: "Auto", [topologyMode]: "Disabled" }, true],
    [{ [olderMode]: "Disabled", [topologyMode]: "Auto" }, false],
  ])("%j overrides trafficDistribution: %s", (annotations, overrides) => {
    const both = service({ trafficDistribution: "PreferClose" }, { annotations });
    const slices = slicesAfter({ service: both, nodes: twoZones, pods: podsOn({ a: 4 }) });
    expect(hintCounts(slices)).toEqual(overrides ? { east: 2, west: 2 } : { east: 4 });
  });

  test.each([
    ["equal zones", twoZones, { a: 5, b: 1 }, { east: 3, west: 3 }],
    ["a small imbalance", twoZones, { a: 6, b: 5 }, { east: 6, west: 5 }],
    [
      "CPU",
      [node("a", "east", { cpu: "1500m" }), node("b", "west", { cpu: "500m" })],
      { b: 8 },
      { east: 6, west: 2 },
    ],
    [
      "only ready workers",
      [...twoZones, node("c", undefined, controlPlane), node("d", "north", { ready: false })],
      { a: 4 },
      { east: 2, west: 2 },
    ],
  ])("hints follow %s", (_, nodes, counts, hinted) => {
    const planned = plan({ service: auto, nodes, pods: podsOn(counts) });
    expect(hintCounts(planned.create)).toEqual(hinted);
    expect(planned.autoHints).toEqual([{ addressType: "IPv4", problem: undefined }]);
  });

  test.each([
    [/lacks its zone/, [...twoZones, node("c")], { a: 4 }],
    [/allocatable CPU/, [...twoZones, node("c", "east", { cpu: "0" })], { a: 4 }],
    [/fewer than two zones/, [node("a", "east"), node("b", "east")], { a: 4 }],
    [/fewer ready endpoints than zones/, twoZones, { a: 1 }],
    [/overloading/, twoZones, { a: 2, b: 1 }],
    [/without a zone/, [...twoZones, node("c", undefined, controlPlane)], { a: 3, c: 1 }],
  ])("hints are removed: %s", (problem, nodes, counts) => {
    const slices = slicesAfter({ service: auto, nodes: twoZones, pods: podsOn({ a: 4 }) });
    const inputs = { service: auto, nodes, pods: podsOn(counts), slices };
    expect(hintCounts(slicesAfter(inputs))).toEqual({});
    expect(plan(inputs).autoHints[0].problem).toMatch(problem);
  });

  test("hints stay through a small shift of CPU, and move on a large one", () => {
    const inputs = { service: auto, pods: podsOn({ a: 10, b: 10 }) };
    const slices = slicesAfter({ ...inputs, nodes: twoZones });
    const shifted = (cpu) => ({ ...inputs, slices, nodes: [node("a", "east", { cpu }), twoZones[1]] });
    expect(writesOf(plan(shifted("5")))).toEqual([0, 0, 0]);
    expect(hintCounts(slicesAfter(shifted("12")))).toEqual({ east: 15, west: 5 });
  });

  test("an endpoint in a zone that does not count causes no endless rewriting", () => {
    const nodes = [...twoZones, node("c", "north", controlPlane)];
    const inputs = { service: auto, nodes, pods: podsOn({ a: 4, b: 4, c: 1 }) };
    const slices = slicesAfter(inputs);
    expect(hintCounts(slices)).toEqual({ east: 4, west: 4, north: 1 });
    expect(writesOf(plan({ ...inputs, slices }))).toEqual([0, 0, 0]);
  });
});
