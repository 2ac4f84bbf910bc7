import { expect, test } from "vitest";
import { deferred } from "../../src/core/async.js";
import { SharedWorkers } from "../../src/queue/shared-workers.js";
import { WorkQueue } from "../../src/queue/work-queue.js";
import { ManualClock } from "../support/manual-clock.js";

/** Queues that share workers. A run lasts until `finish` is called for it. */
function rig(names, workers, perSecond) {
  const clock = new ManualClock();
  const shared = new SharedWorkers(workers, clock, perSecond);
  const [started, running, stalled] = [[], new Map(), new Set()];
  const queueOf = (name) => {
    const work = (key) => {
      started.push(name + key);
      running.set(name + key, deferred());
      return running.get(name + key).promise;
    };
    return [name, new WorkQueue({ workers, clock, shared, work, isStalled: () => stalled.has(name) })];
  };
  const pass = async (ms = 0) => {
    await clock.advance(ms);
    for (let turn = 0; turn < 3; turn++) await clock.advance(0);
  };
  const finish = (run) => (running.get(run).resolve(), pass());
  return { queues: Object.fromEntries(names.map(queueOf)), started, stalled, pass, finish };
}

test("queues take turns, and together use no more than the shared workers", async () => {
  const { queues, started, pass, finish } = rig(["a", "b", "c"], 2);
  for (const key of "123") queues.a.add(key);
  for (const key of "12") queues.b.add(key);
  queues.c.add("1");
  await pass();
  expect(started).toEqual(["a1", "b1"]);
  for (let at = 0; at < 4; at++) {
    await finish(started[at]);
    expect(started).toHaveLength(at + 3);
  }
  expect(started).toEqual(["a1", "b1", "c1", "a2", "b2", "a3"]);
});

test("the runs of a stalled queue keep no other waiting, and stay within its own limit", async () => {
  const { queues, started, stalled, pass } = rig(["a", "b"], 1);
  for (const key of "12") queues.a.add(key);
  queues.b.add("1");
  await pass();
  stalled.add("a");
  queues.a.dispatchSoon();
  await pass();
  expect(started).toEqual(["a1", "b1"]);
});

test("the pace is for all queues together", async () => {
  const { queues, started, pass } = rig(["a", "b"], 8, 10);
  for (const queue of Object.values(queues)) for (const key of "12") queue.add(key);
  const counts = [];
  for (const ms of [0, 99, 1, 100, 100]) counts.push(await pass(ms).then(() => started.length));
  expect(counts).toEqual([1, 1, 2, 3, 4]);
});

test("a parked run gives its worker back, and its key still runs only once at a time", async () => {
  const { queues, started, pass, finish } = rig(["a"], 1);
  for (const key of "12") queues.a.add(key);
  await pass();
  queues.a.park("1");
  queues.a.add("1");
  await pass();
  await finish("a2");
  expect(started).toEqual(["a1", "a2"]);
  await finish("a1");
  expect(started).toEqual(["a1", "a2", "a1"]);
});
