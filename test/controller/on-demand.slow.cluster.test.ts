// Reads on demand. A relay's 403 stands for a right that is missing.
import { defineController, defineKind, defineResource, labelsChanged } from "keelson";
import { ConfigMap, CustomResourceDefinition, Namespace, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { z } from "zod";
import { systemClock } from "../../src/core/clock.js";
import { sturdyLease } from "../manager/support.js";
import { useCluster } from "../support/cluster.js";
import { child, gate, namesOf, stage, valueOf } from "../support/stage.js";
import { get } from "../telemetry/support.js";

const cluster = useCluster();
const secrets = { resource: "secrets" };
const onDemand = { resource: Secret, onDemand: true };

/** Each ConfigMap reads the Secret that it names. `seen` has the value that it last got, or its error's message. */
function reading(entry = {}) {
  const seen = {};
  async function reconcile({ metadata, data = {} }, ctx) {
    if (!data.secret) return;
    const read = ctx.get(Secret, { namespace: data.namespace, name: data.secret });
    seen[metadata.name] = await read.then((secret) => valueOf(secret) ?? "absent", String);
  }
  return { seen, options: { reads: [{ ...onDemand, ...entry }], reconcile } };
}
const held = ({ cache }) =>
  cache.sharedInformers.flatMap(({ selection }) => selection.demandedName ?? []).sort();
/** Long waits are a twentieth as long, and a test can skip time. */
function hasty() {
  let skippedMs = 0;
  const clock = {
    ...systemClock,
    now: () => systemClock.now() + skippedMs,
    after: (ms, callback) => systemClock.after(ms >= 250 && ms <= 6000 ? ms / 20 : ms, callback),
  };
  return { clock, skip: (ms) => (skippedMs += ms) };
}

test("each name is fetched once for all keys and controllers, wakes its readers, and goes with the last", async () => {
  const s = await stage(cluster);
  const [one, two] = [reading(), reading()];
  await Promise.all([s.secret("x", "1"), s.secret("unread")]);
  await Promise.all([s.put("a", { secret: "x" }), s.put("b", { secret: "x" }), s.put("c", { secret: "y" })]);
  await s.start([]);
  const controller = (name, { options: { reads, reconcile } }) =>
    defineController({
      name,
      for: ConfigMap,
      reads,
      reconcile(object, ctx) {
        s.runs.push({ name: object.metadata.name, causes: ctx.causes });
        return reconcile(object, ctx);
      },
    });
  const handle = await s.manager.engine.start(controller("test", one));
  await s.manager.engine.start(controller("second", two));
  await s.settle();
  expect([one.seen, two.seen]).toEqual(Array(2).fill({ a: "1", b: "1", c: "absent" }));
  expect(s.ran()).toHaveLength(6);
  await expect
    .poll(() =>
      s.relay
        .requests(secrets)
        .map(({ verb, name }) => `${verb} ${name}`)
        .sort(),
    )
    .toEqual(["list x", "list y", "watch x", "watch y"]);

  await s.reset();
  await Promise.all([s.secret("y", "2"), s.setSecret("unread", "3")]);
  await s.settle();
  expect(s.runs).toMatchObject(Array(2).fill({ name: "c", causes: [{ type: "add", relation: "reads" }] }));
  await s.setSecret("y", "4");
  await s.delete(Secret, "x");
  await s.settle();
  expect(one.seen).toEqual({ a: "absent", b: "absent", c: "4" });
  expect(s.relay.requests(secrets)).toEqual([]);

  await Promise.all([s.remove("a"), s.put("c", {})]);
  await s.settle();
  expect(held(s.manager)).toEqual(["x"]);
  await s.manager.engine.stop("second");
  expect(held(s.manager)).toEqual(["x"]);
  expect(() => handle.informer(Secret)).toThrow("on demand");
  await handle.unwatch(Secret);
  expect(held(s.manager)).toEqual([]);
  await expect.poll(() => s.watches("secrets")).toBe(0);
});

test.for([
  ["change", (s) => s.setSecret("x", "2"), "x", "2"],
  ["deletion", (s) => s.delete(Secret, "x"), "x", "absent"],
  ["creation", (s) => s.secret("y", "2"), "y", "2"],
])("a %s between the list and the watch wakes the reader", async ([, change, secret, expected]) => {
  const s = await stage(cluster);
  const { seen, options } = reading();
  await Promise.all([s.secret("x", "1"), s.put("a", { secret })]);
  s.relay.afterSuccess({ ...secrets, verb: "list", times: 1 }, () => change(s));
  await s.start(options);
  await s.settle();
  expect(seen).toEqual({ a: expected });
});

test("a read is never older than this process's writes, whether or not they name the object", async () => {
  const s = await stage(cluster);
  const seen = [];
  await s.start({
    reads: [onDemand],
    async reconcile({ metadata: { namespace } }, ctx) {
      const look = async () => seen.push(valueOf(await ctx.get(Secret, "x")));
      if (seen.length > 0) return look();
      await look();
      await ctx.client.create(Secret, child("x", "1", { namespace }));
      await look();
      await ctx.client.deleteAll(Secret, { namespace });
      await look();
    },
  });
  const release = s.relay.holdEvents(secrets);
  await s.parent("a");
  await expect.poll(() => seen).toEqual([undefined, "1", undefined]);

  // Once the watch has caught up, the write that named nothing no longer sends reads to the server.
  release();
  await expect.poll(() => seen.length).toBeGreaterThan(3);
  await s.reset();
  await s.poke("a");
  await s.settle();
  expect([s.ran(), s.relay.requests(secrets)]).toEqual([["a"], []]);
});

test("a forbidden read throws, harms only its reader, is logged sparingly, and recovers", async () => {
  const s = await stage(cluster);
  const [{ seen, options }, { clock, skip }] = [reading(), hasty()];
  const names = ["b", "c", "d", "e"];
  const allow = s.relay.fail({ ...secrets, when: ({ name }) => name.startsWith("hidden") }, 403);
  await Promise.all([s.secret("x", "1"), s.secret("hidden-b", "2"), s.put("a", { secret: "x" })]);
  await Promise.all(names.map((name) => s.put(name, { secret: `hidden-${name}` })));
  const manager = s.newManager({ clock, health: { port: 0 } });
  await manager.add(defineController({ name: "test", for: ConfigMap, ...options })).start();
  const failure = expect.stringContaining(`Cannot read Secret ${s.namespace}/hidden-`);
  await expect.poll(() => seen).toEqual({ a: "1", b: failure, c: failure, d: failure, e: failure });
  expect(s.log.lines.filter(({ level }) => level === "warn")).toHaveLength(1);
  skip(30_000);
  const ready = await get(`${manager.urls.health}/readyz`);
  expect(ready).toEqual({ status: 200, body: expect.stringContaining("v1 Secret on demand has 4 failing") });
  expect(ready.body).not.toContain("hidden");

  // The runs caught their errors, so no retry is what brings them back.
  allow();
  await expect.poll(() => seen).toEqual({ a: "1", b: "2", c: "absent", d: "absent", e: "absent" });

  const forbid = s.relay.fail(secrets, 403);
  s.relay.cutWatches(secrets);
  await expect.poll(async () => (await s.poke("a"), seen.a)).toContain("Cannot read");
  forbid();
  await expect.poll(() => seen.a).toBe("1");
});

test("rights on single names are enough, and another name is refused", async () => {
  const s = await stage(cluster);
  const { seen, options } = reading();
  const config = await s.account("reader");
  const verbs = ["list", "watch"];
  await s.grant("reader", { resources: ["configmaps"], verbs });
  await s.grant("reader", { resources: ["secrets"], resourceNames: ["x"], verbs });
  await Promise.all([s.secret("x", "1"), s.put("a", { secret: "x" }), s.put("b", { secret: "y" })]);
  const manager = s.newManager({ config });
  await manager.add(defineController({ name: "test", for: ConfigMap, ...options })).start();
  await expect.poll(() => seen).toEqual({ a: "1", b: expect.stringContaining("forbidden") });
  await s.setSecret("x", "2");
  await expect.poll(() => seen.a).toBe("2");
});

test("a replica lets go of what it read for a shard that it gives up", async () => {
  const s = await stage(cluster);
  const names = Array.from({ length: 24 }, (_, at) => `n${at}`).sort();
  await Promise.all(names.map((name) => s.put(name, { secret: name })));
  const replica = async () => {
    const manager = s.newManager({ sharding: { name: "group", shards: 4, ...sturdyLease } });
    await manager.add(defineController({ name: "test", for: ConfigMap, ...reading().options })).start();
    return manager;
  };
  const first = await replica();
  await expect.poll(() => held(first)).toEqual(names);
  const second = await replica();
  await expect.poll(() => held(second)).not.toEqual([]);
  await expect.poll(() => [...held(first), ...held(second)].sort()).toEqual(names);
});

test("lists that hang hold no worker for long, and their readers run when they come", async () => {
  const s = await stage(cluster);
  const seen = {};
  const release = s.relay.holdReplies({ ...secrets, when: ({ name }) => name !== "fine" });
  await Promise.all(["a", "b", "c"].map((name) => s.parent(name)));
  const reconcile = async ({ metadata: { name } }, ctx) =>
    (seen[name] = (await ctx.get(Secret, name)) ?? "absent");
  const manager = s.newManager({ clock: hasty().clock });
  const retry = { minMs: 600_000, maxMs: 600_000 };
  await manager
    .add(defineController({ name: "test", for: ConfigMap, reads: [onDemand], workers: 1, retry, reconcile }))
    .start();
  await expect.poll(() => held(manager)).toEqual(["a", "b", "c"]);
  await s.parent("fine");
  await expect.poll(() => seen).toEqual({ fine: "absent" });
  release();
  await expect.poll(() => Object.keys(seen).sort()).toEqual(["a", "b", "c", "fine"]);
  expect(s.log.text("warn", "error")).toBe("");
});

test("a reader that was told to wait hears that the list has failed", async () => {
  const s = await stage(cluster);
  const { seen, options } = reading();
  const slow = gate();
  s.relay.beforeRequest(secrets, slow.pass);
  s.relay.fail(secrets, 403);
  await s.put("a", { secret: "x" });
  const manager = s.newManager({ clock: hasty().clock });
  await manager.add(defineController({ name: "test", for: ConfigMap, ...options })).start();
  await expect.poll(() => seen.a).toContain("Waiting for the first read");
  slow.open();
  await expect.poll(() => seen.a).toContain("Cannot read");
});

test("a new leader reads afresh what a standby's lagging watch holds, and the old one lets go", async () => {
  const s = await stage(cluster);
  const [first, second] = [reading(), reading()];
  await Promise.all([s.secret("x", "1"), s.put("a", { secret: "x" })]);
  const leader = s.newManager({ leaderElection: { name: "lease", ...sturdyLease } });
  await leader.add(defineController({ name: "test", for: ConfigMap, ...first.options })).start();
  await expect.poll(() => first.seen.a).toBe("1");

  const standby = s.newManager({ leaderElection: { name: "lease", ...sturdyLease } });
  await standby.add(defineController({ name: "test", for: ConfigMap, ...second.options })).start();
  expect(held(standby)).toEqual([]);
  // This stands for a key of another shard, which holds the name already.
  await standby.cache.open(Secret, { namespace: s.namespace, only: { name: "x", scope: "Namespaced" } })
    .synced;
  await expect.poll(() => s.watches("secrets")).toBe(2);
  s.relay.holdEvents(secrets);
  await s.setSecret("x", "2");
  await leader.stop();
  expect(held(leader)).toEqual([]);
  await expect.poll(() => second.seen.a).toBe("2");
});

test("namespace limits hold, and a namespace that leaves the scope is let go of", async () => {
  const s = await stage(cluster);
  const other = await cluster.namespace();
  const label = (value) =>
    s.client.patch(Namespace, other, { merge: { metadata: { labels: { demand: value } } } });
  const [limited, chosen] = [reading(), reading({ namespace: { labels: { demand: other } } })];
  await Promise.all([
    label(other),
    s.secret("x", "1", { namespace: other }),
    s.put("a", { secret: "x", namespace: other }),
  ]);
  await s.start([limited.options, { ...chosen.options, name: "chosen" }]);
  await s.settle();
  expect([limited.seen.a, chosen.seen.a]).toEqual([expect.stringContaining("does not watch"), "1"]);

  await label(null);
  await expect.poll(() => chosen.seen.a).toContain("does not watch");
  expect(held(s.manager)).toEqual([]);
});

test("labels, a transform and a filter apply to each object", async () => {
  const s = await stage(cluster);
  const transform = (secret) => ({ ...secret, data: { value: btoa(valueOf(secret).slice(0, 1)) } });
  const { seen, options } = reading({ labels: "chosen", transform, filter: labelsChanged });
  await Promise.all([s.secret("x", "123"), s.put("a", { secret: "x" })]);
  await s.start(options);
  await s.settle();
  expect(seen.a).toBe("absent");
  await s.edit(Secret, "x", { metadata: { labels: { chosen: "1" } } });
  await s.reset();
  expect(seen.a).toBe("1");
  await s.setSecret("x", "456");
  await s.settle();
  expect(s.ran()).toEqual([]);
});

test("a name is only ever a name, and a cluster-scoped kind of unstated scope can be read", async () => {
  const s = await stage(cluster);
  const Unstated = defineKind({ apiVersion: "v1", kind: "Namespace" });
  let found;
  await Promise.all([s.secret("x"), s.parent("a")]);
  await s.start({
    reads: [onDemand, { resource: Unstated, onDemand: true }],
    async reconcile(_, ctx) {
      const odd = ["x,type=Opaque", "a=b\\", "", ".."].map((name) => ctx.get(Secret, name));
      found = await Promise.all([ctx.get(Unstated, s.namespace), ...odd]);
    },
  });
  await s.settle();
  expect(found.map((each) => each?.metadata.name)).toEqual([s.namespace, ...Array(4).fill(undefined)]);
});

test("a name or namespace that no object can have costs no request, and a huge name is refused", async () => {
  const s = await stage(cluster);
  const refs = [
    ...["", ".", "..", "a/b", "a%2Fb"].map((name) => ({ name })),
    ...["..", "a/b", "%", "A B", "n".repeat(64)].map((namespace) => ({ namespace, name: "x" })),
  ];
  let found;
  await s.parent("a");
  const reconcile = async (_, ctx) => {
    const reads = [...refs, "n".repeat(1025)].map((ref) => ctx.get(Secret, ref).catch(String));
    found ??= await Promise.all(reads);
  };
  const subject = { resource: ConfigMap, namespace: s.namespace };
  const manager = s.newManager({ namespace: undefined });
  await manager.add(defineController({ name: "test", for: subject, reads: [onDemand], reconcile })).start();
  await expect.poll(() => found).toBeDefined();
  expect(found).toEqual([...refs.map(() => undefined), expect.stringContaining("1025 characters")]);
  expect([held(manager), s.relay.requests(secrets)]).toEqual([[], []]);
});

test("a reader that failed for its namespace runs again when that is back in scope", async () => {
  const s = await stage(cluster);
  const label = (demand) =>
    s.client.patch(Namespace, s.namespace, { merge: { metadata: { labels: { demand } } } });
  const seen = [];
  await Promise.all([label(s.namespace), s.secret("x", "1"), s.parent("a")]);
  await s.start({
    reads: [{ ...onDemand, namespace: { labels: { demand: s.namespace } } }],
    retry: { minMs: 600_000, maxMs: 600_000 },
    reconcile: async (_, ctx) => seen.push(valueOf(await ctx.get(Secret, "x"))),
  });
  await expect.poll(() => seen).toEqual(["1"]);
  await label(null);
  await expect.poll(() => s.log.text("error")).toContain("does not watch");
  await label(s.namespace);
  await expect.poll(() => seen).toEqual(["1", "1"]);
});

test("a list is refused, and a value is masked", async () => {
  const s = await stage(cluster);
  await Promise.all([s.secret("x", "the-password"), s.parent("a")]);
  await s.start({
    reads: [onDemand],
    async reconcile(_, ctx) {
      const value = valueOf(await ctx.get(Secret, "x"));
      throw new Error(`${value}: ${await ctx.list(Secret).catch(String)}`);
    },
  });
  await expect.poll(() => s.log.text("error")).toContain("on demand, so it holds no list");
  expect(s.log.text()).not.toContain("the-password");
});

test.for([
  ["with labels", { labels: "mine" }, ["theirs", "x"], ["x"]],
  ["whole", {}, [], ["theirs", "x"]],
])("a kind that is also owned %s is read without a second run", async ([, entry, names, listed]) => {
  const s = await stage(cluster);
  let seen;
  await Promise.all([s.secret("theirs", "1"), s.parent("a")]);
  await s.start({
    owns: [{ resource: Secret, ...entry }],
    reads: [onDemand],
    async reconcile(_, ctx) {
      await ctx.apply(
        Secret,
        child("x", valueOf(await ctx.get(Secret, "theirs")), { labels: { mine: "1" } }),
      );
      seen = [valueOf(await ctx.get(Secret, "x")), namesOf(await ctx.list(Secret))];
    },
  });
  await s.settle();
  expect([seen, held(s.manager), s.ran()]).toEqual([["1", listed], names, ["a"]]);
  await s.setSecret("theirs", "2");
  await s.settle();
  expect(seen[0]).toBe("2");
});

test("an optional kind is read on demand while it comes and goes", async () => {
  const s = await stage(cluster);
  const Issuer = defineResource({
    group: "demand.test",
    version: "v1",
    kind: "Issuer",
    plural: "issuers",
    spec: z.object({}),
  });
  let seen;
  await s.parent("a");
  const reconcile = async (_, ctx) => (seen = [await ctx.serves(Issuer), !!(await ctx.get(Issuer, "i"))]);
  await s.start(
    { reads: [{ resource: Issuer, onDemand: true, optional: true }], reconcile },
    { clock: hasty().clock },
  );
  await expect.poll(() => seen).toEqual([false, false]);
  await cluster.serve(Issuer);
  await expect.poll(() => seen).toEqual([true, false]);
  await s.create(Issuer, { metadata: { name: "i" }, spec: {} });
  await expect.poll(() => seen).toEqual([true, true]);
  await s.client.delete(CustomResourceDefinition, "issuers.demand.test");
  await expect.poll(() => seen).toEqual([false, false]);
  expect([held(s.manager), s.log.text("error")]).toEqual([[], ""]);
});

test.for([
  [{ owns: [onDemand] }, "only an entry in reads"],
  [{ edits: [onDemand] }, "only an entry in reads"],
  [{ reads: [{ ...onDemand, indexes: { a: () => "a" } }] }, "no use for indexes"],
  [{ reads: [{ resource: Secret, onDemand: "yes" }] }, "onDemand"],
])("a misplaced option is refused (%#)", ([entries, message]) => {
  expect(() => defineController({ name: "a", for: ConfigMap, ...entries, reconcile() {} })).toThrow(message);
});
