import { Manager } from "keelson";
import { ConfigMap, CustomResourceDefinition } from "keelson/kinds";
import { expect, onTestFinished, test } from "vitest";
import { useCluster } from "../../test/support/cluster.js";
import { recordingLogger } from "../../test/support/recording-logger.js";
import { Definition, resourceFor } from "./definition.js";
import { addComposites } from "./operator.js";

const cluster = useCluster();

test("a definition makes a CRD, and a controller runs for as long as the definition is there", async () => {
  const { client, config } = cluster;
  const [namespace] = await Promise.all([cluster.namespace(), cluster.install(Definition)]);
  const manager = addComposites(new Manager({ config, namespace, logger: recordingLogger() }));
  onTestFinished(() => manager.stop());
  await manager.start();
  const running = () => manager.engine.list().map(({ name }) => name);

  await client.create(Definition, { metadata: { name: "broken" }, spec: { kind: "not a kind" } });
  const definition = await client.create(Definition, {
    metadata: { name: "databases" },
    spec: { kind: "Database", defaults: { engine: "postgres", size: "small" } },
  });
  await expect.poll(running).toEqual(["definitions", "composite/databases"]);
  await expect
    .poll(async () => (await client.get(Definition, "broken")).status?.conditions)
    .toMatchObject([{ status: "False", reason: "InvalidNames" }]);

  const orders = { metadata: { namespace, name: "orders" }, spec: { values: { size: "large" } } };
  await expect.poll(() => client.create(resourceFor(definition), orders)).toBeDefined();
  const composed = async () => (await client.get(ConfigMap, { namespace, name: "orders.databases" }))?.data;
  await expect.poll(composed).toEqual({ engine: "postgres", size: "large" });

  await client.patch(Definition, "databases", { merge: { spec: { defaults: { engine: "mysql" } } } });
  await expect.poll(composed).toEqual({ engine: "mysql", size: "large" });

  await client.delete(Definition, "databases");
  await expect.poll(running).toEqual(["definitions"]);
  if (cluster.hasControllerManager) {
    const crd = () => client.get(CustomResourceDefinition, "databases.composite.example.com");
    await expect.poll(crd).toBeUndefined();
  }
});
