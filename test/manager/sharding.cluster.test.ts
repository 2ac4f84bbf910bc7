import { UsageError } from "keelson";
import { ConfigMap, Namespace, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { shardOf } from "../../src/coordination/shards/format.js";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { recorder, sturdyLease, track, whenAborted } from "./support.js";

const cluster = useCluster();
const sharding = { name: "group", shards: 4, by: "key", ...sturdyLease };
const names = Array.from({ length: 24 }, (_, at) => `object-${at}`);

const holds = (manager, key, layout = sharding) =>
  manager.leadership.shards.held.includes(shardOf(layout, key));
const untilEven = (...managers) =>
  expect
    .poll(() => managers.map(({ loops }) => loops[0].tenures.size))
    .toEqual(managers.map(() => sharding.shards / managers.length));

test("engine controllers and handlers are sharded, and what is kept for a key goes with its shard", async () => {
  const { started, put, namespace } = await stage(cluster);
  await Promise.all(names.map((name) => put(name, { round: "1" })));
  const join = async () => {
    const manager = await started({ sharding });
    const seen = { controller: new Set(), handler: new Set() };
    const note = (who, { metadata, data }, ctx) => {
      if (data.round === "2") seen[who].add(metadata.name);
      ctx.requeueAfter(3_600_000);
    };
    const reconcile = async (object, ctx) => {
      await ctx.get(Secret, "absent");
      note("controller", object, ctx);
    };
    manager.engine.start(recorder("one", { reads: [Secret], reconcile }).controller);
    manager.handlers.add(ConfigMap, "h", (_, object, ctx) => note("handler", object, ctx));
    const kept = () => [
      manager.engine.controllers[0].keysRemembered,
      ...manager.loops.map(({ queue }) => queue.stats.delayed),
    ];
    return {
      manager,
      seen,
      kept,
      share: () => names.filter((name) => holds(manager, `${namespace}/${name}`)),
    };
  };
  const first = await join();
  await expect.poll(first.kept).toEqual(Array(3).fill(names.length));
  const second = await join();
  await untilEven(first.manager, second.manager);
  expect([...first.share(), ...second.share()].sort()).toEqual(names.toSorted());

  await Promise.all(names.map((name) => put(name, { round: "2" })));
  for (const { seen, kept, share } of [first, second]) {
    await expect.poll(() => seen).toEqual({ controller: new Set(share()), handler: new Set(share()) });
    await expect.poll(kept).toEqual(Array(3).fill(share().length));
  }
  await first.manager.stop();
  await expect.poll(second.kept).toEqual(Array(3).fill(names.length));
});

test("keys enqueued before the start wait for their own shard", async () => {
  const { newManager, namespace } = await stage(cluster);
  const manager = newManager({ sharding });
  const keys = new Set();
  manager.handlers.add(ConfigMap, "h", (key) => void keys.add(key));
  for (const name of names) manager.handlers.enqueue(ConfigMap, { namespace, name });
  await manager.start();
  await expect.poll(() => keys.size).toBe(names.length);
});

test("singleton controllers and leader tasks run on one replica, and move when it leaves", async () => {
  const { newManager, put } = await stage(cluster);
  await Promise.all(names.map((name) => put(name)));
  const join = async () => {
    const single = recorder("single", { singleton: true });
    const tasks = new Set();
    const task = (name, leaderOnly) => ({
      name,
      leaderOnly,
      run: ({ signal }) => (tasks.add(name), whenAborted(signal).then(() => tasks.delete(name))),
    });
    const manager = newManager({ sharding });
    manager.add(recorder("sharded").controller, single.controller, task("leader"), task("replica", false));
    await manager.start();
    return { manager, state: () => [new Set(single.seen).size, ...[...tasks].sort()] };
  };
  const first = await join();
  await expect.poll(first.state).toEqual([names.length, "leader", "replica"]);
  const second = await join();
  await untilEven(first.manager, second.manager);
  expect(second.state()).toEqual([0, "replica"]);
  await first.manager.stop();
  await expect.poll(second.state).toEqual([names.length, "leader", "replica"]);
});

test("by namespace, a replica watches and holds only the namespaces of its shards", async () => {
  const { newManager, put, relay, direct, namespace, client } = await stage(cluster);
  const layout = { ...sharding, by: "namespace" };
  const labels = { tenant: namespace };
  const tenants = [];
  for (let at = 0; tenants.length < layout.shards; at++)
    if (shardOf(layout, `${namespace}-${at}/`) === tenants.length) tenants.push(`${namespace}-${at}`);
  for (const name of tenants) {
    await client.create(Namespace, { metadata: { name, labels } });
    await put(name, {}, name);
  }
  const join = async (options) => {
    const { controller, seen } = recorder("one", {
      owns: [Secret],
      reconcile: async (_, ctx) =>
        (await ctx.owned(Secret)).length || ctx.create(Secret, { metadata: { generateName: "child-" } }),
    });
    const manager = newManager({ sharding: layout, namespace: { labels }, ...options }).add(controller);
    await manager.start();
    const cached = (kind) => manager.engine.list()[0].informer(kind).list();
    const held = () =>
      [ConfigMap, Secret].map((kind) =>
        cached(kind)
          .map(({ metadata }) => metadata.namespace)
          .sort(),
      );
    return {
      manager,
      seen,
      held,
      share: () => tenants.filter((name) => holds(manager, `${name}/`, layout)).sort(),
    };
  };
  const watched = (resource) =>
    relay
      .openWatches({ resource })
      .map((watch) => watch.namespace)
      .sort();
  const first = await join({});
  await expect.poll(first.held).toEqual([tenants.toSorted(), tenants.toSorted()]);

  const second = await join({ config: direct });
  await untilEven(first.manager, second.manager);
  for (const { held, share } of [first, second]) await expect.poll(held).toEqual([share(), share()]);
  await expect
    .poll(() => [watched("configmaps"), watched("secrets")])
    .toEqual([first.share(), first.share()]);
  await expect.poll(() => new Set(second.seen)).toEqual(new Set(second.share()));

  await second.manager.stop();
  await expect.poll(first.held).toEqual([tenants.toSorted(), tenants.toSorted()]);
});

test("by namespace with no scope given, cluster-scoped objects are still divided and see every namespace", async () => {
  const { newManager, put, namespace, client, relay } = await stage(cluster);
  const labels = { tenant: namespace };
  const other = await cluster.namespace();
  await client.patch(Namespace, other, { merge: { metadata: { labels } } });
  await put("a", {}, other);
  let found;
  const { controller } = recorder("tenants", {
    for: { resource: Namespace, labels },
    reads: [{ resource: ConfigMap, fields: { "metadata.namespace": other } }],
    reconcile: async (_, ctx) => (found = await ctx.list(ConfigMap)),
  });
  await newManager({ sharding: { ...sharding, by: "namespace" }, namespace: undefined })
    .add(controller)
    .start();
  await expect.poll(() => found).toHaveLength(1);
  await expect.poll(() => relay.openWatches({ resource: "configmaps" })).toMatchObject([{ namespace: "" }]);
});

test.each([{ shards: 8 }, { by: "namespace" }])(
  "a replica with %j is refused and does no work",
  async (change) => {
    const { newManager, started, put, relay, namespace } = await stage(cluster);
    await put("a");
    await (await started({ sharding })).stop();
    relay.clearRequests();
    const single = recorder("single", { singleton: true });
    const manager = newManager({ sharding: { ...sharding, ...change } }).add(single.controller);
    const error = await manager.start().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toMatch(/records 4 shards by key.*kubectl delete leases/);
    expect([single.seen, relay.writes({ namespace })]).toEqual([[], []]);
  },
);

test("without rights to Leases the start waits, says what to grant, and then goes on", async () => {
  const { newManager, account, grant, log: logger } = await stage(cluster);
  const starting = track(newManager({ sharding, config: await account("operator") }).start());
  const verbs = ["get", "list", "watch", "create", "update", "delete"];
  await expect.poll(() => logger.text("error")).toContain(`Grant ${verbs.join(", ")} on leases`);
  expect(starting.settled).toBe(false);
  await grant("operator", { apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs });
  await starting.promise;
});
