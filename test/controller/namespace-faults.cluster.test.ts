// Each namespace syncs, fails and recovers alone. A relay's 403 stands for a RoleBinding that is gone.
import { Cache, defineController, UsageError } from "keelson";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { describe, expect, test } from "vitest";
import { systemClock } from "../../src/core/clock.js";
import { useCluster } from "../support/cluster.js";
import { child, namesOf, stage } from "../support/stage.js";
import { deferred, recorder, sturdyLease } from "../manager/support.js";
import { get } from "../telemetry/support.js";

const cluster = useCluster();
const record = "keelson.dev/children-test";

/** A stage with more namespaces. Its own is the healthy one, and `bad` is the first of the others. */
async function tenants(count = 1) {
  const s = await stage(cluster);
  const others = await Promise.all(Array.from({ length: count }, () => cluster.namespace()));
  const [bad] = others;
  const forbid = (match = {}) => s.relay.fail({ namespace: bad, ...match }, 403);
  return { s, bad, others, forbid, namespace: [s.namespace, ...others] };
}

function skippable() {
  let skippedMs = 0;
  return {
    clock: { ...systemClock, now: () => systemClock.now() + skippedMs },
    skip: (ms) => (skippedMs += ms),
  };
}

describe("a forbidden namespace", () => {
  test("holds up neither the start, tasks, handlers nor other namespaces, and is served once allowed", async () => {
    const { s, bad, forbid, namespace } = await tenants();
    const labels = { tenants: s.namespace };
    for (const name of namespace) await s.client.patch(Namespace, name, { merge: { metadata: { labels } } });
    await Promise.all([s.put("good"), s.put("waiting", {}, bad)]);
    const allow = forbid();
    const { controller, seen, sees } = recorder("test", { owns: [Secret] });
    const [handled, started] = [[], []];
    const manager = s.newManager({ namespace: { labels } });
    manager.handlers.add(ConfigMap, "note", (key) => void handled.push(key));
    await manager.add(controller, { name: "task", run: async () => void started.push("task") }).start();
    await sees("good");
    await s.put("later");
    await sees("later");
    await expect.poll(() => [started, handled.includes(`${s.namespace}/later`)]).toEqual([["task"], true]);
    expect(seen).not.toContain("waiting");
    allow();
    await sees("waiting");
  });

  test("keeps its keys waiting while one of their kinds is missing there", async () => {
    const { s, bad, forbid, namespace } = await tenants();
    await s.put("waiting", {}, bad);
    const allow = forbid({ resource: "secrets" });
    const { controller, seen, sees } = recorder("test", { owns: [Secret] });
    await s.newManager({ namespace }).add(controller).start();
    await s.put("good");
    await sees("good");
    expect([seen.includes("waiting"), s.log.text("error")]).toEqual([false, ""]);
    allow();
    await sees("waiting");
  });

  test("is not worked on from an old cache after a failover, while the others are", async () => {
    const { s, bad, forbid, namespace } = await tenants();
    await Promise.all([s.put("good"), s.put("theirs", { value: "old" }, bad)]);
    const options = { namespace, leaderElection: { name: "lead", namespace: s.namespace, ...sturdyLease } };
    const first = recorder("test");
    const leader = s.newManager({ ...options, config: s.direct }).add(first.controller);
    await leader.start();
    await first.sees("theirs");
    const values = [];
    const second = recorder("test", {
      reconcile: ({ data }) => void (data?.value && values.push(data.value)),
    });
    await s.newManager(options).add(second.controller).start();

    const allow = forbid();
    s.relay.cutWatches({ namespace: bad })();
    await expect.poll(() => s.relay.openWatches({ namespace: bad })).toEqual([]);
    await s.put("theirs", { value: "new" }, bad);
    await leader.stop();
    await second.sees("good");
    expect(values).toEqual([]);
    allow();
    await expect.poll(() => values).toEqual(["new"]);
  });

  test("makes a read of it throw, and the reader runs again as soon as it recovers", async () => {
    const { s, bad, forbid, namespace } = await tenants();
    await s.secret("key", "", { namespace: bad });
    await Promise.all(["get", "list", "all", "home"].map((name) => s.put(name)));
    const allow = forbid({ resource: "secrets" });
    const answers = {};
    const reads = {
      get: async (ctx) => [await ctx.get(Secret, { namespace: bad, name: "key" })],
      list: (ctx) => ctx.list(Secret, { namespace: bad }),
      all: (ctx) => ctx.list(Secret, { allNamespaces: true }),
      home: (ctx) => ctx.list(Secret),
    };
    const reconcile = async ({ metadata: { name } }, ctx) => {
      if (reads[name]) answers[name] = await reads[name](ctx).then(namesOf, ({ message }) => message);
    };
    await s
      .newManager({ namespace })
      .add(recorder("test", { reads: [Secret], reconcile }).controller)
      .start();
    const refusal = expect.stringContaining(`Cannot read v1 Secret in ${bad}, as its watch fails`);
    await expect.poll(() => answers).toEqual({ get: refusal, list: refusal, all: refusal, home: [] });
    allow();
    await expect.poll(() => answers).toEqual({ get: ["key"], list: ["key"], all: ["key"], home: [] });
  });

  test("makes a read of it throw though it had been listed before", async () => {
    const { s, bad, forbid, namespace } = await tenants();
    await s.secret("old", "", { namespace: bad });
    let answer;
    const reconcile = async (_, ctx) => {
      answer = await ctx.list(Secret, { namespace: bad }).then(namesOf, ({ message }) => message);
    };
    await s.start({ owns: [], reads: [Secret], reconcile }, { namespace });
    const allow = forbid();
    s.relay.cutWatches({ namespace: bad })();
    await expect.poll(() => s.log.text("warn")).toContain(`permission to list and watch v1 Secret in ${bad}`);
    await s.put("reader");
    await expect.poll(() => answer).toBeDefined();
    expect(answer).toContain(`Cannot read v1 Secret in ${bad}`);
    allow();
    await expect.poll(() => answer).toEqual(["old"]);
  });

  test("costs no wake to a map function that reads a whole informer", async () => {
    const { s, forbid, namespace } = await tenants();
    await s.put("a");
    forbid();
    const map = () =>
      handle
        .informer(ConfigMap)
        .list()
        .map(({ metadata }) => metadata);
    const { controller, seen, sees } = recorder("test", { watches: [{ resource: Secret, map }] });
    const manager = await s.started({ namespace });
    const handle = manager.engine.start(controller);
    await sees("a");
    await s.secret("new");
    await expect.poll(() => seen).toEqual(["a", "a"]);
  });

  test("leaves the rest of a bare informer readable, and never looks empty in it", async () => {
    const { s, bad, forbid, namespace } = await tenants();
    await Promise.all([s.secret("a"), s.secret("b", "", { namespace: bad })]);
    const allow = forbid();
    await using cache = new Cache(s.ownClient());
    const informer = cache.informer(Secret, { namespace });
    const heard = [];
    informer.subscribe(({ object }) => heard.push(object));
    await expect.poll(() => namesOf(heard)).toEqual(["a"]);
    expect(namesOf(informer.list({ namespace: s.namespace }))).toEqual(["a"]);
    for (const options of [{}, { namespace: bad }]) expect(() => informer.list(options)).toThrow(bad);
    allow();
    await informer.synced;
    expect(namesOf(heard)).toEqual(["a", "b"]);
  });

  test("is named by the readiness probe, which it does not fail", async () => {
    const { s, bad, forbid, namespace } = await tenants();
    forbid();
    const { clock, skip } = skippable();
    const manager = s.newManager({ namespace, clock, health: { port: 0 } });
    await manager.add(recorder("test").controller).start();
    skip(30_000);
    expect(await get(`${manager.urls.health}/readyz`)).toEqual({
      status: 200,
      body: expect.stringContaining(`[!]watches warning: v1 ConfigMap in ${bad} has been failing`),
    });
  });
});

test("a namespace whose list never comes holds up no other, under an election too", async () => {
  const { s, bad, namespace } = await tenants();
  await Promise.all([s.put("good"), s.put("waiting", {}, bad)]);
  const release = s.relay.holdRequests({ namespace: bad });
  const hurried = (ms) => (ms === 1000 || ms === 3000 ? ms / 50 : ms);
  const clock = { ...systemClock, after: (ms, callback) => systemClock.after(hurried(ms), callback) };
  const { controller, sees } = recorder("test");
  const leaderElection = { name: "lead", namespace: s.namespace, ...sturdyLease };
  const started = s.newManager({ namespace, clock, leaderElection }).add(controller).start();
  await sees("good");
  release();
  await Promise.all([started, sees("waiting")]);
});

describe("a namespace that is chosen later, and slow to list,", () => {
  /** Starts a controller of one ConfigMap, and chooses a second namespace whose requests are held. */
  async function beside(options, { clock }) {
    const { s, bad } = await tenants();
    const choose = (name, tenants) =>
      s.client.patch(Namespace, name, { merge: { metadata: { labels: { tenants } } } });
    await choose(s.namespace, s.namespace);
    const manager = s.newManager({ namespace: { labels: { tenants: s.namespace } }, clock });
    await manager.add(recorder("test", options).controller).start();
    s.relay.holdRequests({ namespace: bad });
    await choose(bad, s.namespace);
    await expect
      .poll(() => manager.cache.watchStates.filter((each) => each.namespace === bad))
      .toHaveLength(2);
    return { s, bad, drop: () => choose(bad, null) };
  }
  /** A clock on which a read's wait of up to 10 s never ends. */
  const patient = (clock) => ({
    ...clock,
    after: (ms, callback) => (ms > 5000 && ms <= 10_000 ? () => undefined : clock.after(ms, callback)),
  });

  test("holds no worker in the prune of an owner that may have children anywhere", async () => {
    const pruned = [];
    const reconcile = async ({ metadata }, ctx) => void pruned.push([await ctx.prune(), metadata.name][1]);
    const { s } = await beside({ owns: [Secret], reconcile }, { clock: patient(systemClock) });
    await s.create(ConfigMap, { metadata: { name: "a", finalizers: [record] } });
    await expect.poll(() => pruned).toContain("a");
  });

  test("is not waited for once it has been slow for 10 s", async () => {
    const { clock, skip } = skippable();
    let answer;
    const reconcile = async (_, ctx) =>
      void (answer = await ctx.list(Secret, { allNamespaces: true }).catch(String));
    const { s } = await beside({ reads: [Secret], reconcile }, { clock: patient(clock) });
    skip(10_000);
    await s.put("a");
    await expect.poll(() => answer).toContain("has not synced yet");
  });

  test("does not look empty if it is dropped while a read waits for it", async () => {
    const [reading, answers] = [deferred(), []];
    const reconcile = async (_, ctx) => {
      const read = ctx.get(Secret, { namespace: bad, name: "key" }).catch(String);
      reading.resolve();
      answers.push(await read);
    };
    const { s, bad, drop } = await beside({ reads: [Secret], reconcile }, { clock: patient(systemClock) });
    await s.put("a");
    await reading.promise;
    await drop();
    await expect.poll(() => answers.length).toBeGreaterThan(0);
    expect(answers[0]).toContain("does not watch");
  });
});

describe("children in other namespaces", () => {
  const reconcile = async ({ metadata, data }, ctx) => {
    for (const namespace of data?.in?.split(",") ?? [])
      await ctx.apply(Secret, child(metadata.name, "", { namespace }));
    await ctx.prune();
  };
  const recordOf = async (s) => (await s.get(ConfigMap, "a")).metadata.annotations?.[record];
  const listed = (s) =>
    new Set(s.relay.requests({ verb: "list", resource: "secrets" }).map((each) => each.namespace));

  test("are looked for only where they were made, so a forbidden namespace holds no other owner", async () => {
    const { s, bad, others, forbid, namespace } = await tenants(5);
    await s.start({ reconcile }, { namespace });
    await s.put("a", { in: others[1] });
    await s.reset();
    expect(await recordOf(s)).toBe(others[1]);
    forbid();
    await s.remove("a");
    await expect.poll(() => s.get(ConfigMap, "a")).toBeUndefined();
    expect([listed(s), listed(s).has(bad)]).toEqual([new Set([others[1]]), false]);
    expect(await s.get(Secret, { namespace: others[1], name: "a" })).toBeUndefined();
  });

  test("are pruned without a look at a namespace where another owner's write is in doubt", async () => {
    const { s, bad, others, forbid, namespace } = await tenants(2);
    const done = [];
    const { controller } = recorder("test", {
      owns: [Secret],
      reconcile: (owner, ctx) => reconcile(owner, ctx).then(() => done.push(owner.data.round)),
    });
    const manager = s.newManager({ namespace }).add(controller);
    await manager.start();
    s.relay.fail({ namespace: bad }, 500);
    await manager.client.create(Secret, child("lost", "", { namespace: bad })).catch(() => undefined);
    await manager.client
      .patch(Secret, { namespace: bad, name: "lost" }, { merge: {} })
      .catch(() => undefined);
    forbid();
    s.relay.cutWatches({ namespace: bad })();
    s.relay.clearRequests();
    await s.put("a", { in: others[1], round: "1" });
    await expect.poll(() => done).toContain("1");
  });

  test("are recorded as they spread, and the record goes with the last of them", async () => {
    const { s, others, namespace } = await tenants(2);
    await s.start({ reconcile }, { namespace });
    for (const at of [0, 1]) {
      await s.put("a", { in: others[at] });
      await s.settle();
    }
    expect(await recordOf(s)).toBe(others.toSorted().join());
    await s.put("a", {});
    await s.settle();
    expect([await recordOf(s), (await s.get(ConfigMap, "a")).metadata.finalizers]).toEqual([
      undefined,
      undefined,
    ]);
  });

  test("are looked for everywhere if the owner has no record, as from the first release", async () => {
    const { s, others, namespace } = await tenants(2);
    await s.start({ reconcile }, { namespace });
    await s.put("a", { in: others[1] });
    await s.settle();
    await s.edit(ConfigMap, "a", { metadata: { annotations: { [record]: null } } });
    await s.reset();
    await s.remove("a");
    await expect.poll(() => s.get(ConfigMap, "a")).toBeUndefined();
    expect(listed(s)).toEqual(new Set(others));
  });

  test("are pruned in a forbidden namespace once it is allowed, and hold their owner until then", async () => {
    const { s, bad, forbid, namespace } = await tenants();
    await s.start({ reconcile }, { namespace });
    await Promise.all(["a", "b"].map((name) => s.put(name, { in: bad })));
    await s.settle();
    await s.stop();
    await Promise.all([s.put("a", { in: s.namespace }), s.remove("b")]);
    const allow = forbid();
    const controller = defineController({ name: "test", for: ConfigMap, owns: [Secret], reconcile });
    await s.newManager({ namespace }).add(controller).start();
    await expect.poll(() => s.secrets()).toEqual(["a"]);
    await expect.poll(() => s.log.text("error")).toContain(`${s.namespace}/b`);
    expect(await s.get(ConfigMap, "b")).toBeDefined();
    allow();
    await expect.poll(() => s.client.list(Secret, { namespace: bad })).toEqual([]);
    await expect.poll(() => s.get(ConfigMap, "b")).toBeUndefined();
  });
});

describe("an engine controller's own client", () => {
  test("has its failing watch named by the probe and the metrics", async () => {
    const s = await stage(cluster);
    const { clock, skip } = skippable();
    const manager = await s.started({ config: s.direct, clock, health: { port: 0 }, metrics: { port: 0 } });
    s.relay.fail({ resource: "configmaps" }, 403);
    manager.engine.start(recorder("remote").controller, { client: s.ownClient({ clock }) });
    await expect.poll(() => s.log.text("warn")).toContain("ConfigMap");
    skip(35_000);
    expect(await get(`${manager.urls.health}/readyz`)).toEqual({
      status: 200,
      body: expect.stringContaining(
        `v1 ConfigMap in ${s.namespace} (through a controller's own client) has been`,
      ),
    });
    const metrics = await get(new URL("/metrics", manager.urls.metrics));
    expect(metrics.body).toContain('keelson_watches{kind="ConfigMap",state="failing"} 1');
  });

  test("cannot be given after the controller was created without it", async () => {
    const s = await stage(cluster);
    const { engine } = await s.started();
    const [{ controller }, client] = [recorder("remote"), s.ownClient()];
    engine.create(controller);
    expect(() => engine.start(controller, { client })).toThrow(UsageError);
    await engine.stop("remote");
    const handle = engine.create(controller, { client });
    expect([engine.create(controller, { client }), engine.start(controller)]).toEqual([handle, handle]);
  });
});
