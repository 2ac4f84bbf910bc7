import { annotationsChanged, labelsChanged } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { child, gate, stage, valueOf } from "../support/stage.js";

const cluster = useCluster();

const byValue = (secret) => ({ name: valueOf(secret) });

test("a map is asked about the old and the new state, and one that throws harms nothing", async () => {
  const s = await stage(cluster);
  const map = (secret) => (valueOf(secret) ? [byValue(secret)] : secret.no.such);
  await Promise.all([s.parent("a"), s.parent("b"), s.parent("c"), s.secret("x", "a")]);
  await s.start({ watches: [{ resource: Secret, map }] });
  await s.reset();
  await s.secret("bad");
  await s.setSecret("x", "b");
  await s.settle();
  expect(s.ran().sort()).toEqual(["a", "b"]);
  expect(s.runs[0].causes).toMatchObject([{ type: "update", relation: "watches", object: { name: "x" } }]);
  expect(s.log.text("error")).toContain("A map function failed");
});

test("delayMs makes one run of a burst", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({ watches: [{ resource: Secret, map: byValue, delayMs: 3_600_000 }] });
  await s.reset();
  for (const name of ["x", "y", "z"]) await s.secret(name, "a");
  await s.caughtUp();
  expect(s.runs).toEqual([]);
  s.manager.loops[0].queue.fastForward(3_600_000);
  await s.settle();
  expect(s.runs.map(({ causes }) => causes.map(({ object }) => object.name))).toEqual([["x", "y", "z"]]);
});

test("a source wakes the objects that it names, and is ended by a stop", async () => {
  const s = await stage(cluster);
  const tick = gate();
  let signal;
  async function* source(given) {
    signal = given;
    await tick.pass();
    yield* [s.ref("absent"), s.ref("a")];
  }
  await Promise.all([s.parent("a"), s.parent("b")]);
  await s.start({ sources: [source] });
  await s.reset();
  tick.open();
  await expect.poll(() => s.runs).toEqual([{ name: "a", causes: [{ type: "source" }] }]);
  await s.stop();
  expect(signal.aborted).toBe(true);
});

test("requeueAfter takes the shortest delay, and causes tell a start, a timer and a resync apart", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({
    for: { resource: ConfigMap, resyncMs: 500 },
    reconcile(_parent, ctx) {
      if (s.runs.length === 1) for (const ms of [3_600_000, 0, 60_000]) ctx.requeueAfter(ms);
    },
  });
  const types = () => s.runs.flatMap(({ causes }) => causes.map(({ type }) => type));
  await expect.poll(types).toContain("resync");
  expect(types()[0]).toBe("start");

  await s.stop();
  s.runs.length = 0;
  await s.start({
    reconcile: (_parent, ctx) => s.runs.length === 1 && [60_000, 0, 60_000].map(ctx.requeueAfter),
  });
  await expect.poll(types).toEqual(["start", "timer"]);
});

test("of several filters, any one lets an event through", async () => {
  const s = await stage(cluster);
  await s.parent("a");
  await s.start({ for: { resource: ConfigMap, filter: [labelsChanged, annotationsChanged] } });
  await s.reset();
  for (const merge of [
    { data: { a: "" } },
    { metadata: { labels: { a: "" } } },
    { metadata: { annotations: { a: "" } } },
  ]) {
    await s.edit(ConfigMap, "a", merge);
    await s.settle();
  }
  expect(s.runs.map(({ causes }) => causes[0].fields)).toEqual([
    ["metadata.labels.a"],
    ["metadata.annotations.a"],
  ]);
});

test("a filter also sees the objects that are there at the start", async () => {
  const s = await stage(cluster);
  await Promise.all([s.parent("a", { ours: "yes" }), s.parent("b")]);
  await s.start({ for: { resource: ConfigMap, filter: ({ object }) => object.data?.ours === "yes" } });
  await s.settle();
  expect(s.ran()).toEqual(["a"]);
});

test("a slow object holds up no other, never runs twice at once, and its burst is merged", async () => {
  const s = await stage(cluster);
  const slow = gate();
  await s.start({ reconcile: ({ metadata }) => metadata.name === "a" && slow.pass() });
  for (const name of ["a", "b", "c"]) await s.parent(name);
  await expect.poll(s.ran).toEqual(["a", "b", "c"]);
  for (let n = 0; n < 5; n++) await s.poke("a");
  await s.caughtUp();
  expect(s.runs).toHaveLength(3);
  slow.open();
  await s.settle();
  expect(s.ran()).toEqual(["a", "b", "c", "a"]);
});

test("workers bounds the runs, and an object deleted in a relist while queued leaves nothing behind", async () => {
  const s = await stage(cluster);
  const slow = gate();
  await s.start({ workers: 1, reconcile: slow.pass });
  await s.parent("a");
  await slow.reached;
  await s.parent("x");
  await s.caughtUp();
  await s.relay.forceRelist({ resource: "configmaps" }, () => s.delete(ConfigMap, "x"));
  await s.caughtUp();
  slow.open();
  await s.settle();
  expect([s.ran(), s.manager.engine.controllers[0].keysRemembered]).toEqual([["a"], 1]);
});

test("a timeout aborts the signal and refuses writes, and the key is held until the run settles", async () => {
  const s = await stage(cluster);
  const stuck = gate();
  let first;
  await s.start({ timeoutMs: 200, reconcile: (_parent, ctx) => ((first ??= ctx), stuck.pass()) });
  await s.parent("a");
  await expect.poll(() => first?.signal.reason?.name).toBe("TimeoutError");
  await expect(first.apply(Secret, child("x"))).rejects.toThrow("longer than timeoutMs");
  await s.poke("a");
  await s.caughtUp();
  expect(s.runs).toHaveLength(1);
  stuck.open();
  await s.settle();
  expect(s.runs.length).toBeGreaterThan(1);
  expect(s.writes()).toEqual([]);
});

test("a context cannot be used after its run", async () => {
  const s = await stage(cluster);
  let kept;
  await s.parent("a");
  await s.start({ reconcile: (_parent, ctx) => (kept = ctx) });
  await s.settle();
  await expect(kept.get(Secret, "x")).rejects.toThrow("This run has ended");
  await expect(kept.apply(Secret, child("x"))).rejects.toThrow("This run has ended");
});
