import { expect, test } from "vitest";
import { defineKind } from "../../src/core/kind.js";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();

test("a CRD installed from a test file is served, and the server does not hold its first creates", async () => {
  const group = "shared.testing.example.com";
  const name = `things.${group}`;
  const schema = { openAPIV3Schema: { type: "object" } };
  const versions = [{ name: "v1", served: true, storage: true, schema }];
  const names = { kind: "Thing", plural: "things" };
  await cluster.install({ metadata: { name }, spec: { group, scope: "Cluster", names, versions } });

  const Thing = defineKind({ apiVersion: `${group}/v1`, kind: "Thing" });
  expect(await cluster.client.create(Thing, { metadata: { name: "a" } })).toMatchObject({ kind: "Thing" });
  const Crd = defineKind({ apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition" });
  const { metadata, status } = await cluster.client.get(Crd, name);
  const established = status.conditions.find(({ type }) => type === "Established");
  expect(Date.parse(established.lastTransitionTime)).toBeLessThan(Date.parse(metadata.creationTimestamp));
});
