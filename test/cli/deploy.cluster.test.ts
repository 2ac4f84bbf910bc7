// What `keelson manifests` prints is applied, and each operator then works with nothing more.
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { defineController, defineResource } from "keelson";
import { endpointSliceController } from "keelson/endpointslice";
import {
  ConfigMap,
  EndpointSlice,
  EventsEvent,
  Lease,
  Namespace,
  Pod,
  Secret,
  Service,
  ValidatingWebhookConfiguration,
} from "keelson/kinds";
import { defineConverter, defineMutator } from "keelson/webhook";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { WebApp, webapp } from "../../examples/webapp/operator.js";
import { pretendWorkloads } from "../../examples/webapp/pretend-workloads.js";
import { takeTour } from "../../examples/webapp/steps.js";
import { manifestsFor } from "../../src/cli/manifests/manifests.js";
import { printYaml } from "../../src/cli/manifests/yaml.js";
import { useCluster } from "../support/cluster.js";
import { keelson, project, startKeelson, useBuild } from "./built.js";
import { apply, deploy, deployParts, kindOf, runAs } from "./deploy.js";
import { objectsIn, operatorOf, root, start, temporaryFolder } from "./support.js";

useBuild();
const cluster = useCluster();
const kubectl = (args: string[], input: string) =>
  start(cluster.kubectl, ["--kubeconfig", cluster.kubeconfigPath, ...args], { input }).ended;

async function kubeconfigFor({ server, ca, user, namespace }) {
  const access = { server, "certificate-authority-data": Buffer.from(ca).toString("base64") };
  const kubeconfig = JSON.stringify({
    clusters: [{ name: "c", cluster: access }],
    users: [{ name: "u", user }],
    contexts: [{ name: "operator", context: { cluster: "c", user: "u", namespace } }],
  });
  return ["--kubeconfig", join(await temporaryFolder({ kubeconfig }), "kubeconfig"), "--context", "operator"];
}

test("a sharded controller with its own account adopts, reaches another namespace, cleans up and publishes Events", async () => {
  const [namespace, other] = [await cluster.namespace(), await cluster.namespace()];
  const copier = defineController({
    name: "copier",
    for: ConfigMap,
    owns: [{ resource: Secret, namespace: [namespace, other] }],
    serviceAccount: "copier",
    async reconcile({ metadata: { name } }, ctx) {
      await ctx.apply(Secret, { metadata: { name } }, { adopt: true });
      await ctx.apply(Secret, { metadata: { name, namespace: other } });
      ctx.event("Normal", "Copied");
    },
  });
  const config = await deployParts(cluster, [copier], { namespace, shards: 2 });
  const { client } = cluster;
  const metadata = { namespace, name: "a" };
  await client.create(Secret, { metadata });
  await client.create(ConfigMap, { metadata });
  const { refusals } = await runAs(config, { namespace, sharding: { name: "demo", shards: 2 } }, copier);

  await expect
    .poll(() => client.list(EventsEvent, { namespace }))
    .toContainEqual(expect.objectContaining({ reason: "Copied" }));
  expect((await client.get(Secret, metadata)).metadata.ownerReferences).toHaveLength(1);
  expect(await client.list(Secret, { namespace: other })).toHaveLength(1);
  await client.delete(ConfigMap, metadata);
  await expect.poll(() => client.get(ConfigMap, metadata)).toBeUndefined();
  expect(await client.list(Secret, { namespace: other })).toEqual([]);
  expect(refusals()).toEqual([]);
});

test("keelson run, given the Deployment's arguments, leads, is ready, injects its CA and releases on SIGTERM", async () => {
  const namespace = await cluster.namespace();
  const cwd = await project({
    "operator.ts": `
      import { defineController } from "keelson";
      import { ConfigMap } from "keelson/kinds";
      import { defineValidator } from "keelson/webhook";
      console.log("this is not YAML: [");
      const mark = (name) => defineController({
        name,
        for: ConfigMap,
        reconcile: ({ metadata }, ctx) => ctx.patch(ConfigMap, metadata.name, { merge: { data: { [name]: "seen" } } }),
      });
      export default [mark("on"), mark("off")];
      export const check = defineValidator({ name: "check.run.test", for: ConfigMap, validate() {} });
      export const managerOptions = { health: { port: 0 } };
      export function setup(manager) {
        manager.add({ name: "tell", leaderOnly: false, run: () => console.error("health at " + manager.urls.health) });
      }`,
  });
  const objects = objectsIn(
    (await keelson(["manifests", "-n", namespace, "--enabled", "*,-off"], { cwd })).stdout,
  );
  const config = await deploy(cluster, objects, namespace);
  const find = (wanted: string) => objects.find(({ kind }) => kind === wanted);
  // Stored with a URL and no rules, so that the server never calls anything.
  const configuration = find("ValidatingWebhookConfiguration");
  const inert = { ...configuration.webhooks[0], rules: [], clientConfig: { url: "https://127.0.0.1" } };
  await apply(cluster, { ...configuration, webhooks: [inert] });
  onTestFinished(() => cluster.client.delete(ValidatingWebhookConfiguration, configuration.metadata.name));

  const { args } = find("Deployment").spec.template.spec.containers[0];
  const ports = ["--host=127.0.0.1", "--metrics-port=0", "--health-port=0", "--webhook-port=0"];
  const run = startKeelson(["run", ...args, ...ports, ...(await kubeconfigFor(config))], { cwd });
  const [, health] = await run.says(/health at (\S+)\n/);
  await expect.poll(async () => (await fetch(`${health}/readyz`)).status).toBe(200);
  const ref = { namespace, name: "a" };
  await cluster.client.create(ConfigMap, { metadata: ref });
  await expect.poll(async () => (await cluster.client.get(ConfigMap, ref)).data).toEqual({ on: "seen" });
  const injected = () => cluster.client.get(ValidatingWebhookConfiguration, configuration.metadata.name);
  await expect.poll(async () => (await injected()).webhooks[0].clientConfig.caBundle).toBeTruthy();

  const holder = async () =>
    (await cluster.client.get(Lease, { namespace, name: "demo" })).spec.holderIdentity;
  expect(await holder()).toBeTruthy();
  expect(await run.stop()).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/forbidden/i) });
  expect(await holder()).toBeFalsy();
});

test("keelson endpointslices serves the chosen Services with only the generated RBAC", async () => {
  const namespace = await cluster.namespace();
  const parts = [endpointSliceController({ managedBy: "cli.test" })];
  const config = await deployParts(cluster, parts, { namespace });
  const { client } = cluster;
  for (const name of ["other", "chosen"]) {
    const spec = { clusterIP: "None", selector: { app: "a" }, ports: [{ port: 80 }] };
    await client.create(Service, { metadata: { namespace, name, labels: { role: name } }, spec });
  }
  const flags = ["--managed-by", "cli.test", "--serves", "role=chosen", "-n", namespace];
  const run = startKeelson(["endpointslices", ...flags, ...(await kubeconfigFor(config))]);
  const served = async () =>
    (await client.list(EndpointSlice, { namespace })).map(({ metadata }) => metadata.ownerReferences[0].name);
  await expect.poll(served).toEqual(["chosen"]);
  expect(await run.stop()).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/forbidden/i) });
});

test("the server accepts every object, with awkward text unchanged, in a restricted namespace", async () => {
  const labels = {
    "pod-security.kubernetes.io/enforce": "restricted",
    "pod-security.kubernetes.io/warn": "restricted",
  };
  const { name: namespace } = (
    await cluster.client.create(Namespace, { metadata: { generateName: "test-", labels } })
  ).metadata;
  const awkward = [
    "no",
    "y",
    "1_0",
    "0o7",
    "1:30",
    "~",
    "<<",
    "=",
    " a",
    "a: b",
    "a #b",
    "\n---\nkind: Secret",
    "\u0085\u2028\u007f😀",
  ];
  const spec = z.object({ choice: z.enum(awkward) });
  const Thing = defineResource({
    group: "yaml.cli.test",
    version: "v1",
    kind: "Thing",
    plural: "things",
    spec,
  }).withVersion({ version: "v2", spec, toStored: (thing) => thing, fromStored: (thing) => thing });
  const webhooks = [
    defineConverter({ for: Thing }),
    defineMutator({ name: "pods.cli.test", for: Pod, mutate() {} }),
  ];
  const objects = await manifestsFor(operatorOf({ resources: [Thing], webhooks }), { namespace });
  expect(objectsIn(printYaml(objects))).toEqual(JSON.parse(JSON.stringify(objects)));
  for (const object of objects) await cluster.client.create(kindOf(object), object, { dryRun: true });
  const { template } = objects.find(({ kind }) => kind === "Deployment").spec;
  await cluster.client.create(
    Pod,
    { metadata: { namespace, name: "a" }, spec: template.spec },
    { dryRun: true },
  );

  if (!cluster.kubectl) return;
  const applied = await kubectl(["apply", "--dry-run=server", "-o", "json", "-f", "-"], printYaml(objects));
  expect(applied).toMatchObject({ code: 0, stderr: "" });
  const [crd] = JSON.parse(applied.stdout).items;
  expect(crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.choice.enum).toEqual(awkward);
});

test("the WebApp example takes its tour with only the generated RBAC", async () => {
  const namespace = await cluster.namespace();
  const cwd = await project();
  await cp(join(root, "examples/webapp"), join(cwd, "src"), { recursive: true });
  const { stdout } = await keelson(["manifests", "--name", "webapp", "-n", namespace], { cwd });
  const config = await deploy(cluster, objectsIn(stdout), namespace);
  await runAs(cluster.config, { namespace }, pretendWorkloads(cluster));
  const { manager, refusals } = await runAs(
    config,
    { namespace, leaderElection: { name: "webapp" } },
    webapp,
  );

  const owner = {
    apiVersion: WebApp.apiVersion,
    kind: WebApp.kind,
    name: "a",
    uid: "a",
    blockOwnerDeletion: true,
  };
  const child = { metadata: { name: "a", ownerReferences: [owner] }, spec: { clusterIP: "None" } };
  await expect
    .poll(() => manager.client.create(Service, child, { dryRun: true }), { interval: 500 })
    .toBeDefined();
  await takeTour({ client: cluster.client, namespace, say: () => {}, signal: new AbortController().signal });
  expect(refusals()).toEqual([]);
  await expect(manager.client.list(Secret, { namespace: "default" })).rejects.toThrow(/forbidden/);
  await expect(manager.client.delete(Secret, "shop")).rejects.toThrow(/forbidden/);
});
