import { CustomResourceDefinition } from "keelson/kinds";
import { explore, startCluster } from "keelson/testing";
import { expect, test } from "vitest";
import { Definition, resourceFor } from "../../examples/composite/definition.js";
import { composites } from "../../examples/composite/operator.js";

const onProgress = () => undefined;

// Definitions are cluster-scoped, so on the shared cluster this would meet the example's own test.
test("the composite example survives exploration", { timeout: 900_000 }, async () => {
  await using cluster = await startCluster({ crds: [Definition], controllerManager: false });
  const { passed } = await explore({
    cluster,
    controllers: ({ manager }) => composites(manager),
    async scenario(t) {
      const definition = await t.client.create(Definition, {
        metadata: { name: "databases" },
        spec: { kind: "Database", defaults: { engine: "postgres" } },
      });
      await t.settle();
      // The server holds each create for 2 s while a CRD looks new.
      const age = ({ status }) => {
        for (const condition of status.conditions) condition.lastTransitionTime = "2000-01-01T00:00:00Z";
      };
      await t.client.modify(CustomResourceDefinition, "databases.composite.example.com", age, {
        subresource: "status",
      });
      await t.client.create(resourceFor(definition), { metadata: { name: "orders" }, spec: {} });
      await t.client.patch(Definition, "databases", { merge: { spec: { defaults: { engine: "mysql" } } } });
    },
    onProgress,
  });
  expect(passed).toEqual(
    expect.arrayContaining(["crash:apply:customresourcedefinitions:1", "crash:apply:configmaps:1", "down:2"]),
  );
});
