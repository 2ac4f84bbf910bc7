import { getEventListeners } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { hurried, watching } from "./support.js";

const cluster = useCluster();
const start = async (options) => watching(cluster, await cluster.namespace(), options);

describe.each([
  ["HTTP/2", true],
  ["HTTP/1.1", false],
])("over %s", (_, http2) => {
  test("500 ended watches leave sockets, timers and listeners flat", { timeout: 600_000 }, async () => {
    const clock = hurried(0);
    const { relay, cache, maps, heard } = await start({ http2, clock });
    const listeners = countAbortListeners();
    const endWatches = async (times) => {
      const fault = relay.endWatches({ times });
      // Each wait is for progress, so that a slow machine does not pass for a hang.
      for (let hits = 5; hits <= times; hits += 5) {
        await expect.poll(() => fault.hits).toBeGreaterThanOrEqual(hits);
      }
      await maps.create(`after-${times}`);
      await expect.poll(() => heard).toContain(`add after-${times}`);
    };
    const counts = () => ({
      sockets: relay.connections,
      watches: relay.openWatches().length,
      timers: clock.pendingTimers,
      listeners: listeners(),
    });
    await endWatches(5);
    const before = counts();
    await endWatches(500);
    const growth = () => Object.entries(counts()).filter(([name, count]) => count > before[name]);
    await expect.poll(growth).toEqual([]);

    await cache.close();
    await expect.poll(counts).toMatchObject({ watches: 0, timers: 0 });
  });
});

/** Counts the listeners added from now on to signals that are still live. */
function countAbortListeners() {
  const signals = new Set();
  const add = EventTarget.prototype.addEventListener;
  AbortSignal.prototype.addEventListener = function (...args) {
    signals.add(this);
    add.apply(this, args);
  };
  onTestFinished(() => void delete AbortSignal.prototype.addEventListener);
  const live = () => [...signals].filter((signal) => !signal.aborted);
  return () => live().reduce((sum, signal) => sum + getEventListeners(signal, "abort").length, 0);
}
