import { on, EventEmitter } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { defineController } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { startRelay } from "keelson/testing";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../src/core/clock.js";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";

const cluster = useCluster();
const [warmUpCycles, cycles, atOnce] = [150, 500, 10];

test(
  "500 clusters join and leave, and leave sockets, timers and the heap flat",
  { timeout: 300_000 },
  async () => {
    const s = await stage(cluster);
    const relay = await startRelay(cluster.config);
    onTestFinished(() => relay.stop());
    const timers = new Set();
    const after = (ms, callback) => {
      const cancel = systemClock.after(ms, () => (timers.delete(cancel), callback()));
      timers.add(cancel);
      return () => (timers.delete(cancel), cancel());
    };
    const listings = new EventEmitter();
    async function* source(signal) {
      const later = on(listings, "list", { signal });
      yield [];
      for await (const [clusters] of later) yield clusters;
    }
    const [read, reconciled] = [new Set(), new Set()];
    const manager = s.newManager({
      clock: { ...systemClock, after },
      fleet: { source, namespace: s.namespace },
      metrics: { host: "127.0.0.1", port: 0 },
    });
    manager.add(
      defineController({
        name: "hub",
        for: ConfigMap,
        fleet: { reads: [Secret] },
        reconcile: async (_, ctx) =>
          Promise.allSettled(
            (await ctx.clusters()).map((each) => each.get(Secret, "a").then(() => read.add(each.name))),
          ),
      }),
      defineController({
        name: "everywhere",
        for: ConfigMap,
        runsIn: "fleet",
        reconcile: (_, ctx) => reconciled.add(ctx.clusterName),
      }),
    );
    await s.parent("a");
    await manager.start();
    await expect.poll(() => manager.fleet.knows()).toBe(true);

    const members = [];
    const repeat = async (from, count) => {
      for (let at = from; at < from + count; at += atOnce) {
        const names = Array.from({ length: atOnce }, (_, offset) => `cluster-${at + offset}`);
        listings.emit(
          "list",
          names.map((name) => ({ name, config: relay.config })),
        );
        await expect.poll(() => !!manager.fleet.get(names[0]), { interval: 1 }).toBe(true);
        members.push(...manager.fleet.members.map((member) => new WeakRef(member)));
        // Some leave while they connect, and the others after both controllers have used them.
        const areUsed = () => names.every((name) => read.has(name) && reconciled.has(name));
        if (at % (3 * atOnce) !== 0) await expect.poll(areUsed, { interval: 5 }).toBe(true);
      }
      listings.emit("list", []);
      await expect.poll(() => [manager.loops.length, relay.connections]).toEqual([1, 0]);
      expect(s.log.text("error")).toBe("");
      for (const used of [read, reconciled]) used.clear();
      s.log.lines.length = 0;
      relay.clearRequests();
      for (let pass = 0; pass < 3; pass++) await nextTurn().then(() => globalThis.gc());
      const kept = members.splice(0).filter((member) => member.deref()).length;
      const series = (await (await fetch(new URL("/metrics", manager.urls.metrics))).text()).match(
        /cluster-/g,
      );
      return { kept, series, timers: timers.size, heap: process.memoryUsage().heapUsed };
    };

    const before = await repeat(0, warmUpCycles);
    const { kept, series, heap } = await repeat(warmUpCycles, cycles);
    // The async context of a lasting connection may keep the last few.
    expect(kept).toBeLessThanOrEqual(atOnce);
    expect(series).toBeNull();
    await expect.poll(() => timers.size).toBeLessThanOrEqual(before.timers);
    // One cluster that is left behind weighs over 50 kB, and compiled code comes and goes by a few.
    expect((heap - before.heap) / cycles).toBeLessThan(10_000);
  },
);
