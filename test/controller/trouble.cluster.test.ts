import { defineExternal, defineKind, generationChanged, TerminalError } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, stage, valueOf } from "../support/stage.js";
import { useThing } from "./support.js";

const cluster = useCluster();
const Thing = useThing(cluster, "trouble");
const Event = defineKind({ apiVersion: "events.k8s.io/v1", kind: "Event" });

const paused = (value) => ({ metadata: { annotations: { "keelson.dev/paused": value } } });

async function withThing(controllers) {
  const s = await stage(cluster);
  await s.create(Thing, { metadata: { name: "a" }, spec: { value: "1" } });
  const begin = () =>
    s.start([controllers].flat().map((each) => ({ for: Thing, retry: { maxMs: 5 }, ...each })));
  await begin();
  const status = async () => (await s.get(Thing, "a")).status;
  return Object.assign(s, {
    begin,
    status,
    set: (value) => s.edit(Thing, "a", { spec: { value } }),
    /** Each condition as in `Ready=True`. */
    shown: async () => (await status())?.conditions?.map(({ type, status }) => `${type}=${status}`) ?? [],
    message: async (wanted) => (await status())?.conditions?.find(({ type }) => type === wanted)?.message,
    events: async () =>
      (await s.client.list(Event, { namespace: s.namespace })).map(
        ({ type, reason, note, series }) => `${type} ${reason} ${note} ×${series?.count ?? 1}`,
      ),
    async runsMore(count) {
      const { length } = s.runs;
      await expect.poll(() => s.runs.length).toBeGreaterThan(length + count);
    },
  });
}

/** Is Ready for the spec "1", and otherwise does what it is told. */
const readyOr = (otherwise) => (thing, ctx) =>
  thing.spec.value === "1" ? ctx.setCondition("Ready", true, "Done") : otherwise(thing, ctx);
const throws = (make) => () => {
  throw make();
};

test.for([
  ["a terminal error", "2", "No such plan"],
  ["a broken refinement", "forbidden", "does not fit its schema: spec.value"],
])("%s shows as Stalled for its generation, until the spec is mended", async ([, value, message]) => {
  const s = await withThing({ reconcile: readyOr(throws(() => new TerminalError("No such plan"))) });
  await s.settle();
  await s.set(value);
  await s.settle();
  expect(await s.status()).toMatchObject({
    observedGeneration: 2,
    conditions: [
      { type: "Ready", status: "True", observedGeneration: 1 },
      { type: "Stalled", status: "True", observedGeneration: 2, message: expect.stringContaining(message) },
    ],
  });
  await s.reset();
  await s.begin();
  await s.settle();
  expect(s.writes()).toEqual([]);
  await s.set("1");
  await s.settle();
  expect(await s.shown()).toEqual(["Ready=True"]);
});

test("a lasting failure costs one masked condition and one Event, and a restart adds neither", async () => {
  const s = await withThing({
    reads: [Secret],
    reconcile: readyOr(async (_thing, ctx) => {
      throw new Error(`Cannot log in with ${valueOf(await ctx.get(Secret, "x"))}`);
    }),
  });
  await s.secret("x", "correct horse");
  await s.reset();
  await s.set("2");
  await expect.poll(s.shown).toEqual(["Ready=True", "Reconciling=True"]);
  await s.begin();
  await s.runsMore(12);
  await s.stop();
  expect(await s.message("Reconciling")).toBe("Cannot log in with [redacted] [keelson/test]");
  expect([s.writes(), (await s.status()).observedGeneration]).toEqual([["patch things/a/status"], 1]);
  expect(await s.events()).toEqual(["Warning ReconcileFailed Cannot log in with [redacted] ×1"]);

  await s.set("1");
  await s.begin();
  await s.settle();
  expect(await s.shown()).toEqual(["Ready=True"]);
});

test("a kind that is not our own gets the Event, and no condition", async () => {
  const s = await withThing({ for: ConfigMap, reconcile: throws(() => new Error("Down")) });
  await s.parent("a");
  await expect.poll(s.events).toEqual(["Warning ReconcileFailed Down ×1"]);
  expect(s.writes()).toEqual([]);
});

test("a failing cleanup shows on the object that it holds", async () => {
  const s = await withThing({
    finalizer: { name: "a.test/b", cleanup: throws(() => new Error("Still in use")) },
  });
  await s.settle();
  await s.delete(Thing, "a");
  await expect.poll(() => s.message("Reconciling")).toContain("Still in use");
});

test("of two stalled controllers, each removes only its own condition, and neither is lost", async () => {
  const stallsOn = (name, values) => ({
    name,
    for: { resource: Thing, filter: generationChanged },
    reconcile({ spec }) {
      if (values.includes(spec.value)) throw new TerminalError("No");
    },
  });
  const s = await withThing([stallsOn("one", ["2", "3"]), stallsOn("other", ["3", "4"])]);
  for (const [value, controller] of [
    ["2", "one"],
    ["3", "one"],
    ["4", "other"],
  ]) {
    await s.set(value);
    await s.settle();
    expect(await s.message("Stalled")).toBe(`No [keelson/${controller}]`);
  }
  await s.set("1");
  await s.settle();
  expect(await s.shown()).toEqual([]);
});

test.for(["Stalled", "Reconciling", "Paused"])(
  "a %s condition that the author sets is the author's",
  async (type) => {
    const s = await withThing({
      reconcile({ spec }, ctx) {
        if (spec.value === "1") ctx.setCondition(type, true, "Mine", "Mine");
        if (spec.value === "2") throw new TerminalError("No");
      },
    });
    for (const value of ["1", "2", "3"]) {
      await s.set(value);
      await s.settle();
      expect(await s.message(type)).toBe("Mine");
    }
  },
);

test("a pause holds runs, repairs and cleanup, whatever the filter, and says so", async () => {
  let cleanups = 0;
  const s = await withThing({
    for: { resource: Thing, filter: generationChanged },
    pausable: true,
    finalizer: { name: "a.test/b", cleanup: () => cleanups++ },
    reconcile: ({ spec }, ctx) => ctx.apply(Secret, child("x", spec.value)),
  });
  await s.reset();
  await s.edit(Thing, "a", paused("true"));
  await s.settle();
  expect(await s.shown()).toEqual(["Paused=True"]);
  await Promise.all([s.set("2"), s.setSecret("x", "by hand")]);
  await s.settle();
  expect([s.ran(), await s.value("x"), (await s.status()).observedGeneration]).toEqual([[], "by hand", 1]);

  await s.edit(Thing, "a", paused("false"));
  await s.settle();
  expect([await s.value("x"), await s.status()]).toEqual(["2", { observedGeneration: 2 }]);

  await s.edit(Thing, "a", paused("true"));
  await s.delete(Thing, "a");
  await s.settle();
  expect([cleanups, await s.shown()]).toEqual([0, ["Paused=True"]]);
  await s.edit(Thing, "a", paused(null));
  await s.settle();
  expect([cleanups, await s.get(Thing, "a")]).toEqual([1, undefined]);
});

test("a pause in the middle of a deletion holds the rest of it, externals included", async () => {
  let [made, isDone, cleanups, deletions] = ["", false, 0, 0];
  const bucket = defineExternal({
    name: "bucket",
    create: () => "id",
    find: () => (deletions === 0 ? "id" : undefined),
    delete: () => deletions++,
    lagMs: 0,
  });
  const s = await withThing({
    pausable: true,
    externals: [bucket],
    finalizer: { name: "a.test/b", cleanup: (_, ctx) => (cleanups++, isDone || ctx.requeueAfter(3_600_000)) },
    reconcile: async (_, ctx) => (made = await ctx.external(bucket)),
  });
  await expect.poll(() => made).toBe("id");
  await s.delete(Thing, "a");
  await expect.poll(() => cleanups).toBeGreaterThan(0);
  await s.edit(Thing, "a", paused("true"));
  await expect.poll(s.shown).toEqual(["Paused=True"]);

  const before = cleanups;
  isDone = true;
  await s.edit(Thing, "a", { metadata: { labels: { woken: "yes" } } });
  await s.settle();
  expect([cleanups, deletions]).toEqual([before, 0]);

  await s.edit(Thing, "a", paused(null));
  await expect.poll(() => s.get(Thing, "a")).toBeUndefined();
  expect(deletions).toBe(1);
});

test("a run that pauses its own object is followed by one that shows it", async () => {
  const s = await withThing({
    pausable: true,
    reconcile: (_thing, ctx) => ctx.patch(Thing, "a", { merge: paused("true") }),
  });
  await s.settle();
  expect([s.ran(), await s.shown()]).toEqual([["a"], ["Paused=True"]]);
});

test("a controller that is not pausable ignores the annotation", async () => {
  const s = await withThing({ reconcile: ({ spec }, ctx) => ctx.setStatus({ value: spec.value }) });
  await s.edit(Thing, "a", { ...paused("true"), spec: { value: "2" } });
  await s.settle();
  expect(await s.status()).toEqual({ value: "2", observedGeneration: 2 });
});

test("stalled objects that read each other do not keep rewriting their messages", async () => {
  let requests = 0;
  const s = await withThing({
    async reconcile(_thing, ctx) {
      await ctx.list(Thing);
      throw new TerminalError(`Request ${++requests} was refused`);
    },
  });
  await s.create(Thing, { metadata: { name: "b" }, spec: { value: "1" } });
  await s.settle();
  expect(s.writes().length).toBeLessThanOrEqual(8);
});

test("a Secret that the run writes is masked, though only its metadata is cached", async () => {
  const s = await withThing({
    owns: [{ resource: Secret, metadataOnly: true }],
    async reconcile({ spec }, ctx) {
      await ctx.apply(Secret, { metadata: { name: "x" }, stringData: { password: "correct horse" } });
      const merge = { data: { other: btoa("battery staple") } };
      if (spec.value === "2") await ctx.patch(Secret, "x", { merge });
      throw new TerminalError(spec.value === "2" ? "correct horse, battery staple" : "correct horse");
    },
  });
  await expect.poll(() => s.message("Stalled")).toBe("[redacted] [keelson/test]");
  await s.set("2");
  await expect.poll(() => s.message("Stalled")).toBe("[redacted], [redacted] [keelson/test]");
});

test("a resume is heard under a filter that passes no add, after a restart too", async () => {
  const filter = ({ object, previous }) => previous && previous.spec.value !== object.spec.value;
  const s = await withThing({ for: { resource: Thing, filter }, pausable: true });
  await s.edit(Thing, "a", { ...paused("true"), spec: { value: "2" } });
  await s.settle();
  expect(await s.shown()).toEqual(["Paused=True"]);
  await s.begin();
  await s.edit(Thing, "a", paused(null));
  await s.settle();
  expect(await s.status()).toEqual({ observedGeneration: 2 });
});
