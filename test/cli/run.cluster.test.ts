import { ConfigMap, Deployment, Lease, Pod, Secret, ValidatingWebhookConfiguration } from "keelson/kinds";
import { defineValidator } from "keelson/webhook";
import { expect, onTestFinished, test } from "vitest";
import { manifestsFor } from "../../src/cli/manifests/manifests.js";
import { issueCertificate } from "../../src/webhook/certificates/issue.js";
import { useCluster } from "../support/cluster.js";
import { project, startKeelson, useBuild } from "./built.js";
import { apply } from "./deploy.js";
import { operatorOf } from "./support.js";

useBuild();
const cluster = useCluster();

test("run works through its shards and serves a certificate from files, and is spared by its own webhooks", async () => {
  const { client } = cluster;
  const namespace = await cluster.namespace();
  const { cert, key } = await issueCertificate(["127.0.0.1"], new Date());
  const cwd = await project({
    "tls/tls.crt": cert,
    "tls/tls.key": key,
    "operator.ts": `
      import { defineController } from "keelson";
      import { ConfigMap, Deployment, Pod } from "keelson/kinds";
      import { defineValidator } from "keelson/webhook";
      export const mark = defineController({
        name: "mark",
        for: ConfigMap,
        reconcile: ({ metadata }, ctx) => ctx.patch(ConfigMap, metadata.name, { merge: { data: { a: "seen" } } }),
      });
      export const refusers = [Deployment, Pod].map((kind) =>
        defineValidator({ name: kind.plural + ".run.test", for: kind, validate: (_, ctx) => ctx.deny("not today") }));`,
  });
  const flags = [
    "--shards=2",
    "--webhook-cert-dir=tls",
    "--webhook-port=0",
    "--inspector-port=0",
    "-n",
    namespace,
  ];
  const run = startKeelson(["run", ...flags, "--kubeconfig", cluster.kubeconfigPath], { cwd });
  const [origin] = await run.says(/https:\/\/127\.0\.0\.1:\d+/);
  const [, inspector] = await run.says(/"url":"([^"]+)".*Serving the inspector/);
  expect(await (await fetch(inspector)).text()).toContain("<html");

  await client.create(ConfigMap, { metadata: { namespace, name: "a" } });
  await expect
    .poll(async () => (await client.get(ConfigMap, { namespace, name: "a" })).data)
    .toEqual({ a: "seen" });
  const holders = async () =>
    (await client.list(Lease, { namespace })).filter(({ spec }) => spec.holderIdentity);
  await expect.poll(async () => (await holders()).length).toBeGreaterThanOrEqual(2);
  expect(await client.list(Secret, { namespace })).toEqual([]);

  // The generated configuration, with a loopback URL in place of its Service.
  const webhooks = [Deployment, Pod].map((kind) =>
    defineValidator({ name: `${kind.plural}.run.test`, for: kind, validate() {} }),
  );
  const objects = await manifestsFor(operatorOf({ webhooks }), { namespace });
  const [deployment, configuration] = [Deployment, ValidatingWebhookConfiguration].map((wanted) =>
    objects.find(({ kind }) => kind === wanted.kind),
  );
  for (const webhook of configuration.webhooks)
    webhook.clientConfig = { url: origin + webhook.clientConfig.service.path, caBundle: btoa(cert) };
  await apply(cluster, configuration);
  onTestFinished(() => client.delete(ValidatingWebhookConfiguration, configuration.metadata.name));

  const { metadata, spec } = deployment;
  const tryAs = (serviceAccountName) => {
    const template = { ...spec.template, spec: { ...spec.template.spec, serviceAccountName } };
    const attempts = [
      client.create(Deployment, { metadata, spec: { ...spec, template } }, { dryRun: true }),
      client.create(Pod, { metadata, spec: template.spec }, { dryRun: true }),
    ];
    return Promise.all(attempts.map((attempt) => attempt.then(() => "admitted", String)));
  };
  const refused = expect.stringContaining("not today");
  await expect.poll(() => tryAs(undefined)).toEqual([refused, refused]);
  expect(await tryAs("demo")).toEqual(["admitted", "admitted"]);

  expect((await run.stop()).code).toBe(0);
  expect(await holders()).toEqual([]);
});

// Any other process would die of the signal. The first in a container would lose it, so a handler must be there.
test.for([
  ["its module is imported", "console.error('waiting'); await new Promise(() => {});"],
  ["setup runs", "export const setup = () => (console.error('waiting'), new Promise(() => {}));"],
])("run ends in order on a SIGTERM while %s", async ([, source]) => {
  const cwd = await project({ "operator.ts": `setInterval(() => {}, 1000); ${source}` });
  const run = startKeelson(["run", "--kubeconfig", cluster.kubeconfigPath], { cwd });
  await run.says(/waiting/);
  expect((await run.stop()).code).toBe(0);
});
