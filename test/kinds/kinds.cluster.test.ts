import { expect, test } from "vitest";
import { groupKindOf } from "../../src/core/kind.js";
import * as kinds from "../../src/kinds/index.js";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();
const get = async (path) => (await cluster.client.request(path)).json();

test("every kind has the plural and scope that the server gives it", async () => {
  const apiVersions = new Set(Object.values(kinds).map((kind) => kind.apiVersion));
  const served = [];
  for (const apiVersion of apiVersions) {
    const { resources } = await get(apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`);
    for (const { name, kind, namespaced } of resources.filter(({ name }) => !name.includes("/"))) {
      served.push({ apiVersion, kind, plural: name, scope: namespaced ? "Namespaced" : "Cluster" });
    }
  }
  expect(new Set(Object.values(kinds))).toEqual(new Set(served));
});

test("every built-in group is there, at the version that the server prefers", async () => {
  const { groups } = await get("/apis");
  // Other tests add groups to the shared cluster. The server marks its own.
  const own = await cluster.client.list(kinds.APIService, {
    labels: "kube-aggregator.kubernetes.io/automanaged=onstart",
  });
  const builtIn = groups.filter(
    ({ name }) => name === "apiregistration.k8s.io" || own.some(({ spec }) => spec.group === name),
  );
  const preferred = builtIn.map((group) => group.preferredVersion.groupVersion);
  expect(new Set(Object.values(kinds).map((kind) => kind.apiVersion))).toEqual(new Set(["v1", ...preferred]));
});

test("kinds are frozen, distinct, and named for their kind", () => {
  const all = Object.entries(kinds);
  expect(all.every(([, kind]) => Object.isFrozen(kind))).toBe(true);
  expect(new Set(all.map(([, kind]) => groupKindOf(kind))).size).toBe(all.length);
  expect(all.filter(([name, { kind }]) => name !== kind).map(([name]) => name)).toEqual(["EventsEvent"]);
  expect(kinds.Event.apiVersion).toBe("v1");
});

test("the server does send null where the types allow it", async () => {
  const metadata = { name: "empty", namespace: await cluster.namespace() };
  await cluster.client.create(kinds.EndpointSlice, { metadata, addressType: "IPv4", endpoints: [] });
  await cluster.client.create(kinds.Role, { metadata });
  expect(await cluster.client.get(kinds.EndpointSlice, metadata)).toMatchObject({
    endpoints: null,
    ports: null,
  });
  expect((await cluster.client.get(kinds.Role, metadata)).rules).toBeNull();
});
