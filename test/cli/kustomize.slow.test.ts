// The plain YAML and the Kustomize base, through real kubectl.
import { appendFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Pod, Secret, ServiceAccount } from "keelson/kinds";
import { expect, onTestFinished, test } from "vitest";
import { printYaml } from "../../src/cli/manifests/yaml.js";
import { keelson, project, useBuild } from "./built.js";
import { apply, untilBound } from "./deploy.js";
import {
  expectTrusted,
  guardedOperator,
  install,
  named,
  runPod,
  succeeds,
  useOwnCluster,
  withoutDialling,
} from "./pod.js";
import { objectsIn, root } from "./support.js";

useBuild();
const cluster = useOwnCluster();
const build = async (folder) => objectsIn(await succeeds(cluster.kubectl(["kustomize", folder])));

/** The webhook on Pods lets the operator's own in while nothing answers, and no others. */
async function expectOnlyOwnPodSpared(objects) {
  const { metadata, spec } = named(objects, "Deployment");
  const tryAs = (namespace, serviceAccountName) =>
    cluster.client
      .create(
        Pod,
        { metadata: { namespace, name: "a" }, spec: { ...spec.template.spec, serviceAccountName } },
        { dryRun: true },
      )
      .then(() => "admitted", String);
  const account = spec.template.spec.serviceAccountName;
  const admin = { namespace: "default", name: `${account}-admin` };
  for (const name of [account, admin.name])
    await cluster.client.create(ServiceAccount, { metadata: { namespace: "default", name } });
  const binding = {
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: "ClusterRoleBinding",
    metadata: { name: admin.name },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" },
    subjects: [{ kind: "ServiceAccount", ...admin }],
  };
  await apply(cluster, binding);
  const role = { kind: "ClusterRole", metadata: { name: "cluster-admin" } };
  const rules = [{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }];
  await untilBound(cluster, [...objects, binding, { ...role, rules }]);

  for (const name of [account, admin.name])
    await expect.poll(() => tryAs("default", name)).toContain("failed calling webhook");
  expect(await tryAs(metadata.namespace, account)).toBe("admitted");
  const other = { metadata: { namespace: metadata.namespace, name: "other" } };
  await expect(cluster.client.create(Secret, other)).rejects.toThrow("failed calling webhook");
}

test.for(["namespace: moved", "namePrefix: team-\nnameSuffix: -b"])(
  "an operator with webhooks works when its plain YAML goes through %j",
  async (settings) => {
    const cwd = await project({
      "operator.js": guardedOperator,
      "kustomization.yaml": `resources: [demo.yaml]\n${settings}\n`,
    });
    await writeFile(join(cwd, "demo.yaml"), await succeeds(keelson(["manifests"], { cwd })));
    const objects = await build(cwd);
    await install(cluster, objects);
    const run = await runPod(cluster, objects, cwd);
    await expectTrusted(cluster, objects, run);
    expect(await run.stop()).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/forbidden/i) });
    await expectOnlyOwnPodSpared(objects);
  },
);

test("the base holds the plain YAML's objects, and works when it is moved, renamed and generated again", async () => {
  const cwd = await project({ "operator.js": guardedOperator });
  const generate = (...flags) =>
    succeeds(keelson(["manifests", "--format", "kustomize", "--out", "base", ...flags], { cwd }));
  await generate();
  const plain = objectsIn(await succeeds(keelson(["manifests"], { cwd })));
  expect(new Set(await build(join(cwd, "base")))).toEqual(new Set(plain));

  await appendFile(
    join(cwd, "base/kustomization.yaml"),
    "namespace: based\nnamePrefix: blue-\nnameSuffix: -v2\n",
  );
  await generate("-n", "our-ops", "-A");
  await succeeds(cluster.kubectl(["create", "namespace", "based"]));
  const objects = await build(join(cwd, "base"));
  expect(named(objects, "CustomResourceDefinition").spec.conversion.webhook.clientConfig).toMatchObject({
    service: { namespace: "based", name: "blue-demo-webhooks-v2" },
  });
  await install(cluster, objects);
  const run = await runPod(cluster, objects, cwd);
  await expectTrusted(cluster, objects, run);
  expect(await run.stop()).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/forbidden/i) });
});

test("an operator says so when there is no configuration to take its CA", async () => {
  const cwd = await project({ "operator.js": guardedOperator });
  const objects = objectsIn(await succeeds(keelson(["manifests", "--name", "lone"], { cwd })));
  await install(
    cluster,
    objects.filter(({ kind }) => kind !== "MutatingWebhookConfiguration"),
  );
  const run = await runPod(cluster, objects, cwd);
  await expect
    .poll(() => run.output.stderr)
    .toContain("Cannot inject the CA into the MutatingWebhookConfiguration lone-webhooks.lone-system");
});

test("every documented way to apply takes a CRD over 256 KiB, and the command warns of the other way", async () => {
  const cwd = await project({
    "operator.js": `
      import { defineResource } from "keelson";
      import { z } from "zod";
      const spec = z.object({ text: z.string().describe("word ".repeat(60_000)) });
      export const Big = defineResource({ group: "ship.test", version: "v1", kind: "Big", plural: "bigs", spec });
      export function setup() {}`,
  });
  const { stdout, stderr } = await keelson(["manifests", "--name", "big"], { cwd });
  const pages = ["docs/cli.md", "docs/tutorial.md", "docs/shipping.md", "templates/operator/README.md"];
  const texts = await Promise.all(pages.map((page) => readFile(join(root, page), "utf8")));
  const ways = [...texts.join("\n").matchAll(/kubectl .*apply (.*)-[fk] (?!sample)/g)];
  expect(ways.length).toBeGreaterThanOrEqual(pages.length);
  for (const flags of new Set(ways.map(([, flags]) => flags)))
    await succeeds(cluster.kubectl(["apply", ...flags.split(" ").filter(Boolean), "-f", "-"], stdout));
  expect(stderr).toMatch(/bigs\.ship\.test is \d+ KiB.*--server-side/);
});

test("an install by kubectl apply is upgraded by --server-side without a conflict", async () => {
  const cwd = await project({ "operator.js": guardedOperator });
  const printed = objectsIn(await succeeds(keelson(["manifests", "--name", "twice"], { cwd })));
  const yaml = printYaml(await withoutDialling(printed));
  onTestFinished(async () => {
    for (const kind of ["Mutating", "Validating"]) {
      const object = named(printed, `${kind}WebhookConfiguration`);
      await succeeds(cluster.kubectl(["delete", object.kind, object.metadata.name]));
    }
  });
  // The first release left these defaults out.
  const released = yaml.replace(/(fieldRef:\n) +apiVersion: v1\n/, "$1").replace(/ +scope: "\*"\n/g, "");
  await succeeds(cluster.kubectl(["apply", "-f", "-"], released));
  const secret = { namespace: "twice-system", name: "twice-webhooks.twice-system" };
  const data = { "tls.crt": btoa("issued") };
  await cluster.client.patch(Secret, secret, { merge: { data } });
  const upgraded = yaml.replace("twice:1.2.3", "twice:2.0.0");
  await succeeds(cluster.kubectl(["apply", "--server-side", "-f", "-"], upgraded));
  expect(await succeeds(cluster.kubectl(["get", "deploy", "-n", "twice-system", "-o", "yaml"]))).toContain(
    "image: twice:2.0.0",
  );
  expect((await cluster.client.get(Secret, secret)).data).toEqual(data);
});
