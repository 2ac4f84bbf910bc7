import { getEventListeners } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { defineController } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, onTestFinished, test } from "vitest";
import { Clusters } from "../../src/cluster/clusters.js";
import { systemClock } from "../../src/core/clock.js";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { deferred, failsWith } from "./support.js";

const cluster = useCluster();
const cycles = 1000;
/** Code is compiled and optimised for hundreds of cycles, which would count as growth. */
const warmUpCycles = 500;

/** Counts the connections to clusters that are open. One weighs too little for the heap to show it reliably. */
function countConnections() {
  const { connect } = Clusters.prototype;
  onTestFinished(() => void (Clusters.prototype.connect = connect));
  let open = 0;
  Clusters.prototype.connect = function (...given) {
    const connection = connect.apply(this, given);
    open++;
    return { ...connection, release: () => (open--, connection.release()) };
  };
  return () => open;
}

/** Runs the cycles, and requires that they leave nothing behind. Each returns something that it captured. */
async function expectFlat(atOnce, cycle) {
  const { started, put, relay, namespace, log: logger } = await stage(cluster);
  const connections = countConnections();
  const timers = new Set();
  const after = (ms, callback) => {
    const cancel = systemClock.after(ms, () => (timers.delete(cancel), callback()));
    timers.add(cancel);
    return () => (timers.delete(cancel), cancel());
  };
  const manager = await started({ clock: { ...systemClock, after } });
  await put("a");
  const lasting = new AbortController().signal;
  const [{ draining, lost }] = manager.leadership.keys.tenures;
  const census = () => ({
    watches: relay.openWatches({ namespace }).length,
    timers: timers.size,
    listeners: [lasting, draining, lost].map((signal) => getEventListeners(signal, "abort").length),
    informers: manager.cache.handles.length + manager.cache.sharedInformers.length,
    loops: manager.loops.length,
    connections: connections(),
  });
  const heap = async () => {
    expect(logger.text("warn", "error")).toBe("");
    logger.lines.length = 0;
    relay.clearRequests();
    for (let pass = 0; pass < 3; pass++) await nextTurn().then(() => globalThis.gc());
    return process.memoryUsage().heapUsed;
  };

  const repeat = async (count) => {
    const captured = [];
    for (let from = 0; from < count; from += atOnce) {
      const batch = Array.from({ length: atOnce }, (_, at) => cycle(manager, from + at, lasting, namespace));
      captured.push(...(await Promise.all(batch)).map((each) => new WeakRef(each)));
    }
    return captured;
  };

  await repeat(warmUpCycles);
  await expect.poll(census).toMatchObject({ watches: 0, informers: 0, loops: 0, connections: 0 });
  const [before, heapBefore] = [census(), await heap()];
  const captured = await repeat(cycles);
  await expect.poll(census).toMatchObject({ ...before, timers: expect.toSatisfy((n) => n <= before.timers) });
  const growth = (await heap()) - heapBefore;
  // The connection's own async context may keep the cycle that opened it.
  expect(captured.filter((ref) => ref.deref()).length).toBeLessThan(5);
  // One controller or chain left behind weighs over 10 kB, and compiled code comes and goes by hundreds.
  expect(growth / cycles).toBeLessThan(2000);
}

test("1,000 controllers start and stop, and leave nothing", async () => {
  await expectFlat(25, async ({ engine }, at) => {
    const ran = deferred();
    const name = `cycle-${at}`;
    const reconcile = async (_, ctx) => {
      await ctx.get(Secret, "absent");
      ctx.requeueAfter(3_600_000);
      ran.resolve();
    };
    const sources = [failsWith(deferred().promise)];
    engine.start(defineController({ name, for: ConfigMap, reads: [Secret], sources, reconcile }));
    // Some stop at once, some while they list, and some after a run.
    await [undefined, nextTurn(), ran.promise][at % 3];
    await nextTurn();
    await engine.stop(name);
    return reconcile;
  });
});

test("1,000 handlers are added and removed, and leave nothing", async () => {
  let keeper;
  await expectFlat(1, async ({ handlers, cache }, at, lasting, namespace) => {
    // Half of the chains run on an informer that is kept warm, and half end while their own is listing.
    const isWarm = at % 100 < 50;
    if (at % 100 === 0) keeper = cache.informer(ConfigMap, { namespace });
    if (at % 100 === 50) await keeper.close();
    const ran = deferred();
    const handler = (_key, _object, ctx) => (ctx.requeueAfter(3_600_000), ran.resolve());
    const own = new AbortController();
    const remove = handlers.add(ConfigMap, "h", handler, { signal: at % 2 ? lasting : own.signal });
    await (isWarm ? ran.promise : nextTurn());
    if (at % 2) remove();
    else own.abort();
    return handler;
  });
});
