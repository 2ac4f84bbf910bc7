import { Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import { systemClock } from "../../src/core/clock.js";
import { useCluster } from "../support/cluster.js";
import { child, stage } from "../support/stage.js";
import { useThing } from "./support.js";

const cluster = useCluster();
const Thing = useThing(cluster, "scale");

/** Real time, except that timers of an hour or more wait to be fired. */
function skippingClock() {
  const long = new Set();
  return {
    ...systemClock,
    after(ms, callback) {
      if (ms < 3_600_000) return systemClock.after(ms, callback);
      long.add(callback);
      return () => long.delete(callback);
    },
    fireLongTimers() {
      for (const callback of [...long]) if (long.delete(callback)) callback();
    },
  };
}

test(
  "1,000 converged objects cause no write across a resync, and no run across a relist",
  { timeout: 600_000 },
  async () => {
    const s = await stage(cluster);
    const names = Array.from({ length: 1000 }, (_, at) => `thing-${at}`);
    const controller = {
      for: Thing,
      workers: 16,
      async reconcile({ metadata, spec }, ctx) {
        await ctx.apply(Secret, child(metadata.name, spec.value));
        await ctx.prune();
        ctx.setCondition("Ready", true, "Applied");
      },
      finalizer: { name: "controller.test/scale", cleanup: () => undefined },
    };
    const pending = names.values();
    const createSome = async () => {
      for (const name of pending) await s.create(Thing, { metadata: { name }, spec: { value: name } });
    };
    await Promise.all(Array.from({ length: 16 }, createSome));
    const clock = skippingClock();
    await s.start(controller, { clock, resyncMs: 3_600_000 });
    await expect.poll(() => s.runs.length, { timeout: 480_000 }).toBe(1000);
    await s.settle();
    expect([s.writes().length, s.runs.length]).toEqual([3000, 1000]);
    await s.reset();

    clock.fireLongTimers();
    await s.settle();
    expect([s.writes(), s.runs.length]).toEqual([[], 1000]);
    expect(s.runs[0].causes).toEqual([{ type: "resync" }]);
    await s.reset();

    // A change that only the new lists can show proves that both have arrived.
    await s.relay.forceRelist({}, () => Promise.all([s.poke("thing-0", Thing), s.poke("thing-1", Secret)]));
    await s.settle();
    expect([s.writes(), s.ran().sort()]).toEqual([[], ["thing-0", "thing-1"]]);
  },
);
