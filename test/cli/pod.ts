// What the kubelet and an installer would do with rendered objects, on a control plane that has no nodes.
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { connect } from "node:tls";
import { ServiceAccount } from "keelson/kinds";
import { startCluster } from "keelson/testing";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { printYaml } from "../../src/cli/manifests/yaml.js";
import { startKeelson } from "./built.js";
import { kindOf, untilBound } from "./deploy.js";
import { start, temporaryFolder } from "./support.js";

/** A control plane for one file, whose CRDs and webhooks would disturb the tests that share one. */
export function useOwnCluster() {
  const own = {
    kubectl(args: string[], input = "") {
      const { kubectl } = own.controlPlane.binaries;
      if (!kubectl) throw new Error("These tests need kubectl. Put it beside kube-apiserver.");
      const cache = `${own.kubeconfigPath}.cache`;
      return start(kubectl, ["--kubeconfig", own.kubeconfigPath, "--cache-dir", cache, ...args], { input })
        .ended;
    },
  };
  let cluster;
  beforeAll(async () => {
    cluster = await startCluster({ controllerManager: false });
    const { client, config, controlPlane, kubeconfigPath } = cluster;
    Object.assign(own, { client, config, controlPlane, kubeconfigPath });
  });
  afterAll(() => cluster?.stop());
  return own;
}

/** Gives the output of a program that must succeed. */
export async function succeeds(ended) {
  const { code, stdout, stderr } = await ended;
  expect(code, stderr).toBe(0);
  return stdout;
}

export const named = (objects, kind, name = /./) =>
  objects.find((object) => object.kind === kind && name.test(object.metadata.name));

export const dialsService = (object) => Boolean(object.webhooks ?? object.spec?.conversion?.webhook);

/** The objects, with a loopback port that hangs up on every caller in place of the webhooks' Service. */
export async function withoutDialling(objects) {
  const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => once(server.close(), "close"));
  const clientConfig = { url: `https://127.0.0.1:${server.address().port}` };
  return structuredClone(objects).map((object) => {
    for (const caller of object.webhooks ?? [object.spec?.conversion?.webhook ?? {}])
      caller.clientConfig &&= clientConfig;
    return object;
  });
}

/** Applies objects with kubectl. Those that name the webhooks' Service are only dry-run as they are. */
export async function install(cluster, objects) {
  const apply = (some, ...flags) =>
    succeeds(cluster.kubectl(["apply", "--server-side", ...flags, "-f", "-"], printYaml(some)));
  const callers = objects.filter(dialsService);
  await apply(callers, "--dry-run=server");
  onTestFinished(async () => {
    for (const object of callers) await cluster.client.delete(kindOf(object), object.metadata.name);
  });
  await apply(await withoutDialling(objects));
}

export async function tokenOf(cluster, namespace, name) {
  const request = { metadata: { namespace, name }, spec: {} };
  return (await cluster.client.create(ServiceAccount, request, { subresource: "token" })).status.token;
}

/** Runs `keelson run` with the Deployment's arguments, account and namespace, on free ports of loopback. */
export async function runPod(cluster, objects, cwd) {
  const { metadata, spec } = named(objects, "Deployment");
  const { serviceAccountName, containers } = spec.template.spec;
  await untilBound(cluster, objects);
  const { server, ca } = cluster.config;
  const kubeconfig = JSON.stringify({
    clusters: [{ name: "c", cluster: { server, "certificate-authority-data": btoa(ca) } }],
    users: [{ name: "u", user: { token: await tokenOf(cluster, metadata.namespace, serviceAccountName) } }],
    contexts: [{ name: "pod", context: { cluster: "c", user: "u", namespace: metadata.namespace } }],
    "current-context": "pod",
  });
  const args = containers[0].args.map((arg) =>
    arg.replace("$(POD_IP)", "127.0.0.1").replace(/-port=\d+$/, "-port=0"),
  );
  const path = join(await temporaryFolder({ kubeconfig }), "kubeconfig");
  return startKeelson(["run", ...args, "--webhook-port=0", "--kubeconfig", path], { cwd });
}

/** Expects of a running operator what the API server would: that each caller's CA vouches for its Service. */
export async function expectTrusted(cluster, objects, run) {
  const [, port] = await run.says(/https:\/\/127\.0\.0\.1:(\d+)"/);
  const { name, namespace } = named(objects, "Service", /webhooks/).metadata;
  for (const object of objects.filter(dialsService)) {
    const bundle = async () => {
      const { webhooks, spec } = await cluster.client.get(kindOf(object), object.metadata.name);
      return (webhooks?.[0] ?? spec.conversion.webhook).clientConfig.caBundle;
    };
    await expect.poll(bundle).toBeTruthy();
    const [ca, servername] = [atob(await bundle()), `${name}.${namespace}.svc`];
    const socket = connect({ host: "127.0.0.1", port: Number(port), ca, servername });
    await once(socket, "secureConnect").finally(() => socket.destroy());
  }
}

/** An operator with a conversion, and with webhooks on the Pods and Secrets that it needs itself. */
export const guardedOperator = `
  import { defineController, defineResource } from "keelson";
  import { Pod, Secret } from "keelson/kinds";
  import { defineMutator, defineValidator } from "keelson/webhook";
  import { z } from "zod";
  const [spec, same] = [z.object({}), (thing) => thing];
  export const Thing = defineResource({ group: "ship.test", version: "v1", kind: "Thing", plural: "things", spec })
    .withVersion({ version: "v2", spec, toStored: same, fromStored: same });
  export const things = defineController({ name: "things", for: Thing, reconcile() {} });
  export const pods = defineMutator({ name: "pods.ship.test", for: Pod, mutate() {} });
  export const secrets = defineValidator({ name: "secrets.ship.test", for: Secret, validate() {} });`;
