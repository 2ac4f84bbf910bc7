import { defineController } from "keelson";
import { ConfigMap, EventsEvent, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { whenAborted } from "../../src/core/async.js";
import { useCluster } from "../support/cluster.js";
import { child, gate, valueOf } from "../support/stage.js";
import { fleetStage } from "./support.js";

const cluster = useCluster();

/** All members are one server, so each sees the others' objects too. This picks out a member's own. */
const isOwn = (s, { metadata }, ctx) => metadata.namespace === s[ctx.clusterName].namespace;

test("one controller reconciles in each cluster, with finalizers and Events there, and reads from home", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  const cleaned = [];
  await s.run({
    runsIn: "fleet",
    owns: [Secret],
    home: { reads: [Secret] },
    async reconcile(_, ctx) {
      const source = await ctx.home.get(Secret, { namespace: s.namespace, name: "source" });
      await ctx.apply(Secret, child("x", `${ctx.clusterName}:${valueOf(source) ?? "none"}`));
      ctx.event("Normal", "Copied");
    },
    finalizer: { name: "a.test/b", cleanup: (_, ctx) => cleaned.push(ctx.clusterName) },
  });
  await s.parent("not-at-home");
  await s.put("app", {}, s.a.namespace);
  await expect.poll(s.a.value).toBe("a:none");
  await s.secret("source", "1");
  await expect.poll(s.a.value).toBe("a:1");
  await expect
    .poll(async () => (await s.client.list(EventsEvent, { namespace: s.a.namespace })).length)
    .toBe(1);

  await s.delete(ConfigMap, s.a.ref("app"));
  await expect.poll(s.a.secrets).toEqual([]);
  expect([cleaned, s.relay.writes(), s.log.text("warn", "error")]).toEqual([["a"], [], ""]);
});

test("namesakes share no memory, and clusters take turns for the workers that they share", async () => {
  const s = await fleetStage(cluster);
  for (const name of ["p", "q", "r"]) await s.put(name, {}, s.a.namespace);
  await s.joinAll();
  const [first, order, counter] = [gate(), [], () => ({ runs: 0 })];
  let [atOnce, most] = [0, 0];
  const manager = await s.run({
    runsIn: "fleet",
    workers: 1,
    async reconcile(_, ctx) {
      most = Math.max(most, ++atOnce);
      await first.pass();
      order.push(`${ctx.clusterName}${++ctx.remember(counter).runs}`);
      atOnce--;
    },
  });
  await expect.poll(() => manager.loops.reduce((sum, { woken }) => sum + woken.length, 0)).toBe(5);
  first.open();
  await expect.poll(() => order.length).toBe(6);
  expect(order.join("")).toMatch(/^(a1b1){3}$|^(b1a1){3}$|^a1(a1b1){2}b1$|^b1(b1a1){2}a1$/);
  expect(most).toBe(1);
});

test("an outage aborts that cluster's runs alone, and what changed meanwhile runs when it ends", async () => {
  const s = await fleetStage(cluster);
  await s.joinAll();
  const ran = [];
  const definition = {
    runsIn: "fleet",
    workers: 2,
    async reconcile(object, ctx) {
      if (!isOwn(s, object, ctx)) return;
      ran.push(object.metadata.name);
      if (object.metadata.name === "hangs" && !ran.includes("aborted"))
        await whenAborted(ctx.signal).then(() => ran.push("aborted"));
    },
  };
  await s.run(definition);
  await s.put("hangs", {}, s.a.namespace);
  await expect.poll(() => ran).toEqual(["hangs"]);
  const heal = await s.cutOff("a");
  await expect.poll(() => ran).toEqual(["hangs", "aborted"]);

  await s.run(definition);
  await s.put("missed", {}, s.a.namespace);
  await s.put("other", {}, s.b.namespace);
  await expect.poll(() => ran.at(-1)).toBe("other");
  heal();
  await expect.poll(() => ran).toContain("missed");
  expect(s.log.text("error")).toBe("");
});

test("a cluster whose requests hang does not keep the workers", async () => {
  const s = await fleetStage(cluster);
  await s.joinAll();
  const reconcile = (object, ctx) => isOwn(s, object, ctx) && ctx.apply(Secret, child("x", "1"));
  await s.run({ runsIn: "fleet", workers: 1, owns: [Secret], reconcile });
  const release = s.a.relay.holdRequests({ verb: "apply" });
  await s.put("app", {}, s.a.namespace);
  await expect.poll(() => release.hits).toBe(1);
  await s.put("app", {}, s.b.namespace);
  await expect.poll(s.b.value).toBe("1");
  release();
});

test("a cluster that leaves takes its loop and its connection with it", async () => {
  const s = await fleetStage(cluster);
  await s.joinAll();
  const manager = await s.run({ runsIn: "fleet", reconcile() {} });
  await expect.poll(() => [manager.loops.length, s.a.relay.connections]).toEqual([2, 1]);
  await s.a.leave();
  await expect.poll(() => [manager.loops.length, s.a.relay.connections]).toEqual([1, 0]);
});

test("sharded by cluster, replicas divide the connections, and one takes over the other's", async () => {
  const names = ["a", "b", "c", "d", "e", "f"];
  const s = await fleetStage(cluster, names);
  await s.joinAll();
  await s.put("app", {}, s.a.namespace);
  const served = [new Set(), new Set()];
  const sharding = { name: "fleet", by: "cluster", shards: 8, retryMs: 100 };
  const managers = served.map((clusters) =>
    s.newManager({ sharding, fleet: { ...s.fleet, namespace: s.a.namespace } }).add(
      defineController({
        name: "test",
        for: ConfigMap,
        runsIn: "fleet",
        reconcile: (_, ctx) => clusters.add(ctx.clusterName),
      }),
    ),
  );
  await Promise.all(managers.map((manager) => manager.start()));
  const shardsHeld = () => managers.map(({ leadership }) => leadership.keys.tenures.length);
  await expect.poll(shardsHeld).toEqual([4, 4]);
  await expect.poll(() => names.map((name) => s[name].relay.connections)).toEqual(names.map(() => 1));
  expect(managers.flatMap(({ loops }) => loops.map(({ cluster }) => cluster)).sort()).toEqual(
    names.map((name) => `${s.namespace}/${name}`),
  );

  await managers[0].stop();
  await expect.poll(() => [...served[1]].sort()).toEqual(names);
});

test("sharded by key, the replica that takes an owner over removes its children in the fleet", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  const ranOn = [];
  const managers = [0, 1].map((replica) =>
    s.newManager({ sharding: { name: "hub", shards: 2, retryMs: 100 }, fleet: s.fleet }).add(
      defineController({
        name: "test",
        for: ConfigMap,
        fleet: { owns: [Secret] },
        async reconcile(_, ctx) {
          ranOn.push(replica);
          const member = await ctx.cluster("a");
          await member.apply(Secret, { metadata: s.a.ref("x"), stringData: { value: "1" } });
        },
      }),
    ),
  );
  await Promise.all(managers.map((manager) => manager.start()));
  await expect.poll(() => managers.map(({ leadership }) => leadership.keys.tenures.length)).toEqual([1, 1]);
  await s.parent("app");
  await expect.poll(s.a.secrets).toEqual(["x"]);
  const [first] = ranOn;
  expect(new Set(ranOn)).toEqual(new Set([first]));

  await managers[first].stop();
  await s.delete(ConfigMap, "app");
  await expect.poll(() => s.get(ConfigMap, "app")).toBeUndefined();
  expect(await s.a.secrets()).toEqual([]);
});
