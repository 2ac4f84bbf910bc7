import { defineController } from "keelson";
import {
  ConfigMap,
  MutatingWebhookConfiguration,
  Secret,
  ValidatingWebhookConfiguration,
} from "keelson/kinds";
import { explore, startSandbox } from "keelson/testing";
import { defineConverter, defineMutator, defineValidator } from "keelson/webhook";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { widgetIn } from "../webhook/support.js";

const cluster = useCluster();

const timeoutMs = 30_000;
const webhooks = [
  defineMutator({
    name: "size.sandbox.example.com",
    for: ConfigMap,
    timeoutMs,
    mutate: (map) => void (map.data = { size: "small", ...map.data }),
  }),
  defineValidator({
    name: "size.sandbox.example.com",
    for: ConfigMap,
    timeoutMs,
    async validate({ data }, ctx) {
      if (data.size === "huge" && !(await ctx.client.get(Secret, "permit"))) ctx.deny("Too large");
    },
  }),
];
const controllers = [
  defineController({
    name: "sized",
    for: ConfigMap,
    owns: [Secret],
    reconcile: ({ metadata: { name }, data }, ctx) =>
      ctx.apply(Secret, { metadata: { name }, stringData: data }),
  }),
];
const huge = (metadata) => ({ metadata: { name: "huge", ...metadata }, data: { size: "huge" } });

test("webhooks review the sandbox's namespace alone, outlive a restart, and go with the sandbox", async () => {
  await using t = await startSandbox({ controllers, webhooks });
  await expect(t.client.create(ConfigMap, huge())).rejects.toThrow("Too large");
  await t.client.create(ConfigMap, huge({ namespace: await cluster.namespace() }));
  await t.client.create(ConfigMap, { metadata: { name: "a" } });
  await t.settle();
  expect(atob((await t.client.get(Secret, "a")).data.size)).toBe("small");
  expect(t.takeWrites()).toEqual(["apply Secret a"]);

  await t.restart();
  await expect(t.client.create(ConfigMap, huge())).rejects.toThrow("Too large");
  await t.client.create(Secret, { metadata: { name: "permit" } });
  await t.client.create(ConfigMap, huge());

  const kinds = [MutatingWebhookConfiguration, ValidatingWebhookConfiguration];
  const registered = async () =>
    (await Promise.all(kinds.map((kind) => cluster.client.get(kind, t.namespace)))).filter(Boolean);
  expect(await registered()).toHaveLength(2);
  await t.stop();
  expect(await registered()).toEqual([]);
});

test(
  "webhooks answer in each run of an exploration, even with the operator down",
  { timeout: 600_000 },
  async () => {
    const scenario = async (t) => {
      const { data } = await t.client.create(ConfigMap, { metadata: { name: "a" } });
      expect(data).toEqual({ size: "small" });
    };
    const only = ["crash", "down"];
    const { passed } = await explore({ controllers, webhooks, scenario, only, onProgress: () => undefined });
    expect(passed).toEqual(["crash:apply:secrets:1", "down:1"]);
  },
);

test("a converter, and what is no webhook, are refused", async () => {
  const converter = defineConverter({ for: widgetIn("sandbox.testing.example.com") });
  await expect(startSandbox({ webhooks: [converter] })).rejects.toThrow("would serve the whole cluster");
  await expect(startSandbox({ webhooks: controllers })).rejects.toThrow(
    "webhooks must be an array of results",
  );
});
