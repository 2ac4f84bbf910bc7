import { readFile } from "node:fs/promises";
import { Client, loadConfig } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { keelson, project, startKeelson, useBuild } from "./built.js";
import { objectsIn } from "./support.js";

useBuild();
const cluster = useCluster();

const operatorIn = (namespace) => `
  import { defineController } from "keelson";
  import { ConfigMap } from "keelson/kinds";
  export const managerOptions = {
    fleet: { secrets: { namespace: "${namespace}", labels: "fleet=yes" }, namespace: "${namespace}" },
  };
  export const mark = defineController({
    name: "mark",
    for: ConfigMap,
    runsIn: "fleet",
    reconcile: ({ metadata }, ctx) => ctx.patch(ConfigMap, metadata.name, { merge: { data: { in: ctx.clusterName } } }),
  });`;

/** Makes the shared cluster a member of the fleet of `home`, and waits for an object there to be reconciled. */
async function untilWorking(home, namespace) {
  const stringData = { kubeconfig: await readFile(cluster.kubeconfigPath, "utf8") };
  await home.create(Secret, { metadata: { namespace, name: "east", labels: { fleet: "yes" } }, stringData });
  const metadata = { namespace, name: "app" };
  await cluster.client.create(ConfigMap, { metadata });
  await expect.poll(async () => (await cluster.client.get(ConfigMap, metadata)).data).toEqual({ in: "east" });
}

test("run and manifests take a module with a fleet", async () => {
  const namespace = await cluster.namespace();
  const cwd = await project({ "operator.js": operatorIn(namespace) });
  const flags = ["--shards=2", "--shard-by=cluster", "-n", namespace];
  const { stdout } = await keelson(["manifests", "--member", ...flags], { cwd });
  expect(objectsIn(stdout).map(({ kind }) => kind)).toEqual(["ServiceAccount", "Role", "RoleBinding"]);
  const { stderr } = await keelson(["manifests"], { cwd });
  expect(stderr).toMatch(new RegExp(`must exist first: ${namespace}\\.\\n.*"keelson manifests --member"`));

  const run = startKeelson(["run", ...flags, "--kubeconfig", cluster.kubeconfigPath], { cwd });
  await untilWorking(cluster.client, namespace);
  expect((await run.stop()).code).toBe(0);
});

test("dev finds the members with the generated rights, and why takes a cluster", async () => {
  const namespace = await cluster.namespace();
  const dev = startKeelson(["dev"], { cwd: await project({ "operator.js": operatorIn(namespace) }) });
  const [url] = await dev.says(/http:\/\/127\.0\.0\.1:\d+/);
  const [, kubeconfig] = await dev.says(/KUBECONFIG=(\S+)/);
  await using home = new Client({ config: await loadConfig({ kubeconfig }) });
  await untilWorking(home, namespace);

  const { stdout } = await keelson(["why", "configmap/app", "-n", namespace, "--cluster=east", "--url", url]);
  expect(stdout).toContain(`ConfigMap ${namespace}/app @ ${namespace}/east, in the controller mark`);
});
