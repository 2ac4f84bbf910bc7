import { Client, defineController, Manager } from "keelson";
import * as kinds from "keelson/kinds";
import {
  defineConverter,
  defineMutator,
  defineValidator,
  webhookManifests,
  webhookServer,
} from "keelson/webhook";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { useCluster } from "../support/cluster.js";
import { recordingLogger } from "../support/recording-logger.js";
import { widgetIn } from "./support.js";

const { ConfigMap, CustomResourceDefinition, Namespace, Pod, Secret, ValidatingWebhookConfiguration } = kinds;
const cluster = useCluster();
const Widget = widgetIn("admission.webhook.test");
const [seen, reconciled, logger] = [[], [], recordingLogger()];
const webhooks = [
  defineConverter({ for: Widget }),
  defineMutator({
    name: "defaults.webhook.test",
    for: Widget,
    mutate({ metadata, spec }) {
      metadata.labels = { ...metadata.labels, "webhook.test/seen": "yes" };
      if (spec.extra?.list && spec.extra.list[0] !== 0) spec.extra.list.unshift(0);
    },
  }),
  defineValidator({
    name: "size.webhook.test",
    for: Widget,
    validate({ spec }, ctx) {
      if (spec.size > 100) ctx.deny("spec.size must be at most 100");
      if (spec.size < ctx.oldObject?.spec.size) ctx.warn("shrinking loses data");
      if (spec.size === 66) throw new Error("private detail");
    },
  }),
  defineValidator({
    name: "status.webhook.test",
    for: Widget,
    subresource: "status",
    validate: ({ spec, status }, ctx) => void (status.ready > spec.size && ctx.deny("too ready")),
  }),
  defineValidator({
    name: "guard.webhook.test",
    for: ConfigMap,
    operations: ["CREATE", "DELETE"],
    labels: "guarded",
    async validate(object, ctx) {
      seen.push([
        ctx.operation,
        object.metadata.name,
        ctx.dryRun,
        ctx.user.groups.includes("system:authenticated"),
      ]);
      const lock = await ctx.client.get(ConfigMap, { namespace: ctx.namespace, name: "lock" });
      if (lock) ctx.deny("locked");
    },
  }),
];

let namespace, manager, client;
beforeAll(async () => {
  namespace = await cluster.namespace();
  client = new Client({ config: cluster.config, logger });
  const server = webhookServer({ webhooks, port: 0 });
  const reconcile = (widget) => void reconciled.push(widget.spec.replicas);
  manager = new Manager({ config: cluster.config, logger });
  manager.add(server, defineController({ name: "widgets", for: Widget.versions.v2, reconcile }));
  await Promise.all([manager.start(), server.register({ namespace })]);
});
afterAll(async () => {
  await client.delete(CustomResourceDefinition, webhooks[0].name);
  const isGone = async () => !(await client.get(CustomResourceDefinition, webhooks[0].name));
  await vi.waitUntil(isGone, { timeout: 60_000 });
  await manager.stop();
  expect(await client.get(ValidatingWebhookConfiguration, `local.${webhooks[0].name}`)).toBeUndefined();
  await client.close();
});

const create = (name, spec, kind = Widget) => client.create(kind, { metadata: { namespace, name }, spec });

test("denies, warns and mutates, at every version", async () => {
  await expect(create("a", { size: 101 })).rejects.toThrow(/"size.webhook.test" denied.*at most 100/);
  await expect(create("a", { replicas: 101 }, Widget.versions.v2)).rejects.toThrow(/at most 100/);
  const { metadata } = await create("a", { size: 5 });
  expect(metadata.labels).toEqual({ "webhook.test/seen": "yes" });
  await expect.poll(() => reconciled).toContain(5);
  await client.patch(Widget, { namespace, name: "a" }, { merge: { spec: { size: 4 } } });
  expect(logger.text("warn")).toContain("shrinking loses data");
});

test("reviews a subresource", async () => {
  await create("b", { size: 1 });
  const setReady = (ready) =>
    client.patch(
      Widget,
      { namespace, name: "b" },
      { merge: { status: { ready } } },
      { subresource: "status" },
    );
  await expect(setReady(2)).rejects.toThrow(/too ready/);
  expect((await setReady(1)).status.ready).toBe(1);
});

test("a crash refuses the request, and only the log says why", async () => {
  const error = await create("c", { size: 66 }).catch((thrown) => thrown);
  expect(error.code).toBe(500);
  expect(error.message).not.toContain("private detail");
  expect(logger.text("error")).toContain("private detail");
});

test("unknown fields and large integers survive mutation and conversion", async () => {
  await create("d", { replicas: 1, extra: { list: [9007199254740993n], other: "kept" } }, Widget.versions.v2);
  for (const version of ["v1", "v2"]) {
    const response = await client.request(
      `/apis/admission.webhook.test/${version}/namespaces/${namespace}/widgets/d`,
    );
    expect(await response.text()).toContain('"extra":{"list":[0,9007199254740993],"other":"kept"}');
  }
});

test("selects by label and operation, and tells of dry runs and users", async () => {
  const guarded = { metadata: { namespace, name: "g", labels: { guarded: "yes" } } };
  await client.create(ConfigMap, guarded, { dryRun: true });
  await client.create(ConfigMap, guarded);
  await client.patch(ConfigMap, { namespace, name: "g" }, { merge: { data: { a: "b" } } });
  await client.create(ConfigMap, { metadata: { namespace, name: "lock" } });
  await expect(client.delete(ConfigMap, { namespace, name: "g" })).rejects.toThrow(/locked/);
  expect(seen.slice(0, 3)).toEqual([
    ["CREATE", "g", true, true],
    ["CREATE", "g", false, true],
    ["DELETE", "g", false, true],
  ]);
});

async function serve(webhook, options) {
  const server = webhookServer({ webhooks: [webhook], port: 0 });
  onTestFinished(() => server.close());
  await server.listen({ client });
  await server.register(options);
}

test("follows namespaces by label, though none has it yet", async () => {
  const labels = { "webhook.test/closed": namespace };
  const validate = (_, ctx) => ctx.deny("closed");
  await serve(defineValidator({ name: "closed.webhook.test", for: Secret, validate }), {
    namespace: { labels },
  });
  const other = await cluster.namespace();
  const write = () => client.create(Secret, { metadata: { namespace: other, name: "a" } }, { dryRun: true });
  await write();
  await client.patch(Namespace, other, { merge: { metadata: { labels } } });
  await expect.poll(() => write().then(() => "allowed", String)).toMatch(/denied the request: closed/);
});

test("denies and allows a connection", async () => {
  const validate = ({ kind, command }, ctx) => {
    if (command[0] !== "date") ctx.deny(`${ctx.operation} ${ctx.name} ${kind} ${command}`);
  };
  await serve(defineValidator({ name: "exec.webhook.test", for: Pod, subresource: "exec", validate }), {
    namespace,
  });
  const path = `/api/v1/namespaces/${namespace}/pods/shell/exec?stdout=true&command=`;
  for (const method of ["POST", "GET"]) {
    const exec = (command) => client.request(path + command, { method });
    await expect(exec("ls")).rejects.toThrow("denied the request: CONNECT shell PodExecOptions ls");
    // Only after admission does the server look for the Pod.
    await expect(exec("date")).rejects.toThrow('"shell" not found');
  }
});

test("a registration that fails leaves nothing behind", async () => {
  const name = "failed.webhook.test";
  await expect(serve(webhooks[4], { name, namespace: ["no-such-namespace"] })).rejects.toThrow(/not found/);
  expect(await client.get(ValidatingWebhookConfiguration, name)).toBeUndefined();
});

test("the manifests for a Service pass a dry run", async () => {
  const secrets = defineValidator({ name: "secrets.webhook.test", for: Secret, validate() {} });
  const all = [...webhooks.slice(1), secrets, defineConverter({ for: widgetIn("dry.webhook.test") })];
  const { configurations, crds } = webhookManifests(all, {
    name: "dry",
    service: { namespace, name: "dry" },
  });
  const [, validating, crd] = await Promise.all(
    [...configurations, ...crds].map((object) => client.create(kinds[object.kind], object, { dryRun: true })),
  );
  expect(validating.webhooks.at(-1).matchConditions[0].expression).toContain('request.name == "dry"');
  expect(crd.spec.conversion.webhook.clientConfig.service.path).toBe("/convert/widgets.dry.webhook.test");
});
