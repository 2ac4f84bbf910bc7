// The orderings in which a fleet could lose a child, leave one behind, or let one cluster hold up another.
import { defineController, defineKind, labelsChanged } from "keelson";
import { ConfigMap, Role, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, gate } from "../support/stage.js";
import { fleetStage } from "./support.js";

const cluster = useCluster();
const mark = "keelson.dev/clusters-test";
const inMember = (member, name, value) => child(name, value, { namespace: member.labels.ns });
const record = async (s) => (await s.get(ConfigMap, "app"))?.metadata.annotations?.[mark];
const gone = (s) => expect.poll(() => s.get(ConfigMap, "app")).toBeUndefined();
const deletes = (...members) =>
  members.flatMap(({ relay }) => relay.writes({ verb: "delete" })).map(({ name }) => name);

/** The example of docs/fleet.md. */
const spreading = (beforePrune = () => undefined) => ({
  fleet: { owns: [Secret] },
  async reconcile({ data: { labels, names = "x" } = {} }, ctx) {
    const members = await ctx.clusters({ labels });
    for (const member of members) {
      if (!member.isReachable) continue;
      for (const name of names.split(",")) await member.apply(Secret, inMember(member, name, "1"));
    }
    await beforePrune(members);
    await ctx.prune();
  },
});

test("a cluster that comes back between ctx.clusters and ctx.prune keeps its children", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  const held = gate();
  await s.run(spreading((members) => members.length === 0 && held.pass()));
  await s.put("app", {});
  await expect.poll(s.a.value).toBe("1");
  await s.quiet();
  await s.a.leave();
  await held.reached;
  await s.a.join();
  await expect.poll(() => s.running().fleet.members.length).toBe(1);
  held.open();
  await s.quiet();
  expect(deletes(s.a)).toEqual([]);
});

async function failover(change) {
  const s = await fleetStage(cluster, ["a"]);
  await s.a.join({ tier: "db" });
  const start = async (options) => {
    const manager = s.newManager({
      fleet: s.fleet,
      leaderElection: { name: "l", namespace: s.namespace, retryMs: 100 },
      ...options,
    });
    manager.add(defineController({ name: "test", for: ConfigMap, ...spreading() }));
    await manager.start();
    return manager;
  };
  await change.before?.(s);
  const first = await start({ config: s.direct });
  await expect.poll(() => first.loops[0]?.isWorking).toBe(true);
  const second = await start({});
  await expect.poll(() => second.fleet.knows()).toBe(true);
  await expect.poll(() => s.relay.openWatches({ resource: "secrets" }).length).toBe(1);
  // The standby's watches lag, as after a partition.
  s.relay.holdEvents({ resource: "secrets" });
  await s.a.join({ tier: "web" });
  await s.put("app", { labels: "tier=web" });
  await expect.poll(s.a.value).toBe("1");
  await first.stop();
  await expect.poll(() => second.loops[0]?.isWorking).toBe(true);
  await expect
    .poll(() => second.loops.every(({ woken, queue }) => woken.length + queue.stats.running.size === 0))
    .toBe(true);
  return s;
}

test("a new leader does not prune by a stale list of the fleet", async () => {
  const s = await failover({});
  expect(await s.a.secrets()).toEqual(["x"]);
});

test("a new leader does not take a cluster that it has yet to hear of for one that left", async () => {
  const s = await failover({ before: (s) => s.a.leave() });
  await s.remove("app");
  await gone(s);
  expect(await s.a.secrets()).toEqual([]);
});

test("a child that the run applies through a cluster's new name is not pruned through the old", async () => {
  const s = await fleetStage(cluster);
  await s.a.join({ tier: "web" });
  await s.run(spreading());
  await s.put("app", { labels: "tier=web" });
  await expect.poll(s.a.value).toBe("1");
  await s.b.join({ tier: "web", ns: s.a.namespace });
  await expect.poll(() => record(s)).toContain("/b");
  await s.quiet();
  await s.a.join();
  await expect.poll(() => s.running().fleet.get(`${s.namespace}/a`).labels.tier).toBeUndefined();
  await s.quiet();
  expect(deletes(s.a, s.b)).toEqual([]);
});

test("two members that are one cluster do not prune each other's children", async () => {
  const s = await fleetStage(cluster);
  await s.a.join();
  await s.b.join({ ns: s.a.namespace });
  const controller = {
    fleet: { owns: [Secret] },
    async reconcile({ data }, ctx) {
      for (const member of await ctx.clusters()) {
        for (const name of ["both", member.name])
          await member.apply(Secret, inMember(member, name, data.value));
        await member.prune();
      }
      await ctx.prune();
    },
  };
  for (const value of ["1", "2"]) {
    await s.put("app", { value });
    await s.run(controller);
    await expect.poll(() => s.a.value("b")).toBe(value);
    await s.quiet();
  }
  expect([await s.a.secrets(), deletes(s.a, s.b)]).toEqual([["a", "b", "both"], []]);
});

test("a child that has passed to a cluster's new name outlasts an outage of that name", async () => {
  const s = await fleetStage(cluster);
  await s.a.join({ tier: "web" });
  await s.run(spreading());
  await s.put("app", { labels: "tier=web" });
  await expect.poll(s.a.value).toBe("1");
  await s.b.join({ tier: "web", ns: s.a.namespace });
  await expect.poll(() => record(s)).toContain("/b");
  await s.a.join();
  await expect.poll(() => s.running().fleet.get(`${s.namespace}/a`).labels.tier).toBeUndefined();
  await s.quiet();
  await s.cutOff("b");
  await s.quiet();
  expect(deletes(s.a, s.b)).toEqual([]);
  expect(await record(s)).not.toContain("/a");
});

test("a child that is kept through a cluster's new name is not pruned while that name's cache lags", async () => {
  const s = await fleetStage(cluster);
  await s.joinAll();
  let last;
  await s.run({
    fleet: { owns: [Secret] },
    async reconcile({ data: { step } }, ctx) {
      const [a, b] = await ctx.clusters();
      await b.owned(Secret);
      if (step === "make") await a.apply(Secret, inMember(a, "x", "1"));
      if (step === "keep") b.keep(Secret, s.a.ref("x"));
      await ctx.prune();
      last = step;
    },
  });
  for (const step of ["look", "make", "keep"]) {
    await s.put("app", { step });
    await expect.poll(() => last).toBe(step);
    if (step === "look") s.b.relay.holdEvents();
  }
  expect(deletes(s.a, s.b)).toEqual([]);
});

test("a child that was restored from member a into member b goes with its owner", async () => {
  const s = await fleetStage(cluster);
  await s.a.join();
  await s.b.join({ tier: "web" });
  await s.run(spreading());
  await s.put("app", { labels: "tier=web" });
  await expect.poll(s.b.value).toBe("1");
  await s.edit(Secret, s.b.ref("x"), {
    metadata: { annotations: { "keelson.dev/fleet-cluster": `${s.namespace}/a` } },
  });
  await s.put("app", { labels: "tier=none" });
  await expect.poll(() => record(s)).toBeUndefined();
  await s.remove("app");
  await gone(s);
  expect(await s.b.secrets()).toEqual([]);
});

test("an owner that is replaced whole does not orphan its children", async () => {
  const s = await fleetStage(cluster);
  await s.a.join({ tier: "web" });
  await s.run(spreading());
  await s.put("app", { labels: "tier=web" });
  await expect.poll(s.a.value).toBe("1");
  await s.quiet();
  const { resourceVersion } = (await s.get(ConfigMap, "app")).metadata;
  await s.client.update(ConfigMap, {
    metadata: { ...s.ref("app"), resourceVersion },
    data: { labels: "tier=db" },
  });
  await expect.poll(() => s.running().loops[0].informers[0].get(s.ref("app")).data.labels).toBe("tier=db");
  await s.quiet();
  await s.remove("app");
  await gone(s);
  expect(await s.a.secrets()).toEqual([]);
});

test("the record and finalizer are put back though a filter hides their removal", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  await s.run({ ...spreading(), for: { resource: ConfigMap, filter: labelsChanged } });
  await s.put("app", {});
  await expect.poll(s.a.value).toBe("1");
  await s.quiet();
  await s.edit(ConfigMap, "app", { metadata: { finalizers: null, annotations: null } });
  await expect.poll(() => record(s)).toBe(`${s.namespace}/a`);
});

test("one 404 from a member's discovery does not release a deleted owner", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  const Role = defineKind({ apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role" });
  const definition = {
    fleet: { owns: [Role] },
    async reconcile(_, ctx) {
      for (const member of await ctx.clusters()) await member.apply(Role, { metadata: s.a.ref("x") });
    },
  };
  await s.run(definition);
  await s.put("app", {});
  await expect.poll(() => s.get(Role, s.a.ref("x"))).toBeDefined();
  await s.running().stop();
  await s.remove("app");
  const fault = s.a.relay.fail(
    { when: ({ path }) => path === "/apis/rbac.authorization.k8s.io/v1", times: 1 },
    404,
  );
  await s.run(definition);
  await gone(s);
  expect([fault.hits, (await s.get(Role, s.a.ref("x")))?.metadata.name]).toEqual([1, undefined]);
});

test("a forbidden kind does not stop another kind from being pruned or deleted", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  s.a.relay.fail({ resource: "roles" }, 403);
  await s.run({ ...spreading(), fleet: { owns: [Secret, Role] } });
  await s.put("app", {});
  await expect.poll(s.a.value).toBe("1");
  await s.remove("app");
  await expect.poll(s.a.secrets).toEqual([]);
});

test("a member that answers 429 does not hold the shared workers", async () => {
  const s = await fleetStage(cluster);
  await s.joinAll();
  const fault = s.a.relay.throttle({ verb: "apply" }, 30_000);
  await s.run({
    runsIn: "fleet",
    workers: 2,
    owns: [Secret],
    async reconcile({ metadata }, ctx) {
      if (metadata.namespace === s[ctx.clusterName].namespace)
        await ctx.apply(Secret, child(metadata.name, "1"));
    },
  });
  for (const name of ["p", "q"]) await s.put(name, {}, s.a.namespace);
  await expect.poll(() => fault.hits).toBeGreaterThan(1);
  await s.put("x", {}, s.b.namespace);
  await expect.poll(s.b.value).toBe("1");
});

/** A source whose list the test sets. */
function manual() {
  let [list, next] = [[], () => undefined];
  return {
    set: (value) => ((list = value), next()),
    async *source() {
      for (;;) {
        const changed = new Promise((resolve) => (next = resolve));
        yield list;
        await changed;
      }
    },
  };
}

test("a cluster with an EKS context's name wakes those who asked for it", async () => {
  const s = await fleetStage(cluster, ["a"]);
  const [{ set, source }, name, seen] = [manual(), "arn:aws:eks:eu-west-1:1:cluster/prod", []];
  const reconcile = async (_, ctx) => void seen.push((await ctx.cluster(name))?.name);
  await s.run({ fleet: { reads: [Secret] }, reconcile }, { fleet: { source } });
  await s.put("app", {});
  await expect.poll(() => seen).toEqual([undefined]);
  set([{ name, config: s.a.relay.config }]);
  await expect.poll(() => seen).toContain(name);
});

test("children in a cluster with a comma in its name go with their owner", async () => {
  const s = await fleetStage(cluster, ["a"]);
  const { set, source } = manual();
  set([{ name: "Frankfurt, DE", labels: { ns: s.a.namespace }, config: s.a.relay.config }]);
  await s.run(spreading(), { fleet: { source } });
  await s.put("app", {});
  await expect.poll(s.a.value).toBe("1");
  await s.quiet();
  await s.remove("app");
  await gone(s);
  expect(await s.a.secrets()).toEqual([]);
});

test("a second leaving is announced too", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  await s.run(spreading());
  await s.put("app", {});
  await expect.poll(s.a.value).toBe("1");
  const notes = () => s.log.text("warn").match(/has left the fleet/g)?.length;
  await s.a.leave();
  await expect.poll(notes).toBe(1);
  await s.a.join();
  await s.put("app", { names: "y" });
  await expect.poll(s.a.secrets).toEqual(["y"]);
  await s.a.leave();
  await expect.poll(notes).toBe(2);
});

test("clusters that have left do not keep an owner out of new ones", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  const left = Array.from({ length: 2048 }, (_, at) => `ci/preview-${String(at).padStart(20, "0")}`).join(
    ",",
  );
  await s.run(spreading());
  await s.parent("app", {}, { finalizers: [mark], annotations: { [mark]: left } });
  await expect.poll(async () => (await s.a.value()) ?? s.log.text("error").slice(0, 200)).toBe("1");
});
