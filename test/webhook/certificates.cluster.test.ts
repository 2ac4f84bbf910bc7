import { Client } from "keelson";
import * as kinds from "keelson/kinds";
import { defineConverter, defineValidator, webhookManifests, webhookServer } from "keelson/webhook";
import { expect, onTestFinished, test } from "vitest";
import { forPermission } from "../../src/manager/grants.js";
import { rbacObjects } from "../../src/manager/rbac.js";
import { systemClock } from "../../src/core/clock.js";
import { certificatePermissions } from "../../src/webhook/manifests.js";
import { useCluster } from "../support/cluster.js";
import { recordingLogger } from "../support/recording-logger.js";
import { call, widgetIn } from "./support.js";

const { ConfigMap, CustomResourceDefinition, Secret, ValidatingWebhookConfiguration } = kinds;
const cluster = useCluster();
const [minute, day] = [60_000, 86_400_000];
const validator = defineValidator({
  name: "no.webhook.test",
  for: ConfigMap,
  labels: "refuse",
  validate: (_, ctx) => ctx.deny("reached"),
});

/** Replicas that hold only the generated permissions, on a calendar that starts 300 days ago. */
async function setUp(webhooks) {
  const { client } = cluster;
  const namespace = await cluster.namespace();
  const name = namespace;
  const account = { namespace, name };
  const grants = certificatePermissions(webhooks, name).flatMap((each) =>
    forPermission(account, each, namespace),
  );
  for (const object of rbacObjects(account, grants)) await client.create(kinds[object.kind], object);
  const probe = client.derive({ serviceAccount: { namespace, name } });
  await expect.poll(() => probe.get(Secret, { namespace, name })).toBeUndefined();
  await expect.poll(() => probe.get(ValidatingWebhookConfiguration, name)).toBeUndefined();
  await probe.close();

  // The date moves only when told to, and the check that is made each minute comes at once.
  const calendar = { ms: Date.now() - 300 * day, skip: (ms) => (calendar.ms += ms) };
  const clock = {
    ...systemClock,
    date: () => new Date(calendar.ms),
    after: (ms, callback) => systemClock.after(ms === minute ? 50 : ms, callback),
  };
  const logger = recordingLogger();
  const replica = async () => {
    const root = new Client({ config: cluster.config, clock, logger, timeoutMs: 2 * minute });
    const limited = root.derive({ serviceAccount: { namespace, name } });
    const server = webhookServer({
      webhooks,
      port: 0,
      certificates: { name, namespace, hosts: ["127.0.0.1"] },
    });
    onTestFinished(async () => {
      await server.close();
      await Promise.all([limited.close(), root.close(), client.delete(ValidatingWebhookConfiguration, name)]);
    });
    await server.listen({ client: limited });
    return server;
  };
  const stored = async () => {
    const { data = {}, metadata } = (await client.get(Secret, { namespace, name })) ?? {};
    const texts = Object.entries(data).map(([key, value]) => [key, atob(value)]);
    return { ...Object.fromEntries(texts), ...metadata?.annotations, version: metadata?.resourceVersion };
  };
  const injected = async () =>
    atob((await client.get(ValidatingWebhookConfiguration, name)).webhooks[0].clientConfig.caBundle ?? "");
  const manifests = ({ url }) => webhookManifests(webhooks, { name, url, namespace });
  const refusal = () =>
    client
      .create(ConfigMap, { metadata: { namespace, name, labels: { refuse: "yes" } } }, { dryRun: true })
      .then(
        () => "allowed",
        (error) => error.message,
      );
  return { client, namespace, name, calendar, logger, replica, stored, injected, manifests, refusal };
}

const servedBy = async (server, ca) => (await call(server.url + validator.path, { ca })).served;

test("replicas that start together share one certificate, and its CA is injected again and again", async () => {
  const Widget = widgetIn("certificates.webhook.test");
  const { client, namespace, name, logger, replica, stored, injected, manifests, refusal } = await setUp([
    validator,
    defineConverter({ for: Widget }),
  ]);
  const servers = await Promise.all([replica(), replica(), replica()]);
  const first = await stored();
  expect(Object.keys(first).sort()).toEqual([
    "ca.crt",
    "keelson.dev/certificate-format",
    "tls.crt",
    "tls.key",
    "version",
  ]);
  for (const server of servers) expect(await servedBy(server, first["ca.crt"])).toBe(first["tls.crt"]);

  const {
    configurations: [configuration],
    crds: [crd],
  } = manifests(servers[0]);
  await client.create(ValidatingWebhookConfiguration, configuration);
  await expect.poll(refusal).toMatch(/reached/);
  await client.patch(ValidatingWebhookConfiguration, name, { merge: { webhooks: configuration.webhooks } });
  await expect.poll(injected).toBe(first["ca.crt"]);

  onTestFinished(async () => {
    await client.delete(CustomResourceDefinition, crd.metadata.name);
    await expect.poll(() => client.get(CustomResourceDefinition, crd.metadata.name)).toBeUndefined();
  });
  await client.create(CustomResourceDefinition, crd);
  const widget = { metadata: { namespace, name }, spec: { replicas: 3 } };
  await expect
    .poll(() => client.create(Widget.versions.v2, widget, { dryRun: true }))
    .toMatchObject({ spec: { replicas: 3 } });
  expect((await stored()).version).toBe(first.version);
  expect(logger.text("error")).toBe("");
});

test.each(["it grows old", "its Secret is deleted"])(
  "no call fails while a certificate rotates because %s",
  async (reason) => {
    const { client, namespace, name, calendar, replica, stored, injected, manifests, refusal } = await setUp([
      validator,
    ]);
    const servers = await Promise.all([replica(), replica()]);
    await client.create(ValidatingWebhookConfiguration, manifests(servers[0]).configurations[0]);
    await expect.poll(refusal).toMatch(/reached/);
    const old = (await stored())["tls.crt"];

    const failures = [];
    const callsUntil = (condition) =>
      expect
        .poll(async () => {
          const [message, ca] = [await refusal(), await injected()];
          if (!message.includes("reached")) failures.push(message);
          for (const server of servers) await servedBy(server, ca).catch((error) => failures.push(error));
          return Boolean(await condition(await stored()));
        })
        .toBe(true);

    if (reason === "it grows old") calendar.skip(250 * day);
    else await client.delete(Secret, { namespace, name });
    await callsUntil((now) => now["keelson.dev/overlap-since"]);
    const next = (await stored())["next.crt"];
    expect(await injected()).toBe(old + next);
    for (const server of servers) expect(await servedBy(server, old)).toBe(old);

    calendar.skip(5 * minute);
    for (const server of servers) await callsUntil(async () => (await servedBy(server, old + next)) === next);
    expect(await injected()).toBe(old + next);

    calendar.skip(60 * minute);
    await callsUntil(async () => (await injected()) === next);
    expect(await refusal()).toMatch(/reached/);
    expect(failures).toEqual([]);
  },
);

test("a new certificate is not served while its CA cannot be injected", async () => {
  const { client, namespace, name, calendar, logger, replica, stored, injected, manifests } = await setUp([
    validator,
  ]);
  const server = await replica();
  await client.create(ValidatingWebhookConfiguration, manifests(server).configurations[0]);
  const old = (await stored())["tls.crt"];
  await expect.poll(injected).toBe(old);
  await client.delete(kinds.ClusterRoleBinding, `${namespace}:${name}`);
  const complaints = () => logger.lines.filter(({ message }) => message.startsWith("Cannot keep")).length;
  await expect.poll(complaints).toBeGreaterThan(0);

  calendar.skip(250 * day);
  await expect.poll(stored).toHaveProperty(["next.crt"]);
  calendar.skip(day);
  await expect.poll(complaints).toBeGreaterThan(complaints() + 1);
  expect(await servedBy(server, await injected())).toBe(old);
});

test("someone else's Secret is left alone", async () => {
  const { client, namespace, name, replica, stored } = await setUp([validator]);
  await client.create(Secret, { metadata: { namespace, name }, stringData: { password: "theirs" } });
  await expect(replica()).rejects.toThrow(/left alone. Choose another certificates.name/);
  expect(await stored()).toEqual({ password: "theirs", version: expect.any(String) });
});
