import { Manager } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { expect, test } from "vitest";
import { Definition, resourceFor } from "../../examples/composite/definition.js";
import { addComposites } from "../../examples/composite/operator.js";
import { manifestsFor } from "../../src/cli/manifests/manifests.js";
import { recordingLogger } from "../support/recording-logger.js";
import { deploy, refusalsIn } from "./deploy.js";
import { operatorOf } from "./support.js";

// Definitions are cluster-scoped, so on the shared cluster this would disturb the example's own test.
test("the composite example works with only the generated RBAC", async () => {
  await using cluster = await startCluster({
    crds: [Definition],
    controllerManager: false,
    apiServerArgs: ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement"],
  });
  const { client } = cluster;
  const permissions = [
    {
      apiGroups: ["composite.example.com"],
      resources: ["*"],
      verbs: ["get", "list", "watch", "patch", "update"],
    },
    { resource: ConfigMap, verbs: ["get", "list", "watch", "create", "patch", "delete"] },
  ];
  const operator = operatorOf({ resources: [Definition], setup: addComposites, permissions });
  const config = await deploy(cluster, await manifestsFor(operator, { namespace: "default" }), "default");
  const logger = recordingLogger();
  await using manager = new Manager({
    config,
    logger,
    namespace: "default",
    leaderElection: { name: "demo" },
  });
  await addComposites(manager).start();

  const spec = { kind: "Database", defaults: { size: "small" } };
  const Database = resourceFor(await client.create(Definition, { metadata: { name: "databases" }, spec }));
  await expect.poll(() => client.create(Database, { metadata: { name: "orders" }, spec: {} })).toBeDefined();
  await expect
    .poll(async () => (await client.get(Database, "orders")).status?.conditions)
    .toMatchObject([{ reason: "Composed" }]);
  expect((await client.get(ConfigMap, "orders.databases")).data).toEqual({ size: "small" });
  expect(refusalsIn(logger.text())).toEqual([]);
});
