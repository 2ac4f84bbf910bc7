import { Cache, Manager } from "keelson";
import { ConfigMap, Lease, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { systemClock } from "../../src/core/clock.js";
import { runProgram } from "../testing/processes.js";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { deferred, failsWith, recorder, sturdyLease, whenAborted } from "./support.js";

const cluster = useCluster();
const leaderElection = { name: "lease", ...sturdyLease };
/** Shortens the fixed wait for work that ignores its signal. */
const impatient = { ...systemClock, after: (ms, call) => systemClock.after(ms === 5000 ? 20 : ms, call) };

test("servers, caches, tasks and leader work start in order, and stop in order", async () => {
  const { newManager, put, client, namespace } = await stage(cluster);
  await put("a");
  const manager = newManager({ leaderElection });
  const informer = manager.cache.informer(ConfigMap, { namespace });
  const order = [];
  const isLeading = async () =>
    !!(await client.get(Lease, { namespace, name: "lease" }))?.spec.holderIdentity;
  const isCacheOpen = () => manager.cache.handles.length > 0;
  const server = (name) => {
    let signal;
    return {
      name,
      async listen(context) {
        signal = context.signal;
        signal.addEventListener("abort", () => order.push(`${name} aborted`));
        await isLeading();
        order.push(`${name} listens, synced: ${informer.isSynced}`);
      },
      close: async () => void order.push(`${name} closes, cache open: ${isCacheOpen()}`),
    };
  };
  const task = (name, leaderOnly) => ({
    name,
    leaderOnly,
    async run({ signal }) {
      order.push(
        `${name} runs, sees ${informer.list().length}, Lease: ${manager.leadership.keys.tenures.length}`,
      );
      await whenAborted(signal);
      order.push(`${name} is told to end`);
      order.push(`${name} ends, leading: ${await isLeading()}, cache open: ${isCacheOpen()}`);
    },
  });
  manager.add(task("leader task", true), task("replica task", false), server("first"), server("second"));
  await manager.start();
  await expect.poll(() => order).toHaveLength(4);
  await manager.stop();
  expect(order).toEqual([
    "first listens, synced: false",
    "second listens, synced: false",
    "replica task runs, sees 1, Lease: 0",
    "leader task runs, sees 1, Lease: 1",
    "replica task is told to end",
    "replica task ends, leading: true, cache open: true",
    "leader task is told to end",
    "leader task ends, leading: true, cache open: true",
    "second aborted",
    "second closes, cache open: false",
    "first aborted",
    "first closes, cache open: false",
  ]);
  expect(await isLeading()).toBe(false);
  await expect(manager.client.get(ConfigMap, "a")).rejects.toThrow(/closed/);
});

test("a task, a server or an added controller that fails stops everything", async () => {
  const { newManager } = await stage(cluster);
  const boom = () => Promise.reject(new Error("boom"));
  const closed = [];
  const server = (name, listen = async () => {}) => ({ name, listen, close: async () => closed.push(name) });
  await expect(newManager().add(server("a"), { name: "job", run: boom }).run()).rejects.toThrow(
    'Task "job" failed: boom',
  );
  await expect(newManager().add(server("b"), server("c", boom), server("d")).start()).rejects.toThrow("boom");
  const { controller } = recorder("frail", { sources: [failsWith(new Error("boom"))] });
  await expect(newManager().add(server("e"), controller).run()).rejects.toThrow("boom");
  expect(closed).toEqual(["a", "c", "b", "e"]);
});

test("a start that is given up closes a server only after its listen has settled", async () => {
  const { newManager } = await stage(cluster);
  const [giveUp, order] = [new AbortController(), []];
  const manager = newManager();
  manager.add({
    name: "slow",
    async listen({ client, signal }) {
      giveUp.abort(new Error("given up"));
      await whenAborted(signal);
      await client.list(ConfigMap, { namespace: "default" });
      order.push("listening");
    },
    close: async () => order.push("closed"),
  });
  await expect(manager.start({ signal: giveUp.signal })).rejects.toThrow("given up");
  expect(order).toEqual(["listening", "closed"]);
});

test("a task, its abort listener and a run can each stop the manager", async () => {
  const { newManager, put, log: logger } = await stage(cluster);
  await put("a");
  let closes = 0;
  const additions = [
    (manager) => ({ name: "task", run: () => manager.stop() }),
    (manager) => ({
      name: "listener",
      leaderOnly: false,
      run({ signal }) {
        signal.addEventListener("abort", () => void manager.stop());
        return manager.stop();
      },
    }),
    (manager) => recorder("run", { reconcile: () => manager.stop() }).controller,
  ];
  for (const addition of additions) {
    const manager = newManager();
    await manager
      .add(addition(manager), { name: "s", listen: async () => {}, close: async () => closes++ })
      .run();
  }
  expect([closes, logger.text("warn", "error")]).toEqual([3, ""]);
});

test("a stop finishes the runs under way, starts no more, and aborts them after drainMs", async () => {
  const { newManager, put, client, namespace, log: logger } = await stage(cluster);
  await Promise.all([put("a"), put("b")]);
  const resume = deferred();
  const polite = recorder("polite", {
    workers: 1,
    async reconcile(_, ctx) {
      await resume.promise;
      await ctx.client.create(ConfigMap, { metadata: { name: "written-while-draining" } });
    },
  });
  const patient = newManager({ drainMs: 600_000 }).add(polite.controller);
  await patient.start();
  await expect.poll(() => polite.seen).toHaveLength(1);
  const stopping = patient.stop();
  resume.resolve();
  await stopping;
  expect(polite.seen).toHaveLength(1);
  expect(await client.get(ConfigMap, { namespace, name: "written-while-draining" })).toBeDefined();

  const slow = recorder("slow", { reconcile: (_, ctx) => whenAborted(ctx.signal) });
  const hasty = newManager({ drainMs: 20 }).add(slow.controller);
  await hasty.start();
  await slow.sees("a");
  await hasty.stop();
  expect(logger.text("warn")).toMatch(new RegExp(`Aborting .* slow ${namespace}/a`));
});

test("what never ends is named, can write no more, and keeps its Lease from being released", async () => {
  const { newManager, put, client, namespace, ownClient } = await stage(cluster);
  await put("a");
  const clients = [];
  const hang = (context) => (clients.push(context.client), deferred().promise);
  const own = { config: undefined, logger: undefined, client: ownClient({ clock: impatient }) };
  const manager = newManager({ ...own, leaderElection, drainMs: 20 }).add(
    recorder("deaf", { reconcile: (_, ctx) => hang(ctx) }).controller,
    { name: "hook", leaderOnly: false, run: hang },
  );
  await manager.start();
  await expect.poll(() => clients).toHaveLength(2);
  await expect(manager.stop()).rejects.toThrow(`aborted: deaf ${namespace}/a, hook.`);
  for (const each of clients)
    await expect(each.create(ConfigMap, { metadata: { name: "late" } })).rejects.toThrow(/stopping/);
  expect((await client.get(Lease, { namespace, name: "lease" })).spec.holderIdentity).toBeTruthy();

  const other = newManager(own).add({
    name: "port",
    listen: async () => {},
    close: () => deferred().promise,
  });
  await other.start();
  await expect(other.stop()).rejects.toThrow(/did not close.*port/);
});

test("a cache of one's own is started and left open", async () => {
  const { put, ownClient, namespace } = await stage(cluster);
  const cache = new Cache(ownClient(), { autoStart: false });
  const informer = cache.informer(ConfigMap, { namespace });
  const manager = new Manager({ cache });
  await manager.start();
  await manager.stop();
  await put("a");
  await expect.poll(() => informer.get("a")).toBeDefined();
  await cache.close();
});

test("on SIGTERM a real process drains, releases its Lease and exits by itself", async () => {
  const { put, client, namespace } = await stage(cluster);
  await put("a");
  const { child, exited, nextJson } = runProgram(`
    import { once } from "node:events";
    import { defineController, loadConfig, Manager } from "keelson";
    import { ConfigMap, Secret } from "keelson/kinds";
    const quiet = { debug() {}, info() {}, warn() {}, error() {}, child: () => quiet };
    const config = await loadConfig({ kubeconfig: ${JSON.stringify(cluster.kubeconfigPath)} });
    const options = ${JSON.stringify({ namespace, leaderElection: { ...leaderElection, namespace } })};
    const manager = new Manager({ config, logger: quiet, ...options });
    manager.handlers.add(Secret, "timer", (key, object, ctx) => ctx.requeueAfter(3_600_000));
    const reconcile = async (object, ctx) => {
      const terminated = once(process, "SIGTERM");
      console.log('"running"');
      await terminated;
      await ctx.apply(Secret, { metadata: { name: "drained" } });
      ctx.requeueAfter(3_600_000);
    };
    await manager.add(defineController({ name: "one", for: ConfigMap, owns: [Secret], reconcile })).run();
    console.log(process.listenerCount("SIGTERM") + process.listenerCount("SIGINT"));
  `);
  expect(await nextJson()).toBe("running");
  child.kill("SIGTERM");
  expect(await nextJson()).toBe(0);
  expect(await exited).toEqual([0, null]);
  expect(await client.get(Secret, { namespace, name: "drained" })).toBeDefined();
  expect((await client.get(Lease, { namespace, name: "lease" })).spec.holderIdentity).toBeFalsy();
});
