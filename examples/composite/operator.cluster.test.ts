import { ConfigMap, CustomResourceDefinition } from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { expect, test } from "vitest";
import { Definition, resourceFor } from "./definition.js";
import { composites } from "./operator.js";

test("a definition makes a CRD, and a controller runs for as long as the definition is there", async () => {
  await using t = await startSandbox({ controllers: ({ manager }) => composites(manager) });
  const running = () => t.manager.engine.list().map(({ name }) => name);
  const composed = async () => (await t.client.get(ConfigMap, "orders.databases"))?.data;

  await t.client.create(Definition, { metadata: { name: "broken" }, spec: { kind: "not a kind" } });
  const definition = await t.client.create(Definition, {
    metadata: { name: "databases" },
    spec: { kind: "Database", defaults: { engine: "postgres", size: "small" } },
  });
  await t.settle();
  expect(running()).toEqual(["definitions", "composite/databases"]);
  const broken = await t.client.get(Definition, "broken");
  expect(broken?.status?.conditions).toMatchObject([
    { type: "Ready", status: "False", reason: "InvalidNames" },
    { type: "Stalled", status: "True" },
  ]);

  const orders = { metadata: { name: "orders" }, spec: { values: { size: "large" } } };
  await t.client.create(resourceFor(definition), orders);
  await t.settle();
  expect(await composed()).toEqual({ engine: "postgres", size: "large" });

  await t.client.patch(Definition, "databases", { merge: { spec: { defaults: { engine: "mysql" } } } });
  await t.settle();
  expect(await composed()).toEqual({ engine: "mysql", size: "large" });

  await t.client.delete(Definition, "databases");
  await t.settle();
  expect(running()).toEqual(["definitions"]);
  if (t.cluster.hasControllerManager) {
    expect(await t.client.get(CustomResourceDefinition, "databases.composite.example.com")).toBeUndefined();
  }
});
