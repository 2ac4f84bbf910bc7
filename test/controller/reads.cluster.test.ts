import { TerminalError } from "keelson";
import { ConfigMap, Secret, ServiceAccount } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { gate, namesOf, stage, valueOf } from "../support/stage.js";

const cluster = useCluster();

const readNamed = { reads: [Secret], reconcile: (parent, ctx) => ctx.get(Secret, parent.data.secret) };

test("a miss is a dependency, and only the keys that read an object are woken", async () => {
  const s = await stage(cluster);
  await Promise.all([s.parent("a", { secret: "x" }), s.parent("b", { secret: "y" })]);
  await s.start(readNamed);
  await s.reset();
  for (const change of [() => s.secret("x"), () => s.setSecret("x", "1"), () => s.delete(Secret, "x")]) {
    await change();
    await s.settle();
  }
  const object = { apiVersion: "v1", kind: "Secret", ...s.ref("x") };
  expect(s.runs).toEqual([
    { name: "a", causes: [{ type: "add", relation: "reads", object, fields: [] }] },
    { name: "a", causes: [{ type: "update", relation: "reads", object, fields: ["data.value"] }] },
    { name: "a", causes: [{ type: "delete", relation: "reads", object, fields: [] }] },
  ]);
});

test("a run that throws before it rereads still depends on what it read before", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({
    reads: [Secret],
    reconcile(parent, ctx) {
      if (parent.data?.fail) throw new TerminalError("no");
      return ctx.get(Secret, "x");
    },
  });
  await s.settle();
  await s.edit(ConfigMap, "a", { data: { fail: "yes" } });
  await s.reset();
  await s.secret("x");
  await s.settle();
  expect(s.ran()).toEqual(["a"]);
});

test("a successful run replaces the dependencies", async () => {
  const s = await stage(cluster);
  await s.parent("a", { secret: "x" });
  await s.start(readNamed);
  await s.settle();
  await s.edit(ConfigMap, "a", { data: { secret: "y" } });
  await s.reset();
  await s.secret("x");
  await s.settle();
  expect(s.runs).toEqual([]);
});

test("a change in the middle of the first run brings it back", async () => {
  const s = await stage(cluster);
  const [midRun, seen] = [gate(), []];
  await Promise.all([s.parent("a"), s.secret("x", "old")]);
  await s.start({
    reads: [Secret],
    async reconcile(_parent, ctx) {
      seen.push(valueOf(await ctx.get(Secret, "x")));
      await midRun.pass();
    },
  });
  await midRun.reached;
  await s.setSecret("x", "new");
  await s.caughtUp();
  midRun.open();
  await s.settle();
  expect(seen).toEqual(["old", "new"]);
});

test("a change while the read itself is awaited brings the run back", async () => {
  const s = await stage(cluster);
  const [answer, seen] = [gate(), []];
  await s.secret("x", "old");
  await s.start({
    reads: [Secret],
    reconcile: async (_, ctx) => seen.push(valueOf(await ctx.get(Secret, "x"))),
  });
  // A write with an unknown outcome sends the next read to the server.
  s.relay.fail({ verb: "patch", times: 1 });
  await expect(s.manager.client.patch(Secret, s.ref("x"), { json: [] })).rejects.toThrow();
  s.relay.afterSuccess({ verb: "list", resource: "secrets", times: 1 }, answer.pass);
  await s.parent("a");
  await answer.reached;
  await s.setSecret("x", "new");
  await s.caughtUp();
  answer.open();
  await s.settle();
  expect(seen.at(-1)).toBe("new");
  expect(seen).toHaveLength(2);
});

test.for([
  ["labels", { labels: { team: "red" } }],
  ["an expression", { labels: "team in (red,pink)" }],
  ["an index", { index: { name: "team", value: "red" } }],
])("a list by %s depends on what matches before or after a change", async ([, query]) => {
  const s = await stage(cluster);
  const seen = [];
  await Promise.all([s.parent("a"), s.secret("x")]);
  await s.start({
    reads: [{ resource: Secret, indexes: { team: ({ metadata }) => metadata.labels?.team } }],
    reconcile: async (_parent, ctx) => seen.push(namesOf(await ctx.list(Secret, query))),
  });
  for (const team of ["blue", "red", "green", "blue"]) {
    await s.settle();
    await s.edit(Secret, "x", { metadata: { labels: { team } } });
  }
  await s.settle();
  expect(seen).toEqual([[], ["x"], []]);
});

test("a filter on owns does not hide a change from a run that listed its children", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({
    owns: [{ resource: Secret, filter: () => false }],
    async reconcile(_parent, ctx) {
      if ((await ctx.owned(Secret)).length === 0) await ctx.create(Secret, { metadata: { name: "x" } });
    },
  });
  await s.reset();
  await s.setSecret("x", "1");
  await s.settle();
  expect(s.ran()).toEqual(["a"]);
});

test("reads stay in the object's namespace unless told, and are sorted", async () => {
  const s = await stage(cluster);
  const namespace = await cluster.namespace();
  await Promise.all([s.parent("a"), s.secret("z"), s.secret("y"), s.secret("far", "", { namespace })]);
  let seen;
  await s.start({
    reads: [{ resource: Secret, namespace: [s.namespace, namespace] }],
    async reconcile(_parent, ctx) {
      const queries = [undefined, { namespace }, { allNamespaces: true }];
      seen = (await Promise.all(queries.map((query) => ctx.list(Secret, query)))).map(namesOf);
    },
  });
  await s.settle();
  expect([seen[0], seen[1], seen[2].sort()]).toEqual([["y", "z"], ["far"], ["far", "y", "z"]]);
});

test("a read outside the declared namespace throws", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  let outcome;
  await s.start({
    reads: [Secret],
    reconcile: async (_, ctx) =>
      (outcome = await ctx.get(Secret, { namespace: "default", name: "x" }).catch(String)),
  });
  await s.settle();
  expect(outcome).toMatch(/does not watch v1 Secret in the namespace "default"/);
});

test("an undeclared kind is an error that starts no informer, and ctx.client reads it live and untracked", async () => {
  const s = await stage(cluster);
  await Promise.all([s.parent("a"), s.secret("x", "1")]);
  let outcomes;
  await s.start({
    reads: [ServiceAccount],
    async reconcile(_parent, ctx) {
      outcomes = await Promise.all([
        ctx.get(Secret, "x").catch(String),
        ctx.apply(ServiceAccount, { metadata: { name: "x" } }).catch(String),
        ctx.list(ServiceAccount, { label: "a" }).catch(String),
        ctx.list(ServiceAccount, { index: { name: "nope", value: "" } }).catch(String),
        ctx.client.get(Secret, s.ref("x")).then(valueOf),
      ]);
    },
  });
  await s.settle();
  expect(outcomes).toEqual([
    expect.stringMatching(/cannot read v1 Secret.*Add Secret to "reads"/),
    expect.stringMatching(/cannot write v1 ServiceAccount.*Add ServiceAccount to "owns"/),
    expect.stringContaining('unknown option "label"'),
    expect.stringContaining('no index named "nope"'),
    "1",
  ]);
  expect(s.relay.requests({ resource: "secrets" })).toMatchObject([{ verb: "get", name: "x" }]);
});

test.for([
  ["a selector", { labels: "wanted" }, ["x"], "1"],
  ["metadataOnly", { metadataOnly: true }, ["big", "x"], ""],
  ["a transform", { transform: ({ data, ...rest }) => rest }, ["big", "x"], ""],
])(
  "%s keeps unrelated Secret data out of memory, and the read is still tracked",
  async ([, options, names, value]) => {
    const s = await stage(cluster);
    await Promise.all([s.parent("a"), s.secret("big", "b".repeat(32_000))]);
    let seen;
    await s.start({
      reads: [{ resource: Secret, ...options }],
      reconcile: async (_parent, ctx) => (seen = valueOf(await ctx.get(Secret, "x"))),
    });
    await s.settle();
    await s.secret("x", "1", { labels: { wanted: "" } });
    await s.settle();
    const cached = s.manager.cache.sharedInformers
      .find(({ selection }) => selection.kind === Secret)
      .store.list();
    expect([namesOf(cached).sort(), seen]).toEqual([names, value]);
    expect(JSON.stringify(cached).length).toBeLessThan(2000);
  },
);

test("a cached read cannot be changed", async () => {
  const s = await stage(cluster);
  await s.parent("a", { value: "1" });
  let read;
  await s.start({ reconcile: (parent) => (read = parent) });
  await s.settle();
  expect(() => (read.data.value = "2")).toThrow(TypeError);
});

test("what is kept for a key lasts between runs, and goes with its object", async () => {
  const s = await stage(cluster);
  const [fresh, memories] = [() => ({ runs: 0 }), []];
  await s.parent("a");
  await s.start({
    reads: [Secret],
    async reconcile(_parent, ctx) {
      await Promise.all([ctx.get(Secret, "x"), ctx.list(Secret, { labels: "a=b" })]);
      memories.push({ runs: ++ctx.remember(fresh).runs, held: new WeakRef(ctx.remember(fresh)) });
      ctx.requeueAfter(3_600_000);
    },
  });
  await s.settle();
  await s.poke("a");
  await s.settle();
  await s.relay.forceRelist({ resource: "configmaps" }, () =>
    s.delete(ConfigMap, "a").then(() => s.parent("a")),
  );
  await s.settle();
  expect(memories.map(({ runs }) => runs)).toEqual([1, 2, 1]);

  await s.delete(ConfigMap, "a");
  await s.reset();
  const [{ keysRemembered, loop }] = s.manager.engine.controllers;
  expect([keysRemembered, loop.queue.stats.delayed]).toEqual([0, 0]);
  globalThis.gc();
  expect(memories.filter(({ held }) => held.deref())).toEqual([]);
});
