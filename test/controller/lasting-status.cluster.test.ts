import { defineKind, defineResource, generationChanged } from "keelson";
import { ConfigMap, Pod } from "keelson/kinds";
import { beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { useCluster } from "../support/cluster.js";
import { gate, stage } from "../support/stage.js";

const cluster = useCluster();

const fields = {
  id: z.string().optional(),
  count: z.int().max(1000).optional(),
  big: z.int().optional(),
  last: z.object({ run: z.int(), finishedAt: z.string().nullable() }).optional(),
  db: z.object({ id: z.string(), port: z.int().default(5432), ready: z.boolean().optional() }).optional(),
  endedAt: z.string().nullable().optional(),
};
const define = (kind, status) =>
  defineResource({
    group: "lasting.controller.test",
    version: "v1",
    kind,
    plural: `${kind.toLowerCase()}s`,
    spec: z.object({ value: z.string().default("1") }),
    status: z.object(status),
  });
const Thing = define("Thing", fields);
const [OldGizmo, Gizmo] = [define("Gizmo", { id: fields.id }), define("Gizmo", fields)];
const Widget = defineKind({ apiVersion: "lasting.controller.test/v1", kind: "Widget" });
const widgetCrd = define("Widget", fields).crd();
const widgetStatus = widgetCrd.spec.versions[0].schema.openAPIV3Schema.properties.status.properties;
delete widgetStatus.observedGeneration;
delete widgetStatus.conditions.items.properties.observedGeneration;
beforeAll(() => cluster.serve(Thing, OldGizmo, widgetCrd));

async function withOne(kind, controllers) {
  const s = await stage(cluster);
  await s.create(kind, { metadata: { name: "a" }, spec: {} });
  const start = () => s.start([controllers].flat().map((each) => ({ for: kind, owns: [], ...each })));
  return Object.assign(s, {
    begin: start,
    status: async () => (await s.get(kind, "a")).status,
    setStatus: (status) => s.edit(kind, "a", { status }, { subresource: "status" }),
    label: (value = "yes") => s.edit(kind, "a", { metadata: { labels: { theirs: value } } }),
  });
}
const statusWrite = { verb: "patch", subresource: "status" };

test.for([
  ["", {}],
  [", with a filter", { filter: generationChanged }],
  [", with only metadata cached", { metadataOnly: true }],
])("a label added during a run does not lose its status%s", async ([, entry]) => {
  let made = 0;
  const s = await withOne(Thing, {
    for: { resource: Thing, ...entry },
    async reconcile({ metadata }, ctx) {
      if ((await ctx.client.get(Thing, metadata)).status?.id) return;
      ctx.setStatus({ id: `outside-${++made}` });
      await s.label(String(made));
    },
  });
  await s.begin();
  await s.settle();
  expect([made, await s.status()]).toEqual([1, { id: "outside-1", observedGeneration: 1 }]);
  expect(s.log.text("warn", "error")).toBe("");
});

test("the change that the status was written over still wakes the key, even from inside a new list", async () => {
  const [seen, midRun] = [[], gate()];
  const s = await withOne(Thing, {
    async reconcile({ metadata }, ctx) {
      seen.push(metadata.labels?.theirs);
      await midRun.pass();
      ctx.setStatus({ id: "x" });
    },
  });
  await s.begin();
  await midRun.reached;
  await s.relay.forceRelist({ resource: "things" }, async () => {
    await s.label();
    midRun.open();
    await expect.poll(s.status).toMatchObject({ id: "x" });
    await s.idle();
  });
  await s.settle();
  expect(seen).toEqual([undefined, "yes"]);
});

test("a slow controller's condition is stored though another writes a field during its every run", async () => {
  let count = 0;
  const s = await withOne(Thing, {
    for: { resource: Thing, filter: generationChanged },
    async reconcile(_thing, ctx) {
      await s.setStatus({ count: ++count, conditions: [theirs("Theirs")] });
      ctx.setCondition("Ready", true, "Done");
    },
  });
  await s.begin();
  await s.settle();
  expect(await s.status()).toMatchObject({ count: 1, conditions: [{ type: "Theirs" }, { type: "Ready" }] });
});

function theirs(type) {
  return { type, status: "False", reason: "Theirs", message: "", lastTransitionTime: "2020-01-01T00:00:00Z" };
}

test.for([
  ["field", { id: "theirs" }, (ctx) => ctx.setStatus({ id: "ours" })],
  ["condition", { conditions: [theirs("Ready")] }, (ctx) => ctx.setCondition("Ready", true, "Ours")],
])(
  "a %s that somebody changes during the run is not overwritten, and the run is repeated",
  async ([, status, set]) => {
    const s = await withOne(Thing, {
      async reconcile(thing, ctx) {
        if (thing.status) return;
        set(ctx);
        await s.setStatus(status);
      },
    });
    await s.begin();
    await s.settle();
    expect(await s.status()).toEqual({ ...status, observedGeneration: 1 });
    expect(s.log.text("warn", "error")).toBe("");
  },
);

test("a status written over a newer spec speaks for the generation that the run saw", async () => {
  const second = gate();
  const s = await withOne(Thing, {
    async reconcile({ spec }, ctx) {
      if (spec.value === "2") return second.pass();
      await s.edit(Thing, "a", { spec: { value: "2" } });
      ctx.setCondition("Ready", true, "Done");
    },
  });
  await s.begin();
  await second.reached;
  expect(await s.status()).toMatchObject({ observedGeneration: 1, conditions: [{ observedGeneration: 1 }] });
});

test("an object that changes before every attempt costs a bounded number of writes in a run", async () => {
  const second = gate();
  const s = await withOne(Thing, {
    reconcile: (_thing, ctx) => (s.runs.length > 1 ? second.pass() : ctx.setStatus({ id: "x" })),
  });
  let edits = 0;
  s.relay.beforeRequest(statusWrite, () => s.label(String(++edits)));
  await s.begin();
  await second.reached;
  expect(s.writes()).toHaveLength(8);
});

test("saveStatus stores at once, observes no generation, and causes no further run", async () => {
  const midRun = gate();
  const s = await withOne(Thing, {
    async reconcile(_thing, ctx) {
      ctx.setStatus({ id: "x" });
      await Promise.all([ctx.saveStatus(), ctx.saveStatus()]);
      await midRun.pass();
      ctx.setStatus({ count: 1 });
    },
  });
  await s.begin();
  await midRun.reached;
  expect(await s.status()).toEqual({ id: "x" });
  midRun.open();
  await s.settle();
  expect(await s.status()).toEqual({ id: "x", count: 1, observedGeneration: 1 });
  expect([s.ran(), s.writes().length]).toEqual([["a"], 2]);
});

test("saveStatus survives an edit, and what that edit set is not overwritten later in the run", async () => {
  const s = await withOne(Thing, {
    async reconcile(thing, ctx) {
      if (thing.status) return;
      await s.setStatus({ count: 7 });
      ctx.setStatus({ id: "x" });
      await ctx.saveStatus();
      ctx.setStatus({ count: 1 });
    },
  });
  await s.begin();
  await s.settle();
  expect(await s.status()).toEqual({ id: "x", count: 7, observedGeneration: 1 });
});

test("saveStatus on a kind without a status is an error, as nothing would be durable", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({ for: ConfigMap, reconcile: (_parent, ctx) => ctx.saveStatus() });
  await expect.poll(() => s.log.text("error")).toContain("ConfigMap has no status subresource");
});

test("nulls are stored and removed, and cost no idle write", async () => {
  const statuses = {
    1: { last: { run: 1, finishedAt: null }, endedAt: null },
    2: { last: { run: 1, finishedAt: "now" }, endedAt: undefined },
    3: { last: { run: 2, finishedAt: null }, endedAt: null },
  };
  const s = await withOne(Thing, { reconcile: ({ spec }, ctx) => ctx.setStatus(statuses[spec.value]) });
  await s.begin();
  for (const value of ["1", "2", "3"]) {
    await s.edit(Thing, "a", { spec: { value } });
    await s.settle();
    expect(await s.status()).toEqual({ ...statuses[value], observedGeneration: Number(value) });
  }
  expect(s.ran()).toHaveLength(3);
  await s.reset();
  await s.begin();
  await s.settle();
  expect(s.writes()).toEqual([]);
});

test("a status with a null is guarded too: it lands on an edited object, and not on a namesake", async () => {
  const s = await withOne(Thing, {
    async reconcile(thing, ctx) {
      if (thing.status || thing.spec.value === "namesake") return;
      ctx.setStatus({ endedAt: null });
      if (thing.metadata.name === "a") return s.label();
      await s.delete(Thing, "b");
      await s.create(Thing, { metadata: { name: "b" }, spec: { value: "namesake" } });
    },
  });
  await s.create(Thing, { metadata: { name: "b" }, spec: {} });
  await s.begin();
  await s.settle();
  expect(await s.status()).toEqual({ endedAt: null, observedGeneration: 1 });
  expect((await s.get(Thing, "b")).status).toEqual({ observedGeneration: 1 });
});

test("setStatus treats NaN and bigints as the client does", async () => {
  let refusal;
  const s = await withOne(Thing, {
    reconcile(_thing, ctx) {
      try {
        ctx.setStatus({ count: NaN });
      } catch (error) {
        refusal = String(error);
      }
      ctx.setStatus({ count: 5n, big: 9_007_199_254_740_991n });
    },
  });
  await s.begin();
  await s.settle();
  expect(refusal).toBe("UsageError: Cannot set the status: count is NaN, which JSON cannot hold.");
  expect(await s.status()).toEqual({ count: 5, big: 9_007_199_254_740_991, observedGeneration: 1 });
});

test("on a CRD that lacks a status field, the rest is stored with one warning and no further write", async () => {
  const s = await withOne(Gizmo, {
    reconcile(_gizmo, ctx) {
      ctx.setStatus({ id: "x", count: 1, last: { run: 1, finishedAt: null } });
      ctx.setCondition("Ready", true, "Done");
    },
  });
  await s.create(Gizmo, { metadata: { name: "b" }, spec: {} });
  await s.begin();
  await s.reset();
  await s.label();
  await s.settle();
  expect(await s.status()).toEqual({ id: "x", observedGeneration: 1, conditions: [expect.anything()] });
  expect(s.writes()).toEqual([]);
  expect(s.log.text("warn", "error").split("\n")).toEqual([expect.stringContaining("status.count")]);
});

test.for([
  ["a value that the schema refuses", { count: 1001 }, "status.count"],
  ["a misspelt field", { cuont: 1 }, "status.cuont"],
])("with %s, the rest is stored and the object shows the failure", async ([, bad, field]) => {
  const s = await withOne(Thing, {
    retry: { maxMs: 5 },
    reconcile: (_thing, ctx) => ctx.setStatus({ id: "x", ...bad }),
  });
  await s.begin();
  const conditions = [
    expect.objectContaining({ type: "Reconciling", message: expect.stringContaining(field) }),
  ];
  await expect.poll(s.status).toEqual({ id: "x", conditions });
});

test("the author's observedGeneration stands", async () => {
  const s = await withOne(Thing, { reconcile: (_thing, ctx) => ctx.setStatus({ observedGeneration: 0 }) });
  await s.begin();
  await s.settle();
  expect(await s.status()).toEqual({ observedGeneration: 0 });
});

test("another party's kinds that have no place for a generation cost no write after a restart", async () => {
  const setBoth = (status) => (_object, ctx) => {
    ctx.setStatus(status);
    ctx.setCondition("Checked", true, "Done");
  };
  const s = await withOne(Widget, [
    { reconcile: setBoth({ id: "x" }) },
    { name: "pods", for: Pod, reconcile: setBoth({ reason: "Ours" }) },
  ]);
  await s.create(Pod, { metadata: { name: "a" }, spec: { containers: [{ name: "a", image: "a" }] } });
  await s.begin();
  await s.reset();
  expect(await s.status()).toMatchObject({ id: "x" });
  await s.begin();
  await s.settle();
  expect([s.ran().length, s.writes()]).toEqual([2, []]);
});

const failsOnSecondSpec = {
  name: "main",
  reconcile({ spec }, ctx) {
    if (spec.value === "2") throw new Error("Not this one");
    ctx.setCondition("Ready", true, "Done");
  },
};

test("a controller that only looks on does not observe a generation for its sibling", async () => {
  const s = await withOne(Thing, [failsOnSecondSpec, { name: "onlooker" }]);
  await s.begin();
  await s.reset();
  await s.edit(Thing, "a", { spec: { value: "2" } });
  await expect.poll(() => s.runs.length).toBeGreaterThan(4);
  await s.stop();
  expect((await s.status()).observedGeneration).toBe(1);
});

test("nor does it for a controller in another process, which it knows by the status that that wrote", async () => {
  const s = await withOne(Thing, failsOnSecondSpec);
  await s.begin();
  await s.reset();
  await s.start({ name: "onlooker", for: Thing });
  await s.edit(Thing, "a", { spec: { value: "2" } });
  await s.settle();
  expect([s.writes(), (await s.status()).observedGeneration]).toEqual([[], 1]);
});

test("a sole controller observes a generation in a run that sets nothing", async () => {
  const s = await withOne(Thing, {
    reconcile: ({ spec }, ctx) => spec.value === "1" && ctx.setCondition("Ready", true, "Done"),
  });
  await s.begin();
  await s.settle();
  await s.setStatus({ id: "by a person" });
  await s.edit(Thing, "a", { spec: { value: "2" } });
  await s.settle();
  expect((await s.status()).observedGeneration).toBe(2);
});

test.for([
  ["gives a default", Thing, { db: { id: "x" } }, { db: { id: "x", ready: true } }],
  ["drops", Gizmo, { count: 1 }, { count: 2 }],
])("a saved field that the server %s can be set again in the same run", async ([, kind, first, second]) => {
  const s = await withOne(kind, {
    async reconcile(_object, ctx) {
      ctx.setStatus(first);
      await ctx.saveStatus();
      ctx.setStatus({ ...second, id: "x" });
    },
  });
  await s.begin();
  await s.settle();
  expect([s.ran(), (await s.status()).id]).toEqual([["a"], "x"]);
});

test("a transform that trims a status field does not make that field look edited", async () => {
  let made = 0;
  const transform = ({ status, ...rest }) => ({ ...rest, status: { db: { id: status?.db?.id } } });
  const s = await withOne(Thing, {
    for: { resource: Thing, transform },
    async reconcile({ status }, ctx) {
      if (status.db.id !== "old") return;
      ctx.setStatus({ db: { id: `outside-${++made}` } });
      await s.label();
    },
  });
  await s.setStatus({ db: { id: "old" } });
  await s.begin();
  await s.settle();
  expect((await s.status()).db.id).toBe("outside-1");
});

test("a CRD with no place for the generation costs no write in a converged run", async () => {
  const s = await withOne(define("Widget", fields), {
    reconcile: (_widget, ctx) => ctx.setCondition("Ready", true, "Done"),
  });
  await s.begin();
  await s.reset();
  await s.label();
  await s.settle();
  expect([s.ran(), s.writes()]).toEqual([["a"], []]);
});

test("a status that the server will not take at all shows as a failure", async () => {
  const s = await withOne(Thing, {
    retry: { maxMs: 5 },
    reconcile: (_thing, ctx) => ctx.setStatus({ id: "x".repeat(4_000_000) }),
  });
  await s.begin();
  await expect.poll(s.status).toMatchObject({ conditions: [{ type: "Reconciling" }] });
});

test("of controllers that set nothing, the last to succeed observes the generation", async () => {
  const main = gate();
  const s = await withOne(Thing, [
    { name: "main", reconcile: ({ spec }) => spec.value === "2" && main.pass() },
    { name: "onlooker" },
    { name: "never", for: { resource: Thing, filter: () => false } },
    { name: "once", for: { resource: Thing, filter: ({ type }) => type === "add" } },
  ]);
  await s.begin();
  await s.reset();
  await s.edit(Thing, "a", { spec: { value: "2" } });
  await main.reached;
  const onlooker = s.manager.loops.find(({ name }) => name === "onlooker");
  await expect.poll(() => s.runs.length === 2 && onlooker.queue.stats.running.size).toBe(0);
  expect((await s.status()).observedGeneration).toBe(1);
  main.open();
  await s.settle();
  expect((await s.status()).observedGeneration).toBe(2);
});

test("controllers that have each reported once do not wait for one another", async () => {
  const once = (name, value) => ({
    name,
    reconcile: ({ status }, ctx) => status?.[name] || ctx.setStatus({ [name]: value }),
  });
  const s = await withOne(Thing, [once("id", "x"), once("count", 1)]);
  await s.begin();
  await s.settle();
  await s.edit(Thing, "a", { spec: { value: "2" } });
  await s.settle();
  expect((await s.status()).observedGeneration).toBe(2);
});
