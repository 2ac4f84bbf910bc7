import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, stage } from "../support/stage.js";

const cluster = useCluster();

/**
 * Makes the relay act as a server that turns the apply of an absent object into a POST, which may have no version.
 * The relay sees no bodies, so it refuses every apply until the Secret is made some other way.
 */
async function onForwardingServer(options) {
  const s = await stage(cluster);
  const message = "resourceVersion should not be set on objects to be created";
  const lift = s.relay.fail({ verb: "apply", resource: "secrets" }, { code: 500, message });
  s.relay.beforeRequest({ verb: "create", resource: "secrets" }, async () => {
    await options.beforeCreate?.(s);
    lift();
  });
  await s.start({ reconcile: options.reconcile });
  return s;
}

test("a server that turns an apply into a POST gets a child like any other", async () => {
  const s = await onForwardingServer({
    async reconcile({ data = {} }, ctx) {
      const metadata = { name: "child", labels: data.label ? { extra: data.label } : {} };
      if (data.kept) await ctx.apply(Secret, { metadata, stringData: data });
      await ctx.prune();
    },
  });
  const parent = await s.parent("a", { kept: "1", dropped: "2", label: "x" });
  await expect.poll(() => s.get(Secret, "child"), { timeout: 15_000 }).toBeDefined();
  await s.settle();
  expect((await s.get(Secret, "child")).metadata.ownerReferences).toMatchObject([
    { uid: parent.metadata.uid },
  ]);
  expect(s.log.text("warn", "error")).toBe("");

  await s.edit(ConfigMap, "a", { data: { dropped: null, label: null } });
  await s.reset();
  const { data, metadata } = await s.get(Secret, "child");
  expect([data, metadata.labels.extra]).toEqual([{ kept: btoa("1") }, undefined]);
  await s.poke("a");
  await s.settle();
  expect(s.writes()).toEqual([]);

  await s.edit(ConfigMap, "a", { data: { kept: null } });
  await expect.poll(s.secrets).toEqual([]);
});

test("there too, a stranger's object that appears at the last moment is left alone", async () => {
  let strangers;
  const s = await onForwardingServer({
    beforeCreate: async ({ secret }) => (strangers ??= await secret("child", "theirs")),
    reconcile: (_, ctx) => ctx.apply(Secret, child("child", "ours")).then(() => undefined),
  });
  await s.parent("a");
  await expect.poll(() => s.log.text(), { timeout: 15_000 }).toMatch(/Secret \S+child.*adopt/);
  expect(await s.get(Secret, "child")).toEqual(strangers);
});

test("there too, a field that is handed over gets its first value and is then left alone", async () => {
  const s = await onForwardingServer({
    reconcile: (_, ctx) =>
      ctx.apply(Secret, child("child", "first"), { handOver: ["data.value"] }).then(() => undefined),
  });
  await s.parent("a");
  await expect.poll(() => s.get(Secret, "child"), { timeout: 15_000 }).toBeDefined();
  await s.settle();
  expect(await s.value("child")).toBe("first");
  await s.setSecret("child", "second");
  await s.settle();
  expect(await s.value("child")).toBe("second");
});
