import { generationChanged, TerminalError } from "keelson";
import { ConfigMap, Service } from "keelson/kinds";
import { expect, test } from "vitest";
import { whenAborted } from "../../src/core/async.js";
import { useCluster } from "../support/cluster.js";
import { gate, stage } from "../support/stage.js";
import { useThing } from "./support.js";

const cluster = useCluster();
const Thing = useThing(cluster, "status");

const status = { subresource: "status" };
const echo = (thing, ctx) => ctx.setStatus({ value: thing.spec.value });

async function withThing(options, value = "1") {
  const s = await stage(cluster);
  const make = (name, text) => s.create(Thing, { metadata: { name }, spec: { value: text } });
  await make("a", value);
  await s.start({ for: Thing, owns: [], ...options });
  return Object.assign(s, { make, status: async (name = "a") => (await s.get(Thing, name)).status });
}

test("status is one write, merged with others' fields, and it wakes nobody", async () => {
  const s = await withThing({
    reconcile(thing, ctx) {
      ctx.setStatus({ count: thing.spec.value === "1" ? 1 : undefined });
      echo(thing, ctx);
      ctx.setCondition("Ready", true, "Done");
    },
  });
  await s.settle();
  expect([s.writes(), s.ran()]).toEqual([["patch things/a/status"], ["a"]]);
  await s.edit(Thing, "a", { status: { other: "theirs" } }, status);
  await s.edit(Thing, "a", { spec: { value: "2" } });
  await s.settle();
  expect(await s.status()).toEqual({
    value: "2",
    other: "theirs",
    observedGeneration: 2,
    conditions: [expect.objectContaining({ type: "Ready", status: "True", observedGeneration: 2 })],
  });
});

test("an unchanged condition is not stamped or written again, however old it is", async () => {
  const s = await withThing({
    reconcile: ({ spec }, ctx) => ctx.setCondition("Ready", spec.value === "1", "Because"),
  });
  await s.settle();
  const lastTransitionTime = "2020-01-01T00:00:00Z";
  const conditions = [{ ...(await s.status()).conditions[0], lastTransitionTime }];
  await s.reset();
  await s.edit(Thing, "a", { status: { conditions } }, status);
  await s.settle();
  expect([s.writes(), s.ran()]).toEqual([[], ["a"]]);
  await s.edit(Thing, "a", { spec: { value: "2" } });
  await s.settle();
  expect((await s.status()).conditions[0].lastTransitionTime).not.toBe(lastTransitionTime);
});

test("a run's status does not land on an object that was recreated meanwhile, and the conflict is quiet", async () => {
  const midRun = gate();
  const s = await withThing({
    async reconcile(thing, ctx) {
      if (thing.spec.value !== "1") return;
      ctx.setStatus({ other: "stale" });
      await midRun.pass();
    },
  });
  await midRun.reached;
  await s.delete(Thing, "a");
  await s.make("a", "2");
  midRun.open();
  await s.settle();
  expect(await s.status()).toEqual({ observedGeneration: 1 });
  expect(s.log.text("warn", "error")).toBe("");
});

test("the run after a status write is given that status, though events are late", async () => {
  const [seen, first] = [[], gate()];
  const s = await withThing({
    async reconcile(thing, ctx) {
      await first.pass();
      seen.push(thing.status?.count);
      ctx.setStatus({ count: Math.min(2, (thing.status?.count ?? 0) + 1) });
      if (thing.status?.count !== 2) ctx.requeueAfter(0);
    },
  });
  s.relay.delayEvents({}, 200);
  first.open();
  await expect.poll(() => seen.at(-1)).toBe(2);
  expect(seen).toEqual([undefined, 1, 2]);
});

test("a failed run writes its status, and only a terminal failure observes the generation", async () => {
  const third = gate();
  let runs = 0;
  const s = await withThing({
    async reconcile(thing, ctx) {
      // A failure that lasted longer would show as a condition.
      if (++runs === 3) await third.pass();
      echo(thing, ctx);
      throw thing.spec.value === "1" ? new Error("again") : new TerminalError("never");
    },
  });
  await expect.poll(() => s.runs.length).toBeGreaterThan(2);
  expect(await s.status()).toEqual({ value: "1" });
  expect(s.runs[1].causes).toEqual([{ type: "retry" }]);
  await s.edit(Thing, "a", { spec: { value: "2" } });
  third.open();
  await s.settle();
  const conditions = [expect.objectContaining({ type: "Stalled" })];
  expect(await s.status()).toEqual({ value: "2", observedGeneration: 2, conditions });
  expect(s.manager.loops[0].queue.stats.delayed).toBe(0);
  expect(s.log.text("error")).toContain("waits for a change never");
});

test("observedGeneration is the one that the run was given, and a change of its own spec runs it again", async () => {
  const seen = [];
  const s = await withThing({
    async reconcile(thing, ctx) {
      seen.push([thing.metadata.generation, thing.status?.observedGeneration]);
      await ctx.update(Thing, { ...thing, spec: { ...thing.spec, value: "defaulted" } });
    },
  });
  await s.settle();
  expect(seen).toEqual([
    [1, undefined],
    [2, 1],
  ]);
});

test("no status is written after an abort", async () => {
  const next = gate();
  let runs = 0;
  const s = await withThing({
    timeoutMs: 300,
    async reconcile(thing, ctx) {
      if (++runs > 1) return next.pass();
      echo(thing, ctx);
      await whenAborted(ctx.signal);
    },
  });
  await next.reached;
  expect(s.writes()).toEqual([]);
});

test("a metadataOnly controller writes its status once", async () => {
  const s = await withThing({
    for: { resource: Thing, metadataOnly: true },
    reconcile: (_thing, ctx) => ctx.setCondition("Ready", true, "Done"),
  });
  await s.settle();
  await s.poke("a", Thing);
  await s.settle();
  expect([s.writes(), s.ran()]).toEqual([["patch things/a/status"], ["a", "a"]]);
});

test("a kind without a status, or another's kind on which none was set, gets no write", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.create(Service, { metadata: { name: "b" }, spec: { clusterIP: "None" } });
  await s.start([
    { for: ConfigMap, reconcile: (_parent, ctx) => ctx.setCondition("Ready", true, "Done") },
    { name: "services", for: Service },
  ]);
  await s.settle();
  expect([s.writes(), s.ran().sort()]).toEqual([[], ["a", "b"]]);
  expect(s.log.text("warn")).toContain("ConfigMap has no status subresource");
});

test("a status value that the server drops is not sent again", async () => {
  const s = await stage(cluster);
  await s.create(Service, { metadata: { name: "a" }, spec: { clusterIP: "None" } });
  await s.start({
    for: Service,
    reconcile: (_service, ctx) => ctx.setStatus({ loadBalancer: { ingress: [] } }),
  });
  await s.reset();
  await s.poke("a", Service);
  await s.settle();
  expect([s.writes(), s.ran()]).toEqual([[], ["a"]]);
});

test.for([
  ["", (_s, replace) => replace()],
  [" inside a relist", (s, replace) => s.relay.forceRelist({ resource: "things" }, replace)],
])("a generation filter does not hide a namesake%s", async ([, during]) => {
  const s = await withThing({ for: { resource: Thing, filter: generationChanged }, reconcile: echo });
  await s.reset();
  await s.poke("a", Thing);
  await s.settle();
  expect(s.runs).toEqual([]);
  await during(s, () => s.delete(Thing, "a").then(() => s.make("a", "2")));
  await s.settle();
  expect(await s.status()).toEqual({ value: "2", observedGeneration: 1 });
});

test("one object that breaks its schema is reported, and the rest are served", async () => {
  const s = await withThing(
    {
      for: { resource: Thing, filter: generationChanged },
      reconcile: async (_thing, ctx) => ctx.setStatus({ count: (await ctx.list(Thing)).length }),
    },
    "forbidden",
  );
  await Promise.all(Array.from({ length: 10 }, (_, at) => s.make(`good-${at}`, "1")));
  await s.settle();
  expect((await s.status("good-0")).count).toBe(10);
  expect(s.ran()).not.toContain("a");
  expect(s.log.text("error")).toMatch(/Thing \S+\/a does not fit its schema: spec\.value/);
  await s.edit(Thing, "a", { spec: { value: "mended" } });
  await s.settle();
  expect((await s.status()).count).toBe(11);
});
