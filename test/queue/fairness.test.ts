import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { WorkQueue } from "../../src/queue/work-queue.js";
import { ManualClock } from "../support/manual-clock.js";

const namespaceOf = (key) => key.split("/")[0];

/** A queue whose runs take `takesMs(key)` on a manual clock, and then call `after`. */
function start({ takesMs = () => 10, after = () => undefined, ...options } = {}) {
  const clock = new ManualClock(() => 0);
  const runs = [];
  const work = async (key) => {
    runs.push({ key, at: clock.now() });
    await new Promise((resolve) => clock.after(takesMs(key), resolve));
    after(key);
  };
  const queue = new WorkQueue({ workers: 1, clock, work, ...options });
  // The queue starts runs a turn after it is woken, so time moves on only once it has had that turn.
  const tick = clock.after.bind(clock);
  clock.after = (ms, callback) => tick(ms, () => (tick(0, () => undefined), callback()));
  return {
    clock,
    queue,
    runs,
    keys: () => runs.map(({ key }) => key),
    busy: () => queue.stats.running.size,
    fill(count, keyAt, priority) {
      for (let at = 0; at < count; at++) queue.add(keyAt(at), { priority });
    },
    /** Adds a key, lets time pass, and says how long and for how many other runs it waited. */
    async waitOf(key, { priority, withinMs = 100 } = {}) {
      const [before, addedAt] = [runs.length, clock.now()];
      queue.add(key, { priority });
      await clock.advance(withinMs);
      const at = runs.findIndex((run, index) => index >= before && run.key === key);
      return at < 0 ? { runs: Infinity, ms: Infinity } : { runs: at - before, ms: runs[at].at - addedAt };
    },
  };
}

const priorities = ["fresh", "timer", "retry", "background"];

describe("in one namespace", () => {
  test("changes go first, then timers, retries and start-up work", async () => {
    const t = start();
    for (const priority of priorities.toReversed()) t.fill(2, (at) => `a/${priority}-${at}`, priority);
    await t.clock.advance(100);
    expect(t.keys()).toEqual(priorities.flatMap((priority) => [`a/${priority}-0`, `a/${priority}-1`]));
  });

  test.for([0, 5000])("a change passes 2,000 keys that have kept failing for %i ms", async (ms) => {
    const t = start({ after: (key) => key !== "a/healthy" && t.queue.retry(key) });
    for (let at = 0; at < 2000; at++) t.queue.add(`a/${at}`, { priority: "retry" });
    await t.clock.advance(ms + 5);
    expect((await t.waitOf("a/healthy")).runs).toBe(0);
  });

  test("work of every priority ages upward, and changes keep half of the turns", async () => {
    const t = start({ takesMs: () => 100 });
    for (const priority of priorities) t.fill(100, (at) => `a/${priority}-${at}`, priority);
    await t.clock.advance(8950);
    const aged = t.keys().slice(10);
    const turns = priorities.map((priority) => aged.filter((key) => key.includes(priority)).length);
    expect(turns).toEqual([40, 20, 10, 10]);
  });
});

describe("namespaces take turns", () => {
  test.for(priorities)("2,000 changes in one hold up %s work in another for one run", async (priority) => {
    const t = start();
    t.fill(2000, (at) => `noisy/${at}`);
    await t.clock.advance(25);
    expect((await t.waitOf("quiet/a", { priority })).runs).toBeLessThanOrEqual(1);
  });

  test.for(priorities.slice(1))("a change goes before %s work in 2,000 others", async (priority) => {
    const t = start();
    t.fill(2000, (at) => `tenant-${at}/a`, priority);
    await t.clock.advance(1505);
    expect((await t.waitOf("quiet/a")).runs).toBe(0);
  });

  test("single changes in many go before a retry that has not waited long", async () => {
    const t = start();
    t.queue.add("failing/a", { priority: "retry" });
    t.fill(20, (at) => `tenant-${at}/a`);
    await t.clock.advance(300);
    expect(t.keys().indexOf("failing/a")).toBe(20);
  });

  test("a flood gets half of the turns beside the start-up work of others", async () => {
    const t = start();
    t.fill(50, (at) => `tenant-${at % 10}/${at}`, "background");
    t.fill(2000, (at) => `noisy/${at}`);
    await t.clock.advance(995);
    expect(t.keys().filter((key) => key.startsWith("tenant"))).toHaveLength(50);
  });

  test("a few changes get three turns in four beside floods of every priority, which still go on", async () => {
    const t = start({ takesMs: () => 100 });
    for (const priority of priorities) t.fill(300, (at) => `${priority}/${at}`, priority);
    await t.clock.advance(1950);
    t.runs.length = 0;
    t.fill(30, (at) => `quiet/${at}`);
    await t.clock.advance(4000);
    expect(t.keys().filter((key) => key.startsWith("quiet"))).toHaveLength(30);
    expect(new Set(t.keys().map(namespaceOf))).toEqual(new Set(["quiet", ...priorities]));
  });

  test("for the starts that a rate limit allows", async () => {
    const t = start({ workers: 4, perSecond: 2 });
    t.fill(2000, (at) => `noisy/${at}`);
    await t.clock.advance(100);
    expect(await t.waitOf("quiet/a", { withinMs: 1000 })).toEqual({ runs: 0, ms: 400 });
  });

  test("keys without a namespace share one turn, in their order", async () => {
    const t = start();
    for (const key of ["a", "b", "c", "x/a", "x/b"]) t.queue.add(key);
    await t.clock.advance(100);
    expect(t.keys()).toEqual(["a", "x/a", "b", "x/b", "c"]);
  });
});

describe("the last free worker", () => {
  const takesMs = (key) => (key.startsWith("slow") ? 3000 : 10);

  test.for([4, 8])("of %i is kept from a namespace that holds all the others", async (workers) => {
    const t = start({ workers, takesMs });
    await t.waitOf("quiet/a", { withinMs: 3_600_000 });
    t.fill(2000, (at) => `slow/${at}`);
    for (let change = 0; change < 10; change++) {
      await t.clock.advance(1234);
      expect((await t.waitOf("quiet/a")).ms).toBe(0);
    }
    expect(t.busy()).toBe(workers - 1);
  });

  test.for([
    ["no other namespace has had work", 8, "slow/first"],
    ["there are too few workers to spare one", 3, "quiet/a"],
  ])("is not kept if %s", async ([, workers, first]) => {
    const t = start({ workers, takesMs });
    await t.waitOf(first, { withinMs: 3000 });
    t.fill(40, (at) => `slow/${at}`);
    await t.clock.advance(10);
    expect(t.busy()).toBe(workers);
  });

  test.for(priorities)("starves no priority on either side when it runs %s work", async (priority) => {
    const takesMs = (key) => (key.startsWith("slow") ? 300 : 70);
    const t = start({ workers: 4, takesMs });
    for (const each of priorities) t.fill(200, (at) => `slow/${each}-${at}`, each);
    for (const each of [priority, "retry"]) t.fill(200, (at) => `quick/${each}-${at}`, each);
    await t.clock.advance(2000);
    t.runs.length = 0;
    await t.clock.advance(6000);
    const served = new Set(t.keys().map((key) => key.split("-")[0]));
    expect(served).toEqual(
      new Set([...priorities.map((each) => `slow/${each}`), `quick/${priority}`, "quick/retry"]),
    );
  });
});

describe("whatever is added", () => {
  const key = fc.tuple(fc.constantFrom("a/", "b/", "slow/", ""), fc.nat(5)).map((parts) => parts.join(""));
  const priority = fc.constantFrom(...priorities);

  test("every add is run, a key runs once at a time, and at most one worker idles beside waiting keys", async () => {
    const step = fc.record({
      type: fc.constantFrom("add", "add", "add", "add", "retry", "forget"),
      key,
      priority,
      thenMs: fc.constantFrom(0, 0, 0, 1, 12, 1100),
    });
    const steps = fc.array(step, { size: "medium", maxLength: 60 });
    const property = fc.asyncProperty(fc.integer({ min: 1, max: 5 }), steps, async (workers, steps) => {
      const [owed, running] = [new Set(), new Set()];
      const takesMs = (key) => {
        expect([running.has(key), running.size < workers]).toEqual([false, true]);
        expect(owed.delete(key)).toBe(true);
        running.add(key);
        return key.startsWith("slow") ? 2500 : 10;
      };
      const t = start({ workers, takesMs, after: (key) => running.delete(key) });
      for (const { type, key, priority, thenMs } of steps) {
        if (type === "add") t.queue.add(key, { priority });
        else t.queue[type](key);
        owed[type === "forget" ? "delete" : "add"](key);
        if (thenMs === 0) continue;
        await t.clock.advance(thenMs);
        const { fresh, background } = t.queue.stats;
        if (fresh + background > 0)
          expect(t.busy()).toBeGreaterThanOrEqual(workers < 4 ? workers : workers - 1);
      }
      await t.clock.advance(2_000_000);
      expect([owed.size, t.clock.pendingTimers]).toEqual([0, 0]);
      expect(t.queue.stats).toEqual({ fresh: 0, background: 0, delayed: 0, running: new Map() });
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });

  test("a newcomer's wait depends on the number of busy namespaces, and not on their backlogs", async () => {
    const backlogs = fc.array(fc.tuple(fc.nat(4), priority), { minLength: 1, maxLength: 8 });
    const property = fc.asyncProperty(backlogs, priority, fc.nat(2000), async (backlogs, own, afterMs) => {
      const t = start({ takesMs: () => 100 });
      for (const [tenant, priority] of backlogs) t.fill(300, (at) => `${tenant}/${priority}-${at}`, priority);
      await t.clock.advance(afterMs);
      const busy = new Set(backlogs.map(([tenant]) => tenant)).size;
      const most = 2 ** Math.min(3, priorities.indexOf(own) + 1) * (busy + 1);
      const { runs } = await t.waitOf("quiet/a", { priority: own, withinMs: (most + 1) * 100 });
      expect(runs).toBeLessThanOrEqual(most);
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });

  test("floods share the turns evenly, and each is worked off in its order", async () => {
    const tenants = fc.array(fc.nat(3), { minLength: 1, maxLength: 60, size: "medium" });
    const property = fc.asyncProperty(tenants, priority, async (tenants, priority) => {
      const t = start();
      const keys = tenants.map((tenant, at) => `${tenant}/${at}`);
      t.fill(keys.length, (at) => keys[at], priority);
      await t.clock.advance(1000);
      const roundOf = (key) => keys.filter((each) => namespaceOf(each) === namespaceOf(key)).indexOf(key);
      expect(t.keys().map(roundOf)).toEqual(keys.map(roundOf).sort((a, b) => a - b));
    });
    await fc.assert(property, { seed: 1, numRuns: 50 });
  });
});
