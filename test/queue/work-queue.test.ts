import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { WorkQueue } from "../../src/queue/work-queue.js";
import { Line } from "../../src/queue/line.js";
import { ManualClock } from "../support/manual-clock.js";

/** A queue whose runs take `takesMs(key)` on a manual clock. */
function start({ workers = 1, takesMs = () => 10, random = () => 0, after = () => undefined } = {}) {
  const clock = new ManualClock(random);
  const runs = [];
  const work = async (key) => {
    const run = { key, start: clock.now(), isOver: false, alongside: runs.filter(({ isOver }) => !isOver) };
    runs.push(run);
    await new Promise((resolve) => clock.after(takesMs(key), resolve));
    run.isOver = true;
    after(key);
  };
  const queue = new WorkQueue({ workers, clock, work });
  // The queue starts runs a turn after it is woken, so time moves on only once it has had that turn.
  const tick = clock.after.bind(clock);
  clock.after = (ms, callback) =>
    tick(ms, () => {
      tick(0, () => undefined);
      callback();
    });
  const starts = () => runs.map(({ key, start }) => `${key}@${start}`);
  return { clock, queue, runs, starts };
}

const background = { priority: "background" };

test("one slow key holds up no other, and what arrives during its run merges into one more", async () => {
  const { clock, queue, starts } = start({ workers: 2, takesMs: (key) => (key === "a" ? 60_000 : 10) });
  for (const key of ["a", "a", "b", "c", "b"]) queue.add(key);
  await clock.advance(100);
  for (let burst = 0; burst < 50; burst++) queue.add("a");
  await clock.advance(200_000);
  expect(starts()).toEqual(["a@0", "b@0", "c@10", "a@60000"]);
});

describe("priorities", () => {
  test("fresh keys go first, and a promoted one joins their tail", async () => {
    const { clock, queue, runs } = start();
    for (const key of ["old-1", "old-2", "promoted"]) queue.add(key, background);
    for (const key of ["new-1", "promoted", "new-2"]) queue.add(key);
    queue.add("new-1", background);
    await clock.advance(100);
    expect(runs.map(({ key }) => key)).toEqual(["new-1", "promoted", "new-2", "old-1", "old-2"]);
  });

  test("a resync that takes the place of a delayed change keeps its priority", async () => {
    const { clock, queue, starts } = start();
    queue.add("old", background);
    queue.add("changed", { delayMs: 500 });
    queue.add("changed", background);
    await clock.advance(1000);
    expect(starts()).toEqual(["changed@0", "old@10"]);
  });

  test("1,000 start-up keys finish on one worker under changes that never let up", async () => {
    const { clock, queue, runs } = start();
    for (let at = 0; at < 1000; at++) queue.add(`old-${at}`, background);
    for (let at = 0; at < 4300; at++) {
      queue.add(`new-${at}`);
      await clock.advance(5);
    }
    const old = runs.filter(({ key }) => key.startsWith("old"));
    expect(old).toHaveLength(1000);
    expect(old[0].start).toBe(1000);
    expect(runs.length - old.length).toBeGreaterThan(1000);
    expect(queue.stats.fresh).toBeGreaterThan(1000);
  });
});

describe("delays", () => {
  test("the earliest wins, and an immediate add consumes one", async () => {
    const { clock, queue, starts } = start();
    for (const delayMs of [300, 100, 200]) queue.add("a", { delayMs });
    queue.add("b", { delayMs: 500 });
    queue.add("b");
    expect(queue.dueAt("a")).toBe(100);
    await clock.advance(1000);
    expect(starts()).toEqual(["b@0", "a@100"]);
  });

  test("backoff doubles per key from 5 ms to 1,000 s, with up to 10% jitter, until it is reset", () => {
    const { queue } = start({ random: () => 0.5 });
    const delays = Array.from({ length: 2000 }, () => queue.retry("a") / 1.05).map(Math.round);
    expect(delays.slice(0, 4)).toEqual([5, 10, 20, 40]);
    expect(delays.at(-1)).toBe(1_000_000);
    expect(queue.retry("b")).toBe(5.25);
    queue.resetBackoff("a");
    expect(queue.retry("a")).toBe(5.25);
  });

  test("a hold puts off adds from before and after it, and drops none", async () => {
    const { clock, queue, starts } = start({ workers: 2 });
    for (const key of ["a", "b"]) queue.add(key);
    await clock.advance(5);
    queue.add("a");
    queue.add("b", { delayMs: 20 });
    for (const key of ["a", "b"]) queue.hold(key, 100);
    await clock.advance(50);
    queue.add("b");
    await clock.advance(1000);
    expect(starts().sort()).toEqual(["a@0", "a@105", "b@0", "b@105"]);
  });

  test("can be brought forward", async () => {
    const { clock, queue, starts } = start();
    queue.add("a", { delayMs: 1000 });
    queue.add("b", { delayMs: 5000 });
    queue.fastForward(2000);
    await clock.advance(5000);
    expect(starts()).toEqual(["a@0", "b@3000"]);
  });
});

test.each([
  ["forgetting", (queue) => ["running", "waiting", "failed"].forEach((key) => queue.forget(key))],
  ["closing", (queue) => (queue.close(), queue.add("later"), queue.retry("later"))],
])("%s leaves no run, timer or count behind", async (_, end) => {
  const { clock, queue, starts } = start();
  queue.add("running");
  await clock.advance(1);
  for (const key of ["running", "waiting"]) queue.add(key);
  queue.retry("failed");
  end(queue);
  expect([clock.pendingTimers, queue.failures.size]).toEqual([1, 0]);
  await clock.advance(1000);
  expect(starts()).toEqual(["running@0"]);
});

const key = fc.constantFrom("a", "b", "c", "d");
const priority = fc.constantFrom("fresh", "background");

test("no key runs twice at once, no add is lost, and no run is for nothing", async () => {
  const step = fc.record({
    type: fc.constantFrom("add", "add", "add", "retry", "hold"),
    key,
    priority,
    delayMs: fc.constantFrom(0, 0, 7, 1500),
    thenMs: fc.constantFrom(0, 1, 12, 1100),
  });
  const property = fc.asyncProperty(
    fc.integer({ min: 1, max: 3 }),
    fc.array(step, { size: "medium", maxLength: 40 }),
    async (workers, steps) => {
      const { clock, queue, runs } = start({ workers, takesMs: (key) => ({ a: 0, b: 900 })[key] ?? 10 });
      const adds = [];
      for (const { type, key, priority, delayMs, thenMs } of steps) {
        if (type === "add") queue.add(key, { priority, delayMs });
        if (type === "retry") queue.retry(key, priority);
        if (type !== "hold") adds.push({ key, runsBefore: runs.length });
        else if (queue.stats.running.has(key)) queue.hold(key, delayMs);
        if (thenMs > 0) await clock.advance(thenMs);
      }
      await clock.advance(2_000_000);

      for (const { key, runsBefore } of adds)
        expect(runs.slice(runsBefore).map((run) => run.key)).toContain(key);
      for (const [at, { key, alongside }] of runs.entries()) {
        expect(alongside.length).toBeLessThan(workers);
        expect(alongside.map((run) => run.key)).not.toContain(key);
        const last = runs.slice(0, at).findLastIndex((run) => run.key === key);
        expect(adds.some((add) => add.key === key && add.runsBefore > last && add.runsBefore <= at)).toBe(
          true,
        );
      }
      expect(queue.stats).toEqual({ fresh: 0, background: 0, delayed: 0, running: new Map() });
      expect(clock.pendingTimers).toBe(0);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test("aged work gets every second turn, however many keys keep coming back", async () => {
  const count = (max) => fc.integer({ min: 1, max });
  const property = fc.asyncProperty(count(3), count(8), count(30), async (workers, hot, old) => {
    const after = (key) => key.startsWith("hot") && queue.add(key);
    const { clock, queue, runs } = start({ workers, takesMs: () => 100, after });
    for (let at = 0; at < old; at++) queue.add(`old-${at}`, background);
    for (let at = 0; at < hot; at++) queue.add(`hot-${at}`);
    await clock.advance(1100 + Math.ceil((2 * old) / workers) * 100);
    expect(runs.filter(({ key }) => key.startsWith("old"))).toHaveLength(old);
    queue.close();
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test("a line that nobody peeks at keeps nothing of the keys that have passed through it", () => {
  const heapMb = () => (globalThis.gc(), process.memoryUsage().heapUsed / 1e6);
  const lines = [new Line(), new Line()];
  lines[1].push("stays", 0);
  lines[1].peek();
  const before = heapMb();
  for (let at = 0; at < 300_000; at++) {
    for (const line of lines) {
      line.push("key", at);
      line.remove("key");
    }
  }
  expect(heapMb() - before).toBeLessThan(5);
  expect(lines.map((line) => line.peek()?.key)).toEqual([undefined, "stays"]);
});
