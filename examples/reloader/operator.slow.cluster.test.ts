import { ConfigMap, Deployment, Secret } from "keelson/kinds";
import { explore, startSandbox } from "keelson/testing";
import { expect, test } from "vitest";
import { Reloader, reloadAnnotation, reloader, restartsAnnotation, seenAnnotation } from "./operator.js";

const sample = new URL("sample.yaml", import.meta.url);
const options = { controllers: [reloader], rbac: true };
const setPassword = (t, password) =>
  t.client.patch(Secret, "database", { merge: { stringData: { password } } });

test("a Deployment restarts when what it uses changes, and at no other time", async () => {
  await using t = await startSandbox(options);
  const shop = async () => (await t.settle(), t.client.get(Deployment, "shop"));
  const restarts = async () => (await shop()).spec.template.metadata.annotations?.[restartsAnnotation];
  const seen = async () => (await shop()).metadata.annotations[seenAnnotation];
  await t.load(sample);
  const { spec } = await shop();
  await t.client.create(Deployment, { metadata: { name: "unannotated" }, spec });
  expect(await restarts()).toBeUndefined();
  expect((await t.client.get(Reloader, "default")).status.deployments).toBe(1);

  await t.client.patch(Secret, "database", { merge: { metadata: { labels: { a: "b" } } } });
  expect(await restarts()).toBeUndefined();
  await setPassword(t, "another");
  expect(await restarts()).toBe("1");
  await t.client.delete(ConfigMap, "settings");
  expect(await restarts()).toBe("1");
  await t.client.create(ConfigMap, { metadata: { name: "settings" }, data: { colour: "red" } });
  expect(await restarts()).toBe("2");

  // The same values have other digests under a new key, and that restarts nothing.
  const before = (await seen()).split(" ");
  await t.client.delete(Secret, "reloader-key");
  expect((await seen()).split(" ").filter((pair) => before.includes(pair))).toEqual([]);
  expect(await restarts()).toBe("2");
  expect((await t.client.get(Deployment, "unannotated")).spec.template).toEqual(spec.template);
  await expect(t.client.create(Reloader, { metadata: { name: "second" }, spec: {} })).rejects.toThrow(
    "named default",
  );
});

test("neither an odd name nor a last-moment opt-out leads to a restart", async () => {
  await using t = await startSandbox(options);
  const template = async () => (await t.settle(), await t.client.get(Deployment, "shop")).spec.template;
  const annotate = (annotations) =>
    t.client.patch(Deployment, "shop", { merge: { metadata: { annotations } } });
  await t.load(sample);
  await t.settle();
  // The API server does not check the name in a volume.
  const volumes = [{ name: "odd", secret: { secretName: "database too", optional: true } }];
  await t.client.patch(Deployment, "shop", { strategic: { spec: { template: { spec: { volumes } } } } });
  await t.client.modify(Deployment, "shop", ({ spec }) => {
    spec.template.spec.volumes.unshift({ name: "first", secret: { secretName: "database" } });
  });
  await t.settle();
  await annotate({ poke: "1" });
  expect((await template()).metadata.annotations).toBeUndefined();

  t.relay.beforeRequest({ verb: "patch", resource: "deployments", times: 1 }, () =>
    annotate({ [reloadAnnotation]: "false" }),
  );
  await setPassword(t, "another");
  expect((await template()).metadata.annotations).toBeUndefined();
});

test("a crash or a lost reply neither loses a restart nor repeats it", { timeout: 300_000 }, async () => {
  const { passed } = await explore({
    ...options,
    async scenario(t) {
      await t.load(sample);
      await t.settle();
      // A change that comes before the operator's first look is what it then takes for the start.
      await expect
        .poll(async () => (await t.client.get(Deployment, "shop")).metadata.annotations[seenAnnotation], {
          timeout: 60_000,
        })
        .toBeDefined();
      await setPassword(t, "another");
    },
    only: ["lag:secrets:2", "crash:patch:deployments", "lost-reply:patch:deployments"],
    onProgress() {},
  });
  expect(passed).toHaveLength(5);
});
