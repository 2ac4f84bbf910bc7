import { Manager } from "keelson";
import { ConfigMap, CustomResourceDefinition } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { expect, test } from "vitest";
import { Definition, resourceFor } from "../../examples/composite/definition.js";
import { addComposites, permissions } from "../../examples/composite/operator.js";
import { manifestsFor } from "../../src/cli/manifests/manifests.js";
import { recordingLogger } from "../support/recording-logger.js";
import { deploy, refusalsIn } from "./deploy.js";
import { operatorOf } from "./support.js";

// Definitions are cluster-scoped, so on the shared cluster this would disturb the example's own test.
test("the composite example works with only the generated RBAC", async () => {
  await using cluster = await startCluster({
    crds: [Definition],
    controllerManager: false,
    apiServer: { args: ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"] },
  });
  const { client } = cluster;
  const operator = operatorOf({ resources: [Definition], setup: addComposites, permissions });
  const config = await deploy(cluster, await manifestsFor(operator, { namespace: "default" }), "default");

  // The admission plugin looks for kinds when it is first needed, and then only every 30 s. So this CRD comes first.
  const spec = { kind: "Database", defaults: { size: "small" } };
  const definition = await client.create(Definition, { metadata: { name: "databases" }, spec });
  const Database = resourceFor(definition);
  const { apiVersion, kind, metadata } = definition;
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }];
  const crd = Database.crd();
  await cluster.install({ ...crd, metadata: { ...crd.metadata, ownerReferences } });
  await client.create(Definition, { metadata: { name: "queues" }, spec: { kind: "Queue" } });

  const logger = recordingLogger();
  await using manager = new Manager({
    config,
    logger,
    namespace: "default",
    leaderElection: { name: "demo" },
  });
  await addComposites(manager).start();

  await client.create(Database, { metadata: { name: "orders" }, spec: {} });
  await expect
    .poll(async () => (await client.get(Database, "orders")).status?.conditions)
    .toMatchObject([{ reason: "Composed" }]);
  expect((await client.get(ConfigMap, "orders.databases")).data).toEqual({ size: "small" });
  await expect.poll(() => client.get(CustomResourceDefinition, "queues.composite.example.com")).toBeDefined();
  expect(refusalsIn(logger.text())).toEqual([]);
});
