import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { defineController } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { useCluster } from "../support/cluster.js";
import { stage } from "../support/stage.js";
import { deferred, failsWith } from "./support.js";

const cluster = useCluster();
const names = ["x", "y"];
const step = fc.record({
  action: fc.constantFrom(
    "start",
    "start",
    "stop",
    "crash",
    "stop old",
    "crash old",
    "finish",
    "turn",
    "turn",
  ),
  name: fc.constantFrom(...names),
});

test("any order of starts, stops and crashes keeps one life at work under a name", async () => {
  const { started, put, namespace, watches } = await stage(cluster);
  const manager = await started();
  const { engine, cache } = manager;
  await put("a");
  // With the informer synced already, runs begin within a turn and so interleave with the steps.
  await cache.informer(ConfigMap, { namespace }).synced;
  let waitingReplacements = 0;

  const property = fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 60 }), async (steps) => {
    const fresh = (name) => ({ live: undefined, old: [], error: engine.error(name), runs: new Set() });
    const model = Object.fromEntries(names.map((name) => [name, fresh(name)]));
    const violations = [];
    const stops = [];
    const end = (slot) => {
      if (slot.live) slot.old.push(slot.live);
      slot.live = undefined;
    };
    const newLife = (name, slot) => {
      const life = { crash: deferred(), finish: deferred(), hasRun: false, isSourceOpen: false };
      const source = () => ((life.isSourceOpen = true), failsWith(life.crash.promise)());
      const reconcile = async () => {
        if (slot.live !== life) violations.push("a stopped life began a run");
        if (slot.runs.size > 0) violations.push("two lives ran at once");
        life.hasRun = true;
        slot.runs.add(life);
        await life.finish.promise;
        slot.runs.delete(life);
      };
      life.handle = engine.start(defineController({ name, for: ConfigMap, sources: [source], reconcile }));
      return life;
    };

    for (const { action, name } of steps) {
      const slot = model[name];
      if (action === "start") {
        const life = newLife(name, slot);
        if (slot.live) expect(life.handle).toBe(slot.live.handle);
        else Object.assign(slot, { live: life, error: undefined });
        if (slot.live === life && slot.runs.size > 0) waitingReplacements++;
      } else if (action === "stop") {
        const running = [...slot.runs];
        const isOver = () => running.every((life) => !slot.runs.has(life));
        stops.push(engine.stop(name).then(() => isOver() || violations.push("a stop resolved early")));
        end(slot);
      } else if (action === "crash" && slot.live?.isSourceOpen) {
        slot.error = new Error("crash");
        slot.live.crash.resolve(slot.error);
        await nextTurn();
        end(slot);
      } else if (action === "stop old") {
        stops.push(slot.old.at(-1)?.handle.stop());
      } else if (action === "crash old") {
        slot.old.at(-1)?.crash.resolve(new Error("too late"));
      } else if (action === "finish") {
        for (const life of slot.runs) life.finish.resolve();
      } else {
        await nextTurn();
        await nextTurn();
      }
      for (const each of names) {
        expect(engine.isRunning(each)).toBe(model[each].live !== undefined);
        expect(engine.error(each)).toBe(model[each].error);
      }
    }

    for (const { old } of Object.values(model)) for (const life of old) life.finish.resolve();
    for (const { live } of Object.values(model)) {
      if (live) await expect.poll(() => live.hasRun, { interval: 1 }).toBe(true);
      live?.finish.resolve();
    }
    await Promise.all([...stops, ...names.map((name) => engine.stop(name))]);
    expect(violations).toEqual([]);
    expect([manager.loops.length, cache.handles.length]).toEqual([0, 1]);
  });

  await fc.assert(property, { seed: 4, numRuns: 100 });
  expect(waitingReplacements).toBeGreaterThan(20);
  await expect.poll(() => watches("configmaps")).toBe(1);
});
