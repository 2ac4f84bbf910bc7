import { trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { defineController, Manager, TerminalError } from "keelson";
import { ConfigMap, EventsEvent, Secret } from "keelson/kinds";
import { expect, onTestFinished, test } from "vitest";
import { manifestsFor } from "../../src/cli/manifests/manifests.js";
import { why } from "../../src/cli/why.js";
import { systemClock } from "../../src/core/clock.js";
import { maskSecrets } from "../../src/telemetry/mask-secrets.js";
import { deploy } from "../cli/deploy.js";
import { operatorOf } from "../cli/support.js";
import { useCluster } from "../support/cluster.js";
import { child, gate, valueOf } from "../support/stage.js";
import { get } from "../telemetry/support.js";
import { fleetStage } from "./support.js";

const cluster = useCluster();
const ports = { metrics: { port: 0 }, health: { port: 0 }, inspector: { port: 0 } };

/** What the running manager serves. All members see the namespace of `a`, so each object there has a namesake in each. */
function watching(s) {
  const urls = () => s.running().urls;
  const metrics = async () => (await get(urls().metrics)).body;
  return {
    id: (name) => `${s.namespace}/${name}`,
    metrics,
    metric: async (series) =>
      (await metrics())
        .split("\n")
        .find((line) => line.startsWith(`${series} `))
        ?.split(" ")[1],
    probe: (path) => get(`${urls().health}/${path}`),
    api: async (path, query = {}) =>
      JSON.parse((await get(`${urls().inspector}/api/${path}?${new URLSearchParams(query)}`)).body),
    why: (object, namespace, member) => why({ url: urls().inspector, object, namespace, cluster: member }),
  };
}

test("dead, forbidden and misconfigured members are named, fail no probe, and show nothing of their kubeconfigs", async () => {
  const s = await fleetStage(cluster, ["a", "dead", "bad"]);
  const { id, metric, metrics, probe, api, why } = watching(s);
  const { token } = (await s.account("nobody")).user;
  await Promise.all([s.a.join(), s.dead.join(), s.bad.join({}, "users: [hunter2")]);
  s.dead.relay.blackHole();
  async function* source() {
    yield [
      { name: "broken", config: new Error("Cannot parse token: hunter2") },
      { name: "forbidden", config: { ...s.a.relay.config, user: { token } } },
    ];
  }
  await s.run({ runsIn: "fleet", reconcile() {} }, { ...ports, fleet: { source, namespace: s.a.namespace } });
  await s.put("app", {}, s.a.namespace);

  const states = async () =>
    (await api("overview")).fleet.shown.map(({ id, state }) => `${id} ${state}`).sort();
  await expect
    .poll(states)
    .toEqual(
      [
        `${id("a")} healthy`,
        `${id("bad")} misconfigured`,
        `${id("dead")} unreachable`,
        "broken misconfigured",
        "forbidden degraded",
      ].sort(),
    );
  const [ready, live] = [await probe("readyz"), await probe("healthz?verbose")];
  expect([ready.status, live.status]).toEqual([200, 200]);
  for (const text of [
    `${id("dead")} is unreachable`,
    `${id("bad")} is misconfigured`,
    "forbidden cannot watch v1 ConfigMap",
  ])
    expect([ready.body, live.body]).toEqual([expect.stringContaining(text), expect.stringContaining(text)]);
  await expect.poll(() => metric(`keelson_cluster_cache_objects{cluster="${id("a")}"}`)).toBe("1");
  const series = [
    'keelson_clusters{state="misconfigured"}',
    `keelson_cluster_up{cluster="${id("dead")}"}`,
    'keelson_cluster_up{cluster="forbidden"}',
    'keelson_cluster_failing_watches{cluster="forbidden"}',
  ];
  expect(await Promise.all(series.map(metric))).toEqual(["2", "0", "1", "1"]);

  const told = await why("configmap/app", s.a.namespace);
  expect(told).toMatch(/It may also be in a cluster[^]*dead \(unreachable for .*did not answer/);
  await expect(why("configmap/app", s.a.namespace, "forbidden")).rejects.toThrow(/forbidden \(degraded\)/);
  const all = [told, ready.body, await metrics(), JSON.stringify(await api("overview"))].join();
  for (const content of ["hunter2", token]) expect(all).not.toContain(content);

  await s.dead.leave();
  await expect.poll(metrics).not.toContain(id("dead"));
});

test("a source that is forbidden to list leaves the operator ready, however long that lasts", async () => {
  const s = await fleetStage(cluster, []);
  let aheadMs = 0;
  const clock = { ...systemClock, now: () => systemClock.now() + aheadMs };
  await s.run([], {
    ...ports,
    clock,
    config: await s.account("nobody"),
    fleet: { namespace: undefined, secrets: { labels: "fleet=yes" } },
  });
  const { probe, metric } = watching(s);
  await expect.poll(() => metric('keelson_watches{kind="Secret",state="failing"}')).toBe("1");
  aheadMs = 60_000;
  const { status, body } = await probe("readyz");
  expect([status, await metric("keelson_fleet_listed")]).toEqual([200, "0"]);
  expect(body).toMatch(/watches warning: v1 Secret[^]*fleet warning: a source has yet to list/);
});

test("a check of the user's may be named fleet only where there is none", async () => {
  const options = { config: cluster.config, health: { port: 0, ready: { fleet: () => true } } };
  await new Manager(options).stop();
  expect(() => new Manager({ ...options, fleet: { secrets: { labels: "a=b" } } })).toThrow(
    'a check named "fleet"',
  );
});

test("namesakes are told apart and summed, and a cluster that leaves takes only its own history", async () => {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  onTestFinished(() => trace.disable());
  const s = await fleetStage(cluster);
  const { id, metric, api, why } = watching(s);
  await s.joinAll();
  await s.put("app", {}, s.a.namespace);
  const held = gate();
  const reconcile = async (_, ctx) => {
    await ctx.home.get(Secret, s.ref("source"));
    await held.pass();
    if (ctx.clusterName === "b") throw new TerminalError("Not in b");
  };
  await s.run({ runsIn: "fleet", workers: 3, home: { reads: [Secret] }, reconcile }, ports);
  const key = `${s.a.namespace}/app`;
  const account = (name) => api("object", { controller: "test", cluster: id(name), key });

  await expect.poll(() => metric('controller_runtime_active_workers{controller="test"}')).toBe("2");
  expect(await metric('controller_runtime_max_concurrent_reconciles{controller="test"}')).toBe("3");
  expect((await api("overview")).controllers).toMatchObject([{ name: "test", workers: 3, running: 2 }]);
  expect((await account("a")).current.id).not.toBe((await account("b")).current.id);
  held.open();

  const rows = async (query) =>
    (await api("objects", query)).rows.map(({ cluster, state }) => [cluster, state]);
  await expect.poll(rows).toEqual([
    [id("b"), "terminal"],
    [id("a"), "ok"],
  ]);
  expect(await rows({ search: `app ${id("a")}` })).toEqual([[id("a"), "ok"]]);
  expect((await why("configmap/app", s.a.namespace)).match(/^ConfigMap .*/gm)).toHaveLength(2);
  const told = await why("configmap/app", s.a.namespace, "a");
  expect(told).toContain(`ConfigMap ${key} @ ${id("a")}, in the controller test`);
  expect(told).toContain(`get Secret/source in ${s.namespace} @ home (not found)`);
  expect(told).not.toContain("Not in b");
  const spans = exporter.getFinishedSpans().filter(({ name }) => name === "reconcile test");
  expect(
    new Set(
      spans.map(({ attributes }) => `${attributes["keelson.cluster"]} ${attributes["keelson.run.clusters"]}`),
    ),
  ).toEqual(new Set([`${id("a")} home`, `${id("b")} home`]));

  await s.b.leave();
  await expect.poll(rows).toEqual([[id("a"), "ok"]]);
  expect(
    Number(await metric('controller_runtime_terminal_reconcile_errors_total{controller="test"}')),
  ).toBeGreaterThan(0);
  expect((await account("a")).runs).toMatchObject([{ result: "success" }]);
});

test("an owner shows its clusters and its children there, and a member's Secret is masked", async () => {
  const s = await fleetStage(cluster);
  const { id, why } = watching(s);
  await s.joinAll();
  const reconcile = async (_, ctx) => {
    for (const member of await ctx.clusters())
      await member.apply(Secret, child("x", "hunter2", { namespace: member.labels.ns }));
  };
  await s.run({ fleet: { owns: [Secret] }, reconcile }, ports);
  await s.put("app");
  const told = () => why("configmap/app", s.namespace);
  await expect.poll(told).toContain(`Secret/${s.b.namespace}/x @ ${id("b")}`);
  await expect.poll(told).toContain(`apply Secret/x in ${s.a.namespace} @ ${id("a")}`);
  expect(await why("secret/x", s.b.namespace, "b")).toContain(`ConfigMap ${s.namespace}/app, in`);
  await s.edit(Secret, s.a.ref("x"), { data: { value: btoa("drift") } });
  await expect.poll(told).toContain(`changed Secret/x in ${s.a.namespace} @ ${id("a")}`);
  await expect.poll(s.a.value).toBe("hunter2");

  const manager = s.running();
  const runtime = { cache: manager.cache, otherCaches: () => [], fleet: () => manager.fleet };
  const masked = (member) =>
    maskSecrets(runtime, [{ ...Secret, ...s.b.ref("x"), cluster: member }], "It is hunter2");
  expect([masked(id("b")), masked(undefined)]).toEqual(["It is [redacted]", "It is hunter2"]);
  const refusal = (address) => `The cluster ${id("a")} is unreachable. connect ECONNREFUSED ${address}`;
  expect(maskSecrets(runtime, [], refusal(new URL(s.a.relay.config.server).host))).toBe(
    refusal("[redacted]"),
  );

  await s.b.leave();
  await expect.poll(told).toContain(`Cluster ${id("b")} (has left the fleet)\n        ${id("a")} (healthy)`);
});

test("a cluster whose Events hang delays no other's, namesakes have their own, and its queue goes when it leaves", async () => {
  const s = await fleetStage(cluster);
  await s.joinAll();
  const stuck = s.a.relay.holdRequests({ resource: "events" });
  const first = gate();
  const reconcile = async (_, ctx) => {
    if (ctx.clusterName === "b") await first.pass();
    for (let at = 0; at < 10; at++) ctx.event("Normal", "Seen", `Note ${at}`);
  };
  const manager = await s.run({ runsIn: "fleet", reconcile });
  await s.put("app", {}, s.a.namespace);
  await expect.poll(() => stuck.hits).toBe(4);
  first.open();
  const events = () => s.client.list(EventsEvent, { namespace: s.a.namespace });
  await expect
    .poll(async () => (await events()).map(({ series }) => series))
    .toEqual(Array(10).fill(undefined));

  expect(manager.isSendingEvents).toBe(true);
  const client = new WeakRef(manager.fleet.get(`${s.namespace}/a`).link.client);
  await s.a.leave();
  await expect.poll(() => manager.isSendingEvents).toBe(false);
  await expect.poll(() => (gc(), client.deref() === undefined)).toBe(true);
  expect([stuck.hits, s.log.text("warn", "error")]).toEqual([4, ""]);
});

test("an operator works with just the rights that keelson manifests prints for home and for a member", async () => {
  const s = await fleetStage(cluster, ["a"]);
  const parts = [
    defineController({
      name: "hub",
      for: ConfigMap,
      fleet: { owns: [Secret] },
      async reconcile({ data }, ctx) {
        const member = await ctx.cluster("a");
        await member.apply(Secret, child(data.name, "1", { namespace: s.a.namespace }));
        await ctx.prune();
      },
    }),
    defineController({
      name: "everywhere",
      for: ConfigMap,
      runsIn: "fleet",
      owns: [Secret],
      home: { reads: [Secret] },
      finalizer: { name: "a.test/b", cleanup() {} },
      async reconcile(_, ctx) {
        await ctx.apply(Secret, child("copy", valueOf(await ctx.home.get(Secret, s.ref("source")))));
        ctx.event("Normal", "Copied");
      },
    }),
  ];
  const operator = operatorOf({ parts, options: { fleet: s.fleet } });
  const flags = { namespace: s.namespace };
  const config = await deploy(cluster, await manifestsFor(operator, flags), s.namespace);
  const { user } = await deploy(
    cluster,
    await manifestsFor(operator, { ...flags, member: true }),
    s.namespace,
  );
  const kubeconfig = {
    clusters: [
      { name: "a", cluster: { server: config.server, "certificate-authority-data": btoa(config.ca) } },
    ],
    users: [{ name: "a", user }],
    contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
    "current-context": "a",
  };
  await s.a.join({}, JSON.stringify(kubeconfig));
  await s.secret("source", "2");
  await s
    .newManager({ config, fleet: s.fleet })
    .add(...parts)
    .start();

  await Promise.all([s.put("app", { name: "x" }), s.put("local", {}, s.a.namespace)]);
  await expect.poll(() => Promise.all([s.a.value(), s.a.value("copy")])).toEqual(["1", "2"]);
  await expect
    .poll(() => s.client.list(EventsEvent, { namespace: s.a.namespace }))
    .toMatchObject([{ reason: "Copied" }]);
  await s.put("app", { name: "y" });
  await expect.poll(s.a.secrets).toEqual(["copy", "y"]);
  await Promise.all([s.remove("app"), s.remove(s.a.ref("local"))]);
  await expect
    .poll(() => Promise.all([s.get(ConfigMap, "app"), s.get(ConfigMap, s.a.ref("local")), s.a.value("y")]))
    .toEqual([undefined, undefined, undefined]);
  expect(s.log.text("warn", "error")).toBe("");
});
