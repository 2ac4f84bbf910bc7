import { spawnSync } from "node:child_process";
import { Client, defineController, TerminalError } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { register } from "prom-client";
import { expect, onTestFinished, test } from "vitest";
import { deferred } from "../../src/core/async.js";
import { useCluster } from "../support/cluster.js";
import { get, managerIn, patient } from "./support.js";

const cluster = useCluster();
const mine = { resource: ConfigMap, labels: "mine" };
const make = (metadata) =>
  cluster.client.create(ConfigMap, { metadata: { ...metadata, labels: { mine: "" } } });
const metrics = { port: 0 };

async function scrape(manager) {
  const { body } = await get(manager.urls.metrics);
  const lines = body.split("\n").filter((line) => line && !line.startsWith("#"));
  const samples = lines.map((line) => {
    const [, series, value] = /^([a-z_]+(?:\{(?:\w+="[^"]*",?)+\})?) (\S+)$/.exec(line) ?? [];
    expect(Number(value), line).not.toBeNaN();
    return [series, Number(value)];
  });
  expect(new Map(samples).size).toBe(lines.length);
  return Object.fromEntries(samples);
}

test("runs are counted under controller-runtime's names, in a form that promtool accepts", async () => {
  const namespace = await cluster.namespace();
  const { manager, at } = await managerIn(cluster, {
    metrics,
    namespace,
    leaderElection: { name: "lead", namespace, ...patient },
  });
  for (const name of ["fine", "terminal", "buggy", "timer"]) await make(at(name));
  let hasThrown = false;
  const reconcile = async ({ metadata: { name } }, ctx) => {
    if (name === "terminal") throw new TerminalError("no");
    if (name === "timer") return ctx.requeueAfter(3_600_000);
    if (name === "fine") for (let n = 0; n < 2; n++) await ctx.apply(Secret, { metadata: { name } });
    if (name !== "buggy" || hasThrown) return;
    hasThrown = true;
    throw new TypeError("undefined is not a function");
  };
  await manager
    .add(defineController({ name: "c", for: mine, owns: [Secret], workers: 3, reconcile }))
    .start();
  manager.client.env.instruments.webhookRequest("/validate")(200, false);

  const { host } = new URL(cluster.config.server);
  await expect
    .poll(() => scrape(manager))
    .toMatchObject({
      'controller_runtime_reconcile_total{controller="c",result="success"}': 2,
      'controller_runtime_reconcile_total{controller="c",result="error"}': 2,
      'controller_runtime_reconcile_total{controller="c",result="requeue_after"}': 1,
      'controller_runtime_reconcile_total{controller="c",result="requeue"}': 0,
      'controller_runtime_reconcile_errors_total{controller="c"}': 2,
      'controller_runtime_terminal_reconcile_errors_total{controller="c"}': 1,
      'controller_runtime_reconcile_panics_total{controller="c"}': 1,
      'controller_runtime_reconcile_timeouts_total{controller="c"}': 0,
      'controller_runtime_reconcile_time_seconds_count{controller="c"}': 5,
      'controller_runtime_max_concurrent_reconciles{controller="c"}': 3,
      'workqueue_adds_total{name="c",controller="c"}': 5,
      'workqueue_retries_total{name="c",controller="c"}': 1,
      'workqueue_queue_duration_seconds_bucket{le="1000",name="c",controller="c"}': 5,
      'leader_election_master_status{name="lead"}': 1,
      'controller_runtime_webhook_requests_total{webhook="/validate",code="200"}': 1,
      [`rest_client_requests_total{code="201",method="PATCH",host="${host}"}`]: 1,
      'keelson_cache_objects{kind="ConfigMap"}': 4,
      'keelson_watches{kind="Secret",state="watching"}': 1,
      'keelson_skipped_writes_total{controller="c"}': 1,
      'keelson_event_loop_delay_seconds{statistic="p99"}': expect.any(Number),
    });

  const { body } = await get(manager.urls.metrics);
  expect(body.match(/^controller_runtime_reconcile_time_seconds_bucket/gm)).toHaveLength(41);
  expect(body).not.toMatch(new RegExp(`buggy|${namespace}`));
  expect(register.getMetricsAsArray()).toEqual([]);
  const promtool = spawnSync("promtool", ["check", "metrics"], { input: body, encoding: "utf8" });
  if (promtool.error?.code !== "ENOENT") expect(promtool).toMatchObject({ status: 0, stderr: "" });
});

test("a busy controller shows its backlog, and its series go when it stops", async () => {
  const { manager, at } = await managerIn(cluster, { metrics });
  for (const name of ["a", "b", "c"]) await make(at(name));
  const gate = deferred();
  manager.engine.start(
    defineController({ name: "brief", for: mine, workers: 1, reconcile: () => gate.promise }),
  );
  await manager.start();
  await expect
    .poll(() => scrape(manager))
    .toMatchObject({
      'workqueue_depth{name="brief",controller="brief",priority="-100"}': 2,
      'controller_runtime_active_workers{controller="brief"}': 1,
    });
  const longest = 'workqueue_longest_running_processor_seconds{name="brief",controller="brief"}';
  expect((await scrape(manager))[longest]).toBeGreaterThan(0);

  const stopped = manager.engine.stop("brief");
  gate.resolve();
  await stopped;
  expect(Object.keys(await scrape(manager)).filter((series) => /brief|ConfigMap/.test(series))).toEqual([]);
});

test("a controller on another client is counted too", async () => {
  const { manager, logger, at } = await managerIn(cluster, { metrics });
  const client = new Client({ config: cluster.config, logger });
  onTestFinished(() => client.close());
  await make(at("a"));
  await manager.start();
  manager.engine.start(defineController({ name: "far", for: mine, reconcile: () => undefined }), { client });
  await expect
    .poll(() => scrape(manager))
    .toMatchObject({ 'controller_runtime_reconcile_total{controller="far",result="success"}': 1 });
  await manager.engine.stop("far");
  expect(Object.values(client.env.instruments).filter(Boolean)).toEqual([]);
});

test("a user's metrics are served too, win a clash of names, and cannot break the scrape", async () => {
  let extra = () => "# TYPE process_cpu_seconds_total counter\nprocess_cpu_seconds_total 7\nmine 1\n";
  const { manager, logger } = await managerIn(cluster, { metrics: { port: 0, extra: () => extra() } });
  await manager.start();
  expect(await scrape(manager)).toMatchObject({ process_cpu_seconds_total: 7, mine: 1 });
  extra = () => Promise.reject(new Error("broken"));
  expect(await scrape(manager)).toHaveProperty("process_resident_memory_bytes");
  expect(logger.text("error")).toContain("broken");
});

test("metrics, health and the inspector show who holds which shards", async () => {
  const namespace = await cluster.namespace();
  const sharding = { name: "group", namespace, shards: 4, ...patient };
  const { manager } = await managerIn(cluster, {
    metrics,
    health: { port: 0 },
    inspector: { port: 0 },
    namespace,
    sharding,
  });
  await manager.start();
  await expect
    .poll(() => scrape(manager))
    .toMatchObject({
      'keelson_shards{state="held"}': 4,
      'keelson_shards{state="unassigned"}': 0,
      'keelson_shard_members{state="active"}': 1,
    });
  expect((await get(`${manager.urls.health}/readyz?verbose`)).body).toContain(
    "[+]shards ok: holds 4 of 4 [0 1 2 3]",
  );
  const { shards } = JSON.parse((await get(`${manager.urls.inspector}/api/overview`)).body);
  expect(shards.members).toMatchObject([{ isSelf: true, shards: [0, 1, 2, 3] }]);
});
