import { once } from "node:events";
import { createServer } from "node:net";
import { defineController } from "keelson";
import { Secret } from "keelson/kinds";
import { startRelay } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { deferred } from "../../src/core/async.js";
import { systemClock } from "../../src/core/clock.js";
import { useCluster } from "../support/cluster.js";
import { get, managerIn, patient } from "./support.js";

const cluster = useCluster();
const idle = defineController({ name: "idle", for: Secret, reconcile: () => undefined });
const probeOf = (manager) => (path) => get(manager.urls.health + path);

/** A starting manager that may not watch Secrets until `allow` is called. */
async function forbidden(...additions) {
  const relay = await startRelay(cluster.config);
  onTestFinished(() => relay.stop());
  const allow = relay.fail({ resource: "secrets" }, 403);
  let skippedMs = 0;
  const clock = { ...systemClock, now: () => systemClock.now() + skippedMs };
  const { manager, namespace, logger } = await managerIn(cluster, {
    config: relay.config,
    clock,
    health: { port: 0 },
  });
  const started = manager.add(idle, ...additions).start();
  started.catch(() => undefined);
  await expect.poll(() => logger.text("warn")).toContain("Secret");
  return { probe: probeOf(manager), namespace, allow, started, skip: (ms) => (skippedMs += ms) };
}

test("a watch that keeps failing is named, and fails readiness but not liveness", async () => {
  const { probe, namespace, allow, started, skip } = await forbidden();
  expect(await probe("/readyz")).toEqual({
    status: 500,
    body: expect.stringContaining(`[-]started failed: waiting for v1 Secret in ${namespace}\n`),
  });
  skip(30_000);
  const named = `v1 Secret in ${namespace} has been failing for`;
  expect((await probe("/readyz")).body).toContain(`[-]watches failed: ${named}`);
  expect(await probe("/healthz")).toEqual({ status: 200, body: "ok" });
  expect((await probe("/healthz?verbose")).body).toContain(`[!]watches warning: ${named}`);
  expect((await probe("/healthz/watches")).status).toBe(500);

  allow();
  await started;
  await expect.poll(() => probe("/readyz")).toEqual({ status: 200, body: "ok" });
});

test("a manager with a server is ready before its caches are, since a list may need it", async () => {
  const { probe, skip } = await forbidden({ name: "hooks", listen: async () => {}, close: async () => {} });
  skip(30_000);
  expect(await probe("/readyz?verbose")).toEqual({
    status: 200,
    body: expect.stringContaining("[!]watches warning"),
  });
});

test("users' checks answer as controller-runtime's do, with reasons only in the log", async () => {
  const ready = {
    db: () => Promise.reject(new Error("password hunter2 refused")),
    disk: () => false,
    fine: () => {},
  };
  const { manager, logger } = await managerIn(cluster, {
    health: { port: 0, ready, live: { pulse: () => true } },
  });
  await manager.start();
  const probe = probeOf(manager);

  expect(await probe("/readyz?exclude=disk&exclude=typo")).toEqual({
    status: 500,
    body: `[+]ping ok
[+]started ok
[+]shutdown ok
[+]watches ok
[-]db failed: reason withheld
[+]disk excluded: ok
[+]fine ok
warn: some health checks cannot be excluded: no matches for "typo"
healthz check failed
`,
  });
  expect(await probe("/readyz?exclude=db,disk")).toEqual({ status: 200, body: "ok" });
  expect(await probe("/readyz/db")).toEqual({
    status: 500,
    body: "internal server error: reason withheld\n",
  });
  const others = await Promise.all(
    ["/readyz/disk", "/healthz/pulse", "/healthz/db", "/metrics", "//"].map(probe),
  );
  expect(others.map(({ status }) => status)).toEqual([500, 200, 404, 404, 404]);
  expect(logger.text("warn").match(/hunter2/g)).toHaveLength(1);
});

test("a check that hangs fails, and its signal aborts", async () => {
  const clock = {
    ...systemClock,
    after: (ms, callback) => systemClock.after(ms === 5000 ? 0 : ms, callback),
  };
  let given;
  const live = { stuck: ({ signal }) => new Promise(() => (given = signal)) };
  const { manager } = await managerIn(cluster, { clock, health: { port: 0, live } });
  await manager.start();
  expect((await probeOf(manager)("/healthz")).status).toBe(500);
  expect(given.aborted).toBe(true);
});

test("a standby is ready, and a replica that is stopping is not", async () => {
  const namespace = await cluster.namespace();
  const options = {
    namespace,
    health: { port: 0 },
    leaderElection: { name: "lead", namespace, ...patient },
    drainMs: 60_000,
  };
  const [{ manager: leader }, { manager: standby }] = [
    await managerIn(cluster, options),
    await managerIn(cluster, options),
  ];
  const gate = deferred();
  await leader.add({ name: "slow", leaderOnly: false, run: () => gate.promise }).start();
  await expect
    .poll(async () => (await probeOf(leader)("/readyz?verbose")).body)
    .toContain("[+]leases ok: holds lead");
  await standby.start();
  expect(await probeOf(standby)("/readyz?verbose")).toEqual({
    status: 200,
    body: expect.stringContaining("[+]leases ok: holds none"),
  });

  const stopped = leader.stop();
  expect((await probeOf(leader)("/readyz")).body).toContain("[-]shutdown failed");
  expect((await probeOf(leader)("/healthz")).status).toBe(200);
  gate.resolve();
  await stopped;
});

async function takePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return { port: server.address().port, free: () => once(server.close(), "close") };
}

/** Another process may take a port between its release and the start, and then another is tried. */
async function startOnOnePort() {
  const { port, free } = await takePort();
  const { manager } = await managerIn(cluster, { metrics: { port }, health: { port } });
  await free();
  try {
    await manager.start();
    return { manager, port };
  } catch (error) {
    if (!/^Cannot serve metrics .*EADDRINUSE/.test(error.message)) throw error;
    return startOnOnePort();
  }
}

test("a taken port fails the start by name", async () => {
  const { port, free } = await takePort();
  onTestFinished(free);
  const { manager } = await managerIn(cluster, { metrics: { port: 0 }, health: { port } });
  await expect(manager.start()).rejects.toThrow(`Cannot serve health on 127.0.0.1, port ${port}`);
});

test("equal ports share a server", async () => {
  const { manager, port } = await startOnOnePort();
  expect(manager.urls).toEqual({
    metrics: `http://127.0.0.1:${port}/metrics`,
    health: `http://127.0.0.1:${port}`,
  });
  expect([(await get(manager.urls.metrics)).status, (await probeOf(manager)("/readyz")).status]).toEqual([
    200, 200,
  ]);
});
