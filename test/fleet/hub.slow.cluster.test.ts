import { defineController, defineKind, Manager } from "keelson";
import { ConfigMap, EventsEvent, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, namesOf, valueOf } from "../support/stage.js";
import { fleetStage } from "./support.js";

const cluster = useCluster();
const mark = "keelson.dev/clusters-test";
const hourMs = 3_600_000;

const inMember = (member, name, value) => child(name, value, { namespace: member.labels.ns });

/** Gives each cluster that matches the owner's `labels` the Secrets in its `names`, and passes over the unreachable. */
function spreading(runs = []) {
  return {
    fleet: { owns: [Secret] },
    retry: { minMs: hourMs },
    async reconcile({ metadata, data: { labels, names = "x", value = "1" } = {} }, ctx) {
      runs.push({ name: metadata.name, causes: ctx.causes });
      const members = (await ctx.clusters({ labels })).filter(({ isReachable }) => isReachable);
      await Promise.all(
        members.flatMap((member) =>
          names.split(",").map((name) => member.apply(Secret, inMember(member, name, value))),
        ),
      );
      await ctx.prune();
    },
  };
}

async function spread(options, { runs, names = ["a", "b"] } = {}) {
  const s = await fleetStage(cluster, names);
  await s.joinAll();
  await s.run(spreading(runs), options);
  const owner = await s.put("app", {});
  await expect.poll(() => Promise.all(names.map((name) => s[name].value()))).toEqual(names.map(() => "1"));
  await s.quiet();
  return Object.assign(s, {
    owner,
    record: async () => (await s.get(ConfigMap, "app")).metadata.annotations?.[mark],
    gone: () => expect.poll(() => s.get(ConfigMap, "app")).toBeUndefined(),
    notes: async () =>
      (await s.client.list(EventsEvent, { namespace: s.namespace })).map(({ note }) => note).join(),
  });
}

test("children are tied by marks, cost no idle write, are repaired by watch, and go with their owner", async () => {
  const runs = [];
  const s = await spread({ fleet: { home: "hub" } }, { runs, names: ["a"] });
  const { metadata } = await s.get(Secret, s.a.ref("x"));
  expect([
    metadata.ownerReferences,
    metadata.labels,
    metadata.annotations["keelson.dev/fleet-owner"],
  ]).toEqual([
    undefined,
    { "keelson.dev/controller": "test", "keelson.dev/fleet-owner-uid": s.owner.metadata.uid },
    `hub:ConfigMap/${s.namespace}/app`,
  ]);
  expect([await s.record(), runs.length]).toEqual([`${s.namespace}/a`, 1]);

  for (const { relay } of [s, s.a]) relay.clearRequests();
  await s.edit(Secret, s.a.ref("x"), { data: { value: btoa("drift") } });
  await expect.poll(s.a.value).toBe("1");
  await s.quiet();
  expect([s, s.a].map(({ relay }) => relay.writes().length)).toEqual([0, 1]);
  expect(runs.at(-1).causes).toContainEqual(
    expect.objectContaining({ relation: "owns", object: expect.objectContaining({ name: "x" }) }),
  );

  await s.remove("app");
  await s.gone();
  expect([await s.a.secrets(), s.log.text("warn", "error")]).toEqual([[], ""]);
  await expect.poll(() => s.a.relay.connections).toBe(0);
});

test("a run that waits for the first list of the fleet is not run again for that list", async () => {
  const runs = [];
  const s = await fleetStage(cluster, ["a"]);
  await Promise.all([s.joinAll(), s.put("app", {})]);
  s.relay.beforeRequest({ resource: "secrets" }, () => expect.poll(() => runs.length).toBeGreaterThan(0));
  await s.run(spreading(runs), { fleet: { home: "hub" } });
  await expect.poll(s.a.value).toBe("1");
  await s.quiet();
  expect(runs.flatMap(({ causes }) => causes)).not.toContainEqual({ type: "fleet" });
});

test("a cluster that joins or is relabelled wakes those who asked, and prune covers one that is no longer chosen", async () => {
  const s = await fleetStage(cluster);
  await s.run(spreading());
  await s.put("app", { labels: "tier=web", names: "x,y" });
  await Promise.all([s.a.join({ tier: "web" }), s.b.join()]);
  await expect.poll(s.a.secrets).toEqual(["x", "y"]);
  expect(s.b.relay.requests({})).toEqual([]);

  await s.put("app", { labels: "tier=web", names: "x" });
  await expect.poll(s.a.secrets).toEqual(["x"]);
  await Promise.all([s.a.join(), s.b.join({ tier: "web" })]);
  await expect.poll(() => Promise.all([s.a.secrets(), s.b.secrets()])).toEqual([[], ["x"]]);
  await expect
    .poll(async () => (await s.get(ConfigMap, "app")).metadata.annotations[mark])
    .toBe(`${s.namespace}/b`);
  expect(s.log.text("warn", "error")).toBe("");
});

test("reads in a member are tracked, see the run's own writes, and share one connection between controllers", async () => {
  const s = await fleetStage(cluster, ["a"]);
  const seen = [];
  const reconcile = async (_, ctx) => {
    const member = await ctx.cluster("a");
    seen.push(member && (valueOf(await member.get(Secret, s.a.ref("in"))) ?? "absent"));
  };
  const writer = async (_, ctx) => {
    const member = await ctx.cluster("a");
    if (!member) return;
    await member.list(Secret, { namespace: s.a.namespace });
    const release = s.a.relay.holdEvents({ resource: "secrets" });
    await member.ensure(Secret, s.a.ref("once"), () => ({}));
    seen.push(namesOf(await member.owned(Secret)).join());
    release();
  };
  await s.run([
    { fleet: { reads: [Secret] }, reconcile },
    { name: "writer", fleet: { owns: [Secret] }, reconcile: writer },
  ]);
  await s.parent("app");
  await expect.poll(() => seen).toEqual([undefined]);
  await s.a.join();
  await expect.poll(() => seen).toEqual(expect.arrayContaining(["absent", "once"]));
  await s.secret("in", "here", { namespace: s.a.namespace });
  await expect.poll(() => seen).toContain("here");
  expect([s.a.relay.connections, s.a.relay.openWatches({}).length]).toEqual([1, 1]);
});

test("a dead cluster delays no other, is not pruned, holds a deleted owner, and is caught up when it is back", async () => {
  const s = await spread();
  const heal = await s.cutOff("a");
  await s.put("app", { names: "y" });
  await expect.poll(s.b.secrets).toEqual(["y"]);
  expect([await s.a.secrets(), await s.record()]).toEqual([["x"], `${s.namespace}/a,${s.namespace}/b`]);

  await s.remove("app");
  await s.run(spreading());
  await expect.poll(s.record).toBe(`${s.namespace}/a`);
  expect(await s.b.secrets()).toEqual([]);
  heal();
  await s.gone();
  expect([await s.a.secrets(), s.log.text("error")]).toEqual([[], ""]);
});

test("runs that wait for a slow cluster give their worker back, and only so many wait", async () => {
  const s = await fleetStage(cluster);
  await s.joinAll();
  const reconcile = async ({ metadata: { name }, data }, ctx) => {
    const member = await ctx.cluster(data.to);
    await member.apply(Secret, inMember(member, name, "1"));
  };
  await s.run({ workers: 1, retry: { minMs: hourMs }, fleet: { owns: [Secret] }, reconcile });
  const release = s.a.relay.holdRequests({ verb: "apply" });
  for (const name of ["p", "q", "r"]) await s.put(name, { to: "a" });
  await expect.poll(() => release.hits).toBe(1);
  await s.put("z", { to: "b" });
  await expect.poll(s.b.secrets).toEqual(["z"]);
  expect(release.hits).toBe(1);
  release();
  await expect.poll(s.a.secrets).toEqual(["p", "q", "r"]);
  expect(s.log.text("warn", "error")).toBe("");
});

test("a cluster that leaves keeps its children, and a deleted owner says what it leaves behind", async () => {
  const s = await spread({}, { names: ["a"] });
  await s.a.leave();
  await expect.poll(s.notes).toContain(`${s.namespace}/a has left the fleet`);
  await expect.poll(() => s.a.relay.connections).toBe(0);
  await s.remove("app");
  await s.gone();
  expect(await s.a.secrets()).toEqual(["x"]);
  expect(s.log.text("warn")).toMatch(new RegExp(`left behind.*Secret ${s.a.namespace}/x`));
});

test("with whenLeft: wait, a deleted owner waits until the cluster is back", async () => {
  const s = await spread({ fleet: { whenLeft: "wait" } });
  await s.a.leave();
  await expect.poll(s.notes).toContain("has left the fleet");
  await s.remove("app");
  await expect.poll(s.record).toBe(`${s.namespace}/a`);
  await s.a.join();
  await s.gone();
  expect(await s.a.secrets()).toEqual([]);
});

test("a broken kubeconfig keeps the last good one, and after a restart is unreachable and not absent", async () => {
  const s = await spread();
  s.a.relay.clearRequests();
  await s.a.join({}, "clusters: [");
  await expect.poll(() => s.log.text("warn")).toContain("keeps its last good credentials");
  await s.put("app", { value: "2" });
  await expect.poll(s.a.value).toBe("2");
  expect(s.a.relay.requests({ verb: ["list", "watch"] })).toEqual([]);

  await s.run(spreading());
  await s.remove("app");
  await expect.poll(s.record).toBe(`${s.namespace}/a`);
  await s.a.join();
  await s.gone();
  expect(await s.a.secrets()).toEqual([]);
});

test("a kind that is missing or forbidden in a member throws for its readers, and holds up no other kind", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  const Missing = defineKind({
    apiVersion: "none.fleet.test/v1",
    kind: "Missing",
    plural: "missings",
    scope: "Namespaced",
  });
  const heal = s.a.relay.fail({ resource: "configmaps" }, 403);
  let results;
  await s.run({
    fleet: { owns: [Secret, Missing], reads: [ConfigMap] },
    async reconcile(_, ctx) {
      const [member] = await ctx.clusters();
      await member.apply(Secret, inMember(member, "x", "1"));
      const read = (kind) =>
        member.get(kind, s.a.ref("x")).then(
          () => "read",
          ({ message }) => message,
        );
      results = await Promise.all([Missing, ConfigMap].map(read));
    },
  });
  await s.parent("app");
  await expect
    .poll(() => results)
    .toEqual([expect.stringContaining("Install its CRD"), expect.stringContaining("watch fails")]);
  heal();
  await expect.poll(() => results[1]).toBe("read");
  await s.remove("app");
  await expect.poll(() => s.get(ConfigMap, "app")).toBeUndefined();
  expect(await s.a.secrets()).toEqual([]);
});

test("after a failed write ctx.prune deletes nothing anywhere, while a healthy cluster's own prune works", async () => {
  const s = await spread();
  s.a.relay.fail({ verb: "apply" }, 403);
  const outcomes = [];
  const note = (promise) =>
    promise
      .then(
        () => "done",
        ({ message }) => message,
      )
      .then((text) => outcomes.push(text));
  await s.run({
    fleet: { owns: [Secret] },
    async reconcile(_, ctx) {
      if (outcomes.length > 0) return;
      for (const member of await ctx.clusters())
        await member
          .apply(Secret, inMember(member, "y"))
          .catch(() => undefined)
          .then(() => note(member.prune()));
      await note(ctx.prune());
    },
  });
  await expect
    .poll(() => outcomes)
    .toEqual([
      expect.stringContaining("nothing is pruned"),
      "done",
      expect.stringContaining("nothing is pruned"),
    ]);
  expect([await s.a.secrets(), await s.b.secrets()]).toEqual([["x"], ["y"]]);
});

test("an owner reaches only the clusters of its own namespace, unless the code says otherwise", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  const namespace = await cluster.namespace();
  let found;
  const reconcile = async (_, ctx) => {
    const asked = [
      ctx.clusters(),
      ctx.cluster("a"),
      ctx.cluster(`${s.namespace}/a`),
      ctx.cluster({ namespace: s.namespace, name: "a" }),
      ctx.clusters({ allNamespaces: true }),
    ];
    found = (await Promise.all(asked)).map((each) => [each ?? []].flat().length);
  };
  await s.run({ for: { resource: ConfigMap, namespace }, fleet: { reads: [Secret] }, reconcile });
  await s.put("app", {}, namespace);
  await expect.poll(() => found).toEqual([0, 0, 0, 1, 1]);
});

test("another home's child of a namesake is refused, and a retained child is taken up by this home's next owner", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  const reconcile = async (_, ctx) => {
    const [member] = await ctx.clusters();
    await member.apply(Secret, inMember(member, "x", "1"), { retain: true });
  };
  const holder = async () =>
    (await s.get(Secret, s.a.ref("x")))?.metadata.annotations["keelson.dev/retained"];
  await s.run({ fleet: { owns: [Secret] }, reconcile });
  await s.parent("app");
  await expect.poll(s.a.value).toBe("1");
  await s.remove("app");
  const second = await s.parent("app");
  await expect.poll(holder).toContain(second.metadata.uid);

  await s.running().stop();
  await s.remove("app");
  await s.parent("app");
  await s.run({ fleet: { owns: [Secret] }, reconcile }, { fleet: { home: "another" } });
  await expect.poll(() => s.log.text("error")).toContain("is not controlled by");
  expect(await holder()).toContain(second.metadata.uid);
});

test("the home cluster can be a member too, and its two sorts of children stay apart", async () => {
  const s = await fleetStage(cluster, ["a"]);
  await s.joinAll();
  let runs = 0;
  const namespace = [s.namespace, s.a.namespace];
  async function reconcile(_, ctx) {
    runs++;
    const [member] = await ctx.clusters();
    await ctx.apply(Secret, inMember(member, "from-home"));
    await member.apply(Secret, inMember(member, "from-hub"));
    await ctx.prune();
  }
  await s.run({ owns: [{ resource: Secret, namespace }], fleet: { owns: [Secret] }, reconcile });
  await s.parent("app");
  await expect.poll(s.a.secrets).toEqual(["from-home", "from-hub"]);
  await s.poke("app");
  await expect.poll(() => runs).toBeGreaterThan(1);
  await s.quiet();
  expect([s.relay, s.a.relay].flatMap((relay) => relay.writes({ verb: "delete" }))).toEqual([]);
  await s.remove("app");
  await expect.poll(s.a.secrets).toEqual([]);
});

test("mistakes are named", async () => {
  const define = (options) => defineController({ name: "a", for: ConfigMap, reconcile() {}, ...options });
  expect(() => define({ runsIn: "all" })).toThrow('"home" or "fleet"');
  expect(() => define({ home: { reads: [Secret] } })).toThrow('home is for runsIn: "fleet"');
  expect(() => define({ runsIn: "fleet", fleet: { owns: [Secret] } })).toThrow("in each cluster already");
  expect(() => define({ fleet: { watches: [] } })).toThrow("watches");
  expect(() => define({ for: { resource: ConfigMap, labels: "a" }, fleet: { owns: [Secret] } })).toThrow(
    "Remove those selectors",
  );
  expect(() => new Manager({ config: cluster.config, fleet: {} })).toThrow("secrets");
  await using manager = new Manager({ config: cluster.config });
  expect(() => manager.engine.start(define({ runsIn: "fleet" }))).toThrow("Give it the fleet option");
});
