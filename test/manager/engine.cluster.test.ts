import { Cache } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { deferred, failsWith, recorder, track, whenAborted } from "./support.js";

const cluster = useCluster();

test("a controller is running at once, works after sync, and a second start does nothing", async () => {
  const { started, relay, put, watches, namespace } = await stage(cluster);
  const { engine } = await started();
  await put("a");
  const release = relay.holdRequests({ resource: "configmaps" });
  const [first, second] = [recorder("one"), recorder("one", { reads: [Secret] })];
  const handle = engine.start(first.controller);
  expect(engine.isRunning("one")).toBe(true);
  expect(engine.start(second.controller)).toBe(handle);
  expect(engine.list()).toEqual([handle]);
  await expect.poll(() => release.hits).toBe(1);
  expect(first.seen).toEqual([]);
  release();
  await first.sees("a");
  expect(second.seen).toEqual([]);
  await expect.poll(() => watches("configmaps")).toBe(1);
  expect(relay.requests({ resource: "secrets", namespace })).toEqual([]);
});

test("a created controller takes indexes before it starts", async () => {
  const { started, put } = await stage(cluster);
  const { engine } = await started();
  await Promise.all([put("a", { team: "red" }), put("b", { team: "blue" })]);
  let found;
  const { controller, seen } = recorder("one", {
    reconcile: async (_, ctx) =>
      (found = await ctx.list(ConfigMap, { index: { name: "team", value: "red" } })),
  });
  const handle = engine.create(controller);
  handle.informer(ConfigMap).addIndex("team", ({ data }) => data?.team);
  await handle.informer(ConfigMap).synced;
  expect([engine.isRunning("one"), engine.list(), seen]).toEqual([false, [], []]);
  expect(() => handle.informer(Secret)).toThrow(/does not declare/);
  handle.start();
  await expect.poll(() => found?.map(({ metadata }) => metadata.name)).toEqual(["a"]);
});

test("stop frees the name at once, and the replacement waits for the old runs", async () => {
  const { started, put } = await stage(cluster);
  const manager = await started();
  const { engine } = manager;
  await put("a");
  const finish = deferred();
  let signal;
  const old = recorder("one", { reconcile: (_, ctx) => ((signal = ctx.signal), finish.promise) });
  const oldHandle = engine.start(old.controller);
  await old.sees("a");

  const stopping = track(engine.stop("one"));
  expect([engine.isRunning("one"), signal.aborted]).toEqual([false, true]);
  const [next, witness] = [recorder("one"), recorder("witness")];
  engine.start(next.controller);
  engine.start(witness.controller);
  await put("b");
  await witness.sees("b");
  expect([next.seen, stopping.settled]).toEqual([[], false]);

  finish.resolve();
  await stopping.promise;
  await next.sees("b");
  await oldHandle.stop();
  expect(() => oldHandle.start()).toThrow(/has stopped/);
  expect(() => oldHandle.watch({ reads: [Secret] })).toThrow(/has stopped/);
  expect(engine.isRunning("one")).toBe(true);
});

test("a stopped run cannot stop or crash its replacement", async () => {
  const { started, put } = await stage(cluster);
  const { engine } = await started();
  await put("a");
  const [resume, crash] = [deferred(), deferred()];
  const old = recorder("one", {
    sources: [failsWith(crash.promise)],
    reconcile: () => resume.promise.then(() => engine.stop("one")),
  });
  engine.start(old.controller);
  await old.sees("a");
  const stopping = engine.stop("one");
  const next = recorder("one");
  engine.start(next.controller);
  crash.resolve(new Error("late"));
  resume.resolve();
  await stopping;
  expect([engine.isRunning("one"), engine.error("one")]).toEqual([true, undefined]);
  await next.sees("a");
});

test("a replacement started from an abort listener waits too", async () => {
  const { started, put } = await stage(cluster);
  const { engine } = await started();
  await put("a");
  const finish = deferred();
  const [next, witness] = [recorder("one"), recorder("witness")];
  const source = (signal) => {
    signal.addEventListener("abort", () => engine.start(next.controller));
    return failsWith(deferred().promise)();
  };
  const old = recorder("one", { sources: [source], reconcile: () => finish.promise });
  engine.start(old.controller);
  engine.start(witness.controller);
  await old.sees("a");
  void engine.stop("one");
  await put("b");
  await witness.sees("b");
  expect(next.seen).toEqual([]);
  finish.resolve();
  await next.sees("b");
});

test("runs can stop their own controller, or each other's, without deadlock", async () => {
  const { started, put, watches } = await stage(cluster);
  const { engine } = await started();
  const both = deferred();
  const returned = [];
  const stopper = (name, target) =>
    recorder(name, {
      async reconcile(_, ctx) {
        await both.promise;
        await engine.stop(target);
        returned.push([name, ctx.signal.aborted]);
      },
    });
  const all = [stopper("self", "self"), stopper("left", "right"), stopper("right", "left")];
  for (const { controller } of all) engine.start(controller);
  await put("a");
  for (const each of all) await each.sees("a");
  both.resolve();
  await expect.poll(() => returned.length).toBe(3);
  expect(returned).toContainEqual(["self", true]);
  expect(engine.list()).toEqual([]);
  await expect.poll(() => watches("configmaps")).toBe(0);
});

test("a run can stop its own controller while the manager drains", async () => {
  const { started, put, log: logger } = await stage(cluster);
  const manager = await started();
  const resume = deferred();
  const { controller, sees } = recorder("one", {
    reconcile: () => resume.promise.then(() => manager.engine.stop("one")),
  });
  manager.engine.start(controller);
  await put("a");
  await sees("a");
  const stopping = manager.stop();
  resume.resolve();
  await stopping;
  expect(logger.text("warn")).not.toMatch(/Aborting/);
});

test("a crash stops only that controller, the first error is kept, and a restart clears it", async () => {
  const { started, put, watches, log: logger } = await stage(cluster);
  const { engine } = await started();
  const crash = deferred();
  const first = new Error("first");
  const sources = [failsWith(crash.promise), failsWith(crash.promise.then(() => new Error("second")))];
  const [frail, other] = [recorder("frail", { sources, reads: [Secret] }), recorder("other")];
  engine.start(frail.controller);
  engine.start(other.controller);
  await put("a");
  await frail.sees("a");
  expect([engine.error("frail"), engine.error("unknown")]).toEqual([undefined, undefined]);
  await expect.poll(() => [watches("configmaps"), watches("secrets")]).toEqual([1, 1]);

  crash.resolve(first);
  await expect.poll(() => engine.isRunning("frail")).toBe(false);
  await Promise.all([engine.stop("frail"), engine.stop("frail"), engine.stop("unknown")]);
  expect(engine.error("frail")).toBe(first);
  expect(logger.text("error")).toMatch(/crashed.*first.*frail/);
  await put("b");
  await other.sees("b");
  expect(frail.seen).not.toContain("b");
  await expect.poll(() => [watches("configmaps"), watches("secrets")]).toEqual([1, 0]);

  engine.start(recorder("frail").controller);
  expect(engine.error("frail")).toBeUndefined();
});

test("stopping during sync, or a source that ends, is no crash", async () => {
  const { started, relay, put } = await stage(cluster);
  const { engine } = await started();
  const held = relay.holdRequests({ resource: "secrets" });
  const { synced } = engine.start(recorder("early", { reads: [Secret] }).controller).informer(Secret);
  await expect.poll(() => held.hits).toBe(1);
  await engine.stop("early");
  await expect(synced).rejects.toThrow(/closed/);
  expect(engine.error("early")).toBeUndefined();

  const { namespace } = (await put("a")).metadata;
  const causes = [];
  const brief = recorder("brief", {
    sources: [
      async function* () {
        yield { namespace, name: "a" };
      },
    ],
    reconcile: (_, ctx) => causes.push(...ctx.causes.map(({ type }) => type)),
  });
  engine.start(brief.controller);
  await expect.poll(() => causes).toContain("source");
  await put("b");
  await brief.sees("b");
});

test("a failed set-up names its cause and leaves nothing running", async () => {
  const { started } = await stage(cluster);
  const { engine, cache } = await started();
  const { controller } = recorder("bad", { reads: [{ resource: Secret, indexes: { namespace: () => "" } }] });
  expect(() => engine.start(controller)).toThrow(/index named "namespace"/);
  expect([engine.isRunning("bad"), engine.error("bad")?.name]).toEqual([false, "UsageError"]);

  const handle = engine.create(controller);
  expect(() => handle.informer(ConfigMap)).toThrow(/index named/);
  expect(() => handle.start()).toThrow(/index named/);
  expect(() => engine.start(recorder("who", { serviceAccount: { nam: "a" } }).controller)).toThrow(/"nam"/);
  expect([engine.list(), cache.sharedInformers]).toEqual([[], []]);
});

test("watches come and go on a running controller", async () => {
  const { started, put, watches, client, namespace } = await stage(cluster);
  const { engine } = await started();
  const { controller, seen, sees } = recorder("one");
  const handle = engine.start(controller);
  await put("a");
  await sees("a");
  await client.create(Secret, { metadata: { namespace, name: "a" } });

  const entries = { watches: [{ resource: Secret, map: ({ metadata }) => ({ name: metadata.name }) }] };
  handle.watch(entries);
  handle.watch(entries);
  expect(handle.watching.map(({ relation }) => relation)).toEqual(["for", "watches"]);
  await expect.poll(() => seen).toEqual(["a", "a"]);
  await expect.poll(() => watches("secrets")).toBe(1);

  await handle.unwatch(Secret);
  await expect.poll(() => watches("secrets")).toBe(0);
  await expect(handle.unwatch(ConfigMap)).rejects.toThrow(/stop it/);
  handle.watch(entries);
  await expect.poll(() => seen).toEqual(["a", "a", "a"]);
});

test("controllers share a watch, but not indexes or transforms", async () => {
  const { started, put, watches } = await stage(cluster);
  const { engine } = await started();
  await put("a", { value: "1" });
  const start = (name, entry) =>
    engine.start(recorder(name, { for: { resource: ConfigMap, ...entry } }).controller).informer(ConfigMap);
  const byName = start("one", { indexes: { pick: ({ metadata }) => metadata.name } });
  const byValue = start("two", { indexes: { pick: ({ data }) => data?.value } });
  await byValue.synced;
  await expect.poll(() => watches("configmaps")).toBe(1);
  const trimmed = start("three", { transform: (object) => ({ ...object, data: {} }) });
  await trimmed.synced;
  expect([byName.byIndex("pick", "1").length, byValue.byIndex("pick", "1").length]).toEqual([0, 1]);
  expect([trimmed.get("a").data, byName.get("a").data]).toEqual([{}, { value: "1" }]);
});

test("a client or a cache can be injected, and is left open", async () => {
  const { started, put, relay, namespace, ownClient, watches } = await stage(cluster);
  const { engine, cache: shared } = await started();
  await put("a");
  const client = ownClient({ userAgent: "injected" });
  const one = recorder("one", { reconcile: (_, ctx) => whenAborted(ctx.signal) });
  engine.start(one.controller, { client });
  await one.sees("a");
  await expect
    .poll(() => relay.openWatches({ namespace }).map(({ userAgent }) => userAgent))
    .toEqual(["injected"]);
  await engine.stop("one");
  await expect.poll(() => watches("configmaps")).toBe(0);

  const cache = new Cache(client);
  const informer = cache.informer(ConfigMap, { namespace });
  const two = recorder("two");
  engine.start(two.controller, { cache });
  await two.sees("a");
  await expect.poll(() => [watches("configmaps"), shared.sharedInformers]).toEqual([1, []]);
  await engine.stop("two");
  await put("b");
  await expect.poll(() => informer.get("b")).toBeDefined();
  await cache.close();
});
