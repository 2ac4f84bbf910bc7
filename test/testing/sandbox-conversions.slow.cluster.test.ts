import { defineController, defineResource } from "keelson";
import { ConfigMap, CustomResourceDefinition } from "keelson/kinds";
import { startSandbox } from "keelson/testing";
import { defineConverter, webhookServer } from "keelson/webhook";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { useCluster } from "../support/cluster.js";

const cluster = useCluster();

const memoIn = (name) =>
  defineResource({
    group: `${name}.conversions.testing.example.com`,
    version: "v1",
    kind: "Memo",
    plural: "memos",
    spec: z.object({ text: z.string() }),
  }).withVersion({
    version: "v2",
    spec: z.object({ body: z.string() }),
    toStored: ({ spec }) => ({ spec: { text: spec.body } }),
    fromStored: ({ spec }) => ({ spec: { body: spec.text } }),
  });

const copier = (kind, name = "copier") =>
  defineController({
    name,
    for: kind,
    owns: [ConfigMap],
    reconcile: ({ spec }, ctx) => ctx.apply(ConfigMap, { metadata: { name }, data: spec }),
  });

async function copyOf(t, kind, spec) {
  await t.client.create(kind, { metadata: { name: "a" }, spec });
  await t.settle();
  return (await t.client.get(ConfigMap, "copier")).data;
}

test("a sandbox starts with a resource that has conversions, and with its converter once that is registered", async () => {
  const Memo = memoIn("stored");
  const controllers = [copier(Memo)];
  await using plain = await startSandbox({ controllers });
  expect(await copyOf(plain, Memo, { text: "one" })).toEqual({ text: "one" });
  // Without a converter the server would drop the field that moved, so it must not take this version.
  await expect(copyOf(plain, Memo.versions.v2, { body: "lost" })).rejects.toThrow("does not serve");
  await expect(startSandbox({ controllers: [copier(Memo.versions.v2)] })).rejects.toThrow(
    /v1 and v2.*converter/,
  );

  const server = webhookServer({ webhooks: [defineConverter({ for: Memo })], port: 0 });
  // A CRD whose converter has gone would stall the shared garbage collector.
  const name = Memo.crd({ conversionWebhook: {} }).metadata.name;
  onTestFinished(async () => {
    await cluster.client.delete(CustomResourceDefinition, name);
    await expect.poll(() => cluster.client.get(CustomResourceDefinition, name)).toBeUndefined();
    await server.close();
  });
  await server.listen({ client: cluster.client });
  await server.register();
  await using converting = await startSandbox({ controllers, crds: [Memo] });
  expect(await copyOf(converting, Memo.versions.v2, { body: "two" })).toEqual({ text: "two" });
});

test("the version that is served is the one that the test names, and it cannot name two", async () => {
  const { v1, v2 } = memoIn("other").versions;
  await expect(startSandbox({ controllers: [copier(v1), copier(v2, "second")] })).rejects.toThrow(
    /v1 and v2.*converter/,
  );
  await using t = await startSandbox({ controllers: [copier(v2)], crds: [v2] });
  expect(await copyOf(t, v2, { body: "two" })).toEqual({ body: "two" });
});
