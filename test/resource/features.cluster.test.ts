import { beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { defineResource } from "../../src/resource/define-resource.js";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();
const group = "features.resource.test";

const spec = z.object({ image: z.string(), secret: z.string(), replicas: z.int().min(0).default(1) });
const WebApp = defineResource({
  group,
  version: "v1",
  kind: "WebApp",
  plural: "webapps",
  shortNames: ["featureapp"],
  categories: ["featuretests"],
  spec,
  status: z.object({ readyReplicas: z.int().optional(), phase: z.string() }),
  printerColumns: [{ name: "Image", type: "string", jsonPath: ".spec.image" }],
  scale: { specReplicasPath: ".spec.replicas", statusReplicasPath: ".status.readyReplicas" },
  selectableFields: [".spec.image"],
  validations: [{ rule: "self.metadata.name != 'reserved'", message: "that name is reserved" }],
}).withVersion({ version: "v1beta1", spec });
const Plain = defineResource({ group, version: "v1", kind: "Plain", plural: "plains", spec: z.object({}) });

let namespace;
beforeAll(async () => {
  namespace = await cluster.namespace();
  await cluster.serve(WebApp, Plain);
});

const create = (name, image = "web:1") =>
  cluster.client.create(WebApp, { metadata: { name, namespace }, spec: { image, secret: "s" } });

test("a spec is required, even if all its fields are optional", async () => {
  const creation = cluster.client.create(Plain, { metadata: { name: "a", namespace } });
  await expect(creation).rejects.toThrow("spec: Required value");
});

test("only a resource with a status schema has the subresource", async () => {
  expect((await cluster.client.discovery.resolve(WebApp)).subresources).toContain("status");
  expect((await cluster.client.discovery.resolve(Plain)).subresources).toEqual([]);
  expect([WebApp.schema.hasStatus, Plain.schema.hasStatus]).toEqual([true, false]);
});

test("a status may hold only what the runtime writes, and conditions merge by type", async () => {
  await create("conditions");
  const apply = (type) => {
    const condition = {
      type,
      status: "True",
      reason: "R",
      message: "",
      lastTransitionTime: "2030-01-01T00:00:00Z",
    };
    const object = {
      metadata: { name: "conditions", namespace },
      status: { observedGeneration: 1, conditions: [condition] },
    };
    return cluster.client.apply(WebApp, object, { fieldManager: type, subresource: "status" });
  };
  await apply("First");

  const { status } = await apply("Second");

  expect(status.observedGeneration).toBe(1);
  expect(status.conditions.map(({ type }) => type)).toEqual(["First", "Second"]);
});

test("the scale subresource sets the replicas", async () => {
  const { metadata } = await create("scaled");
  await cluster.client.patch(
    WebApp,
    { name: "scaled", namespace },
    { merge: { spec: { replicas: 4 } } },
    { subresource: "scale" },
  );
  expect((await cluster.client.get(WebApp, metadata)).spec.replicas).toBe(4);
});

test("selectable fields select", async () => {
  await Promise.all([create("selected", "rare"), create("other")]);
  const found = await cluster.client.list(WebApp, { namespace, fields: "spec.image=rare" });
  expect(found.map(({ metadata }) => metadata.name)).toEqual(["selected"]);
});

test("rules on the whole object are enforced", async () => {
  await expect(create("reserved")).rejects.toThrow("that name is reserved");
});

test("columns, short names and categories reach the server's tables and discovery", async () => {
  await create("listed", "shown:1");
  const path = `/apis/${group}/v1`;
  const get = async (...request) => (await cluster.client.request(...request)).json();

  const { resources } = await get(path);
  const table = await get(`${path}/namespaces/${namespace}/webapps/listed`, {
    headers: { accept: "application/json;as=Table;g=meta.k8s.io;v=v1" },
  });

  expect(resources.find(({ name }) => name === "webapps")).toMatchObject({
    shortNames: ["featureapp"],
    categories: ["featuretests"],
  });
  expect(table.rows[0].cells).toEqual(["listed", "shown:1"]);
});

test("an object written at one version is read at another", async () => {
  const metadata = { name: "old", namespace };
  await cluster.client.create(WebApp.versions.v1beta1, { metadata, spec: { image: "a", secret: "s" } });
  expect(await cluster.client.get(WebApp, metadata)).toMatchObject({
    apiVersion: `${group}/v1`,
    spec: { image: "a", replicas: 1 },
  });
});
