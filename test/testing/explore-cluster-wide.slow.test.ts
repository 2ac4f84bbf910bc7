// These examples watch the whole cluster, so on the shared one they would meet their own tests.
import { CustomResourceDefinition, Namespace, Secret } from "keelson/kinds";
import { explore, startCluster } from "keelson/testing";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Definition, resourceFor } from "../../examples/composite/definition.js";
import { composites } from "../../examples/composite/operator.js";
import { copier, fromLabel, sharedLabel } from "../../examples/secret-copier/operator.js";

const onProgress = () => undefined;

let cluster;
beforeAll(async () => {
  cluster = await startCluster({ crds: [Definition], controllerManager: false });
});
afterAll(() => cluster?.stop());

test("the composite example survives exploration", { timeout: 900_000 }, async () => {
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

test("the Secret copier survives exploration", { timeout: 900_000 }, async () => {
  const { passed } = await explore({
    cluster,
    controllers: [copier],
    manager: { namespace: undefined },
    async scenario(t) {
      const [stays, leaves, taken] = ["stays", "leaves", "taken"].map((role) => `${t.namespace}-${role}`);
      const secret = (name, metadata) => ({
        metadata: { name, ...metadata },
        stringData: { password: "first" },
      });
      for (const name of [stays, leaves, taken]) await t.client.create(Namespace, { metadata: { name } });
      const label = (name, from) =>
        t.client.patch(Namespace, name, { merge: { metadata: { labels: { [fromLabel]: from } } } });
      await t.client.create(Secret, secret("registry", { namespace: taken }));
      for (const name of [stays, leaves, taken]) await label(name, t.namespace);
      await t.client.create(Secret, secret("registry", { labels: { [sharedLabel]: "true" } }));
      await t.client.create(Secret, secret("brief", { labels: { [sharedLabel]: "true" } }));
      await t.settle();
      await label(leaves, null);
      await t.client.patch(Secret, "registry", { merge: { stringData: { password: "second" } } });
      await t.client.delete(Secret, "brief");
    },
    onProgress,
  });
  expect(passed).toEqual(
    expect.arrayContaining(["crash:apply:secrets:1", "crash:delete:secrets:1", "lag:namespaces:2", "down:2"]),
  );
  // Had a run's source been left, the next run's operator would have copied it again.
  expect(await cluster.client.list(Secret, { fields: "metadata.name=registry" })).toEqual([]);
});
