import { draft, TerminalError } from "keelson";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { deferred } from "./support.js";

const cluster = useCluster();

test("handlers run in order on one watch, pass the object on, and get undefined after a deletion", async () => {
  const { started, put, remove, namespace, watches } = await stage(cluster);
  const { handlers } = await started();
  const calls = [];
  const add = (name, result) =>
    handlers.add(ConfigMap, name, (key, object) => {
      calls.push([name, key, object?.data.value]);
      return object && result(object);
    });
  add("change", (object) => ({ ...draft(object), data: { value: "changed" } }));
  add("empty", () => ({ metadata: {} }));
  add("other", (object) => ({ metadata: { ...object.metadata, uid: "another" }, data: { value: "no" } }));
  add("last", () => undefined);
  await put("a", { value: "stored" });
  const key = `${namespace}/a`;
  await expect
    .poll(() => calls)
    .toEqual([
      ["change", key, "stored"],
      ...["empty", "other", "last"].map((name) => [name, key, "changed"]),
    ]);
  await expect.poll(() => watches("configmaps")).toBe(1);
  await remove("a");
  await expect.poll(() => calls.slice(4).map((call) => call[2])).toEqual(Array(4).fill(undefined));
});

test("errors are tagged and combined, never interrupt the chain, and retry all of it", async () => {
  const { started, put, log: logger } = await stage(cluster);
  const { handlers } = await started();
  const calls = [];
  for (const name of ["one", "two", "fine"]) {
    handlers.add(ConfigMap, name, () => {
      calls.push(name);
      if (name !== "fine" && calls.length < 9) throw new Error(`${name} broke`);
    });
  }
  await put("a");
  await expect.poll(() => calls).toEqual(Array(4).fill(["one", "two", "fine"]).flat());
  const failures = logger.lines.filter(({ level }) => level === "error");
  expect(failures[0].err.message).toBe("handler one: one broke; handler two: two broke");
  const [first, second, third] = failures.map(({ retryInMs }) => retryInMs);
  expect(first < second && second < third).toBe(true);
});

test("conflicts retry unlogged, and a terminal error does not retry", async () => {
  const { started, put, log: logger } = await stage(cluster);
  const manager = await started();
  const stale = await put("conflict", { value: "1" });
  await put("conflict", { value: "2" });
  await put("terminal");
  const calls = [];
  manager.handlers.add(ConfigMap, "h", async (_, { metadata: { name } }, ctx) => {
    calls.push(name);
    if (name === "terminal") throw new TerminalError("hopeless");
    if (calls.length < 4) await ctx.client.update(ConfigMap, stale);
  });
  await expect.poll(() => calls.toSorted()).toEqual(["conflict", "conflict", "conflict", "terminal"]);
  expect(logger.text("error", "warn")).toMatch(/^error[^\n]*handler h: hopeless[^\n]*$/);
  expect(manager.loops[0].queue.stats.delayed).toBe(0);
});

test("a signal removes one registration, even mid-chain, and the last takes the watch with it", async () => {
  const { started, put, watches } = await stage(cluster);
  const { handlers } = await started();
  const [first, second] = [new AbortController(), new AbortController()];
  const calls = [];
  const removeSelfAndNext = () => (calls.push(1), first.abort(), second.abort());
  handlers.add(ConfigMap, "same", removeSelfAndNext, { signal: first.signal });
  handlers.add(ConfigMap, "same", () => calls.push(2), { signal: second.signal });
  const remove = handlers.add(ConfigMap, "same", () => calls.push(3));
  handlers.add(ConfigMap, "never", () => calls.push(4), { signal: AbortSignal.abort() });
  await put("a");
  await expect.poll(() => calls).toEqual([1, 3]);
  await put("b");
  await expect.poll(() => calls).toEqual([1, 3, 3]);

  remove();
  await expect.poll(() => watches("configmaps")).toBe(0);
  handlers.add(ConfigMap, "again", () => calls.push(5));
  remove();
  await expect.poll(() => calls).toEqual([1, 3, 3, 5, 5]);
});

test("a handler added later sees every object, even one that is running or backing off", async () => {
  const { started, put } = await stage(cluster);
  const manager = await started();
  await Promise.all(["idle", "running", "failing"].map((name) => put(name)));
  const resume = deferred();
  const [early, late] = [new Set(), new Set()];
  manager.handlers.add(ConfigMap, "early", async (_, { metadata: { name } }, ctx) => {
    early.add(name);
    if (name === "running") await resume.promise;
    if (name === "failing") throw new Error("no");
    ctx.requeueAfter(3_600_000);
  });
  await expect.poll(() => early.size).toBe(3);
  manager.handlers.add(ConfigMap, "late", (_, { metadata }) => void late.add(metadata.name));
  resume.resolve();
  await expect.poll(() => late).toEqual(early);
});

test("a relist reruns only what changed, and shows a deletion before a recreation", async () => {
  const { started, put, remove, relay, namespace } = await stage(cluster);
  const { handlers } = await started();
  await Promise.all(["same", "gone", "reborn"].map((name) => put(name, { life: "1" })));
  const lives = { same: [], gone: [], reborn: [], last: [] };
  handlers.add(ConfigMap, "h", (key, object) => {
    const seen = lives[key.split("/")[1]];
    seen.push(object?.data.life);
    if (seen === lives.reborn && seen.length === 2) throw new Error("The first cleanup fails");
  });
  await expect.poll(() => Object.values(lives).flat()).toHaveLength(3);
  await relay.forceRelist({ resource: "configmaps", namespace }, async () => {
    await Promise.all([remove("gone"), remove("reborn")]);
    await put("reborn", { life: "2" });
  });
  await put("last", { life: "1" });
  await expect
    .poll(() => lives)
    .toEqual({ same: ["1"], gone: ["1", undefined], reborn: ["1", undefined, undefined, "2"], last: ["1"] });
});

test("keys can be enqueued before the start, before any handler, and after a delay", async () => {
  const { newManager, namespace } = await stage(cluster);
  const manager = newManager();
  const { handlers } = manager;
  const keys = [];
  handlers.enqueue(ConfigMap, { namespace, name: "early" });
  handlers.enqueue(ConfigMap, { namespace, name: "far" }, { delayMs: 3_600_000 });
  expect(manager.cache.sharedInformers).toEqual([]);
  handlers.add(ConfigMap, "h", (key) => void keys.push(key));
  await manager.start();
  await expect.poll(() => keys).toEqual([`${namespace}/early`]);

  handlers.enqueue(ConfigMap, `${namespace}/soon`, { delayMs: 50 });
  handlers.enqueue(ConfigMap, `${namespace}/now`);
  expect(manager.loops[0].queue.stats.delayed).toBe(2);
  await expect.poll(() => keys.slice(1).toSorted()).toEqual([`${namespace}/now`, `${namespace}/soon`]);
  manager.loops[0].queue.fastForward(3_600_000);
  await expect.poll(() => keys.at(-1)).toBe(`${namespace}/far`);

  handlers.add(Namespace, "h", (key) => void keys.push(key));
  await expect.poll(() => keys).toContain(namespace);
});

test("workers are the kind's, even zero, or else the default", async () => {
  const { started, put, client, namespace } = await stage(cluster);
  const manager = await started({ workers: 2, handlerWorkers: [{ resource: Secret, workers: 0 }] });
  await client.create(Secret, { metadata: { namespace, name: "s" } });
  await Promise.all(["a", "b", "c"].map((name) => put(name)));
  const resume = deferred();
  const calls = [];
  for (const kind of [Secret, ConfigMap])
    manager.handlers.add(kind, "h", () => (calls.push(kind.kind), resume.promise));
  const stats = () => manager.loops.map(({ queue: { stats } }) => [stats.running.size, stats.background]);
  await expect.poll(stats).toEqual([
    [0, 1],
    [2, 1],
  ]);
  resume.resolve();
  await expect.poll(() => calls).toEqual(Array(3).fill("ConfigMap"));
});

test("a new chain waits for the runs of the one before", async () => {
  const { started, put } = await stage(cluster);
  const manager = await started();
  const { namespace } = (await put("a")).metadata;
  const resume = deferred();
  const order = [];
  const remove = manager.handlers.add(ConfigMap, "old", async () => {
    order.push("old began");
    await resume.promise;
    order.push("old ended");
  });
  await expect.poll(() => order).toHaveLength(1);
  remove();
  manager.handlers.add(ConfigMap, "new", () => void order.push("new"));
  await manager.client.get(ConfigMap, { namespace, name: "a" });
  resume.resolve();
  await expect.poll(() => order).toEqual(["old began", "old ended", "new"]);
});
