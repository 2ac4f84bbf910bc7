import { defineKind, ForbiddenError } from "keelson";
import { ConfigMap, Secret, SelfSubjectReview } from "keelson/kinds";
import { expect, test } from "vitest";
import { ManualClock } from "../support/manual-clock.js";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { deferred, recorder, track } from "./support.js";

const cluster = useCluster();

test("a controller cannot write what only another may, and reads the cache under the manager's rights", async () => {
  const { newManager, put, account, grant, relay, namespace, client } = await stage(cluster);
  const config = await account("manager");
  await Promise.all([
    grant("manager", { resources: ["configmaps"], verbs: ["list", "watch"] }),
    grant("manager", { resources: ["serviceaccounts", "serviceaccounts/token"], verbs: ["create"] }),
    grant("trusted", { resources: ["secrets"], verbs: ["create"] }),
    put("a"),
  ]);
  const results = {};
  const writer = (name) =>
    recorder(name, {
      serviceAccount: { name, create: true },
      async reconcile(_, ctx) {
        const { username } = (await ctx.client.create(SelfSubjectReview, { metadata: {} })).status.userInfo;
        const cached = (await ctx.list(ConfigMap)).length;
        const live = await ctx.client.get(ConfigMap, "a").catch((error) => error);
        results[name] = { username, cached, live };
        await ctx.client.create(Secret, { metadata: { name } }).catch((error) => {
          results[name].refusal = error;
          if (name === "trusted") throw error; // The binding may be a moment behind.
        });
      },
    }).controller;
  const manager = newManager({ config }).add(writer("trusted"), writer("other"));
  await manager.start();

  await expect.poll(() => results.other?.refusal).toBeInstanceOf(ForbiddenError);
  const secrets = async () => (await client.list(Secret, { namespace })).map(({ metadata }) => metadata.name);
  await expect.poll(secrets).toEqual(["trusted"]);
  for (const name of ["trusted", "other"]) {
    const username = `system:serviceaccount:${namespace}:${name}`;
    expect(results[name]).toMatchObject({ username, cached: 1, live: expect.any(ForbiddenError) });
  }
  await expect(manager.client.create(Secret, { metadata: { name: "m" } })).rejects.toThrow(ForbiddenError);
  expect(relay.writes({ namespace, name: "trusted", resource: "secrets" })[0].userAgent).toMatch(
    /\/trusted\/serviceaccount:trusted$/,
  );
  await expect.poll(() => relay.openWatches({ namespace })).toHaveLength(1);

  const connections = relay.connections;
  await manager.engine.stop("other");
  await expect.poll(() => relay.connections).toBe(connections - 1);
});

test("each controller gets qps/10+1 and burst/10+1 unless it names its own, and the manager keeps all", async () => {
  const { newManager, relay, namespace } = await stage(cluster);
  const clock = new ManualClock();
  const manager = newManager({ qps: 5, burst: 25, clock });
  const clients = { manager: manager.client };
  for (const [name, limits] of Object.entries({
    one: {},
    two: {},
    own: { qps: 4, burst: 6 },
    free: { qps: 0 },
  })) {
    const shouldStart = ({ client }) => ((clients[name] = client), false);
    manager.add(recorder(name, { ...limits, shouldStart }).controller);
  }
  await manager.start();
  for (const [name, client] of Object.entries(clients))
    for (let sent = 0; sent < 40; sent++) client.get(ConfigMap, name).catch(() => {});
  const sent = () => Object.keys(clients).map((name) => relay.requests({ namespace, name }).length);

  await expect.poll(sent).toEqual([25, 3, 3, 6, 40]);
  await clock.advance(2100);
  await expect.poll(sent).toEqual([35, 6, 6, 14, 40]);
});

test.each([
  [undefined, ["a", "b"]],
  [
    ["*", "off"],
    ["a", "b", "off"],
  ],
  [["*", "-a"], ["b"]],
  [["-a", "*", "a"], ["b"]],
  [["a", "-a"], ["a"]],
  [[], []],
])("enabled %j runs %j", async (enabled, expected) => {
  const { newManager } = await stage(cluster);
  const manager = newManager({ enabled });
  manager.add(recorder("a").controller, recorder("b").controller);
  await manager.add(recorder("off", { enabledByDefault: false, reads: [Secret] }).controller).start();
  expect(manager.engine.list().map(({ name }) => name)).toEqual(expected);
  expect(manager.cache.handles).toHaveLength(expected.length + Number(expected.includes("off")));
});

test("shouldStart can decline, which starts no informer, and its failure fails the start", async () => {
  const { newManager, started, log: logger } = await stage(cluster);
  const Route = defineKind({ apiVersion: "absent.manager.example.com/v1", kind: "Route" });
  const shouldStart = ({ client }) =>
    client.discovery.resolve(Route).then(
      () => true,
      () => false,
    );
  const manager = newManager().add(recorder("routes", { for: Route, shouldStart }).controller);
  await manager.start();
  expect([manager.engine.list(), manager.cache.handles, manager.engine.error("routes")]).toEqual([
    [],
    [],
    undefined,
  ]);
  expect(logger.text("info")).toMatch(/declined.*routes/);

  const { controller } = recorder("broken", { shouldStart: () => Promise.reject(new Error("cannot tell")) });
  await expect(newManager().add(controller).start()).rejects.toThrow("cannot tell");
  const { engine } = await started();
  engine.start(controller);
  await expect.poll(() => engine.error("broken")?.message).toBe("cannot tell");
});

test("no informer starts before every controller has answered, and cache.started does not wait for sync", async () => {
  const { newManager, relay, namespace } = await stage(cluster);
  const [asked, answer] = [deferred(), deferred()];
  const shouldStart = () => (asked.resolve(), answer.promise);
  const manager = newManager().add(
    recorder("quick").controller,
    recorder("slow", { shouldStart }).controller,
  );
  const release = relay.holdRequests({ namespace, resource: "configmaps" });
  const [informersStarted, starting] = [track(manager.cache.started), track(manager.start())];
  await asked.promise;
  await manager.client.list(Secret, { namespace });
  expect([informersStarted.settled, release.hits]).toEqual([false, 0]);
  answer.resolve(true);
  await informersStarted.promise;
  await expect.poll(() => release.hits).toBe(1);
  expect(starting.settled).toBe(false);
  release();
  await starting.promise;
});

test("the manager's resync reruns controllers and handlers from the cache, unless an entry says otherwise", async () => {
  const { newManager, put, relay, namespace } = await stage(cluster);
  await put("a");
  const causes = { controller: [], handler: [] };
  const note = (who, ctx) => causes[who].push(ctx.causes[0].type);
  const never = recorder("never", { for: { resource: ConfigMap, resyncMs: 0 } });
  const manager = newManager({ resyncMs: 20 });
  manager.add(
    recorder("one", { reconcile: (_, ctx) => note("controller", ctx) }).controller,
    never.controller,
  );
  manager.handlers.add(ConfigMap, "h", (_key, _object, ctx) => note("handler", ctx));
  await manager.start();
  for (const seen of Object.values(causes))
    await expect.poll(() => seen.filter((type) => type === "resync").length).toBeGreaterThan(5);
  expect(never.seen).toEqual(["a"]);
  expect(relay.requests({ namespace, verb: "list" }).length).toBeLessThan(2);
});
