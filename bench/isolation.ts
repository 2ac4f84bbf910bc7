// What crowds cost: each measurement at a usual size and at ten times that. It uses the real loop, queue, store and
// masker with no server, so the figures are keelson's own. docs/performance.md has them.
import { AsyncLocalStorage } from "node:async_hooks";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setImmediate, setTimeout } from "node:timers/promises";
import { pino } from "pino";
import { Store } from "../src/cache/store/store.js";
import { Loop } from "../src/controller/loop/loop.js";
import { Dependents } from "../src/controller/wake/dependents.js";
import { triggerOf } from "../src/controller/wake/trigger.js";
import { shardOf } from "../src/coordination/shards/format.js";
import { systemClock } from "../src/core/clock.js";
import { instrumentList } from "../src/core/instrument-list.js";
import { matchesLabels, parseLabels } from "../src/core/labels.js";
import { silence } from "../src/core/logger.js";
import { maskError } from "../src/core/secrets.js";
import { Tenures } from "../src/core/tenure.js";

const kind = { apiVersion: "bench.test/v1", kind: "Thing" };
const thing = (namespace, name, more = {}) => ({
  ...kind,
  metadata: { namespace, name: String(name) },
  ...more,
});
const range = (count) => Array.from({ length: count }, (_, at) => at);
const heapMb = () => (globalThis.gc(), process.memoryUsage().heapUsed / 1e6);

function tookMs(work) {
  const began = performance.now();
  work();
  return performance.now() - began;
}

/** A loop of 8 workers over `count` objects in the namespace "a". */
function looping(count, work = () => undefined, logger = silence) {
  const [store, tenures, ending, ran] = [new Store(), new Tenures(), new AbortController(), []];
  for (const at of range(count)) store.set(thing("a", at));
  const member = { store, isSynced: true, isCurrent: () => true };
  const subject = {
    available: Promise.resolve(),
    isAvailable: true,
    members: [member],
    memberFor: () => member,
  };
  const wiring = {
    env: { clock: systemClock, logger, instruments: instrumentList() },
    cluster: { client: { derive: () => ({}) } },
    tenures,
    currentRun: new AsyncLocalStorage(),
    workers: 8,
  };
  const plan = async (run) => async () => (ran.push(run.key), work(run.key));
  const loop = new Loop(wiring, { name: "bench", kind, subject, informers: () => [subject], plan });
  loop.start();
  const until = async (isDone) => {
    while (!isDone()) await setTimeout(1);
  };
  return {
    loop,
    ran,
    until,
    gain(shard) {
      const own = new AbortController().signal;
      const covers = (key) => !shard || shard.of(key) === shard.number;
      void tenures.serve({ draining: own, lost: ending.signal, shard, covers, assertHeld() {} });
    },
    /** How many other runs start before that of a change. */
    async waitOf(namespace) {
      const [key, before] = [`${namespace}/new`, ran.length];
      loop.wake(key, triggerOf("for", { type: "add", object: thing(namespace, "new") }));
      await until(() => ran.includes(key, before));
      return ran.indexOf(key, before) - before;
    },
    async [Symbol.asyncDispose]() {
      await loop.drain();
      wiring.currentRun.disable();
    },
  };
}

async function besideFailures(count) {
  let bytes = 0;
  const logger = pino({}, { write: (line) => (bytes += line.length) });
  const fail = (key) => setTimeout(1).then(() => key === "a/new" || Promise.reject(new Error("Down")));
  await using t = looping(count, fail, logger);
  t.gain();
  await setTimeout(30_000);
  t.loop.queue.fastForward(1e7);
  const runs = await t.waitOf("a");
  await t.loop.drain();
  return { "runs before a change": runs, "MB logged in 30 s": bytes / 1e6 };
}

async function besideFlood(count) {
  await using t = looping(0, () => setTimeout(1));
  t.gain();
  await t.until(() => t.loop.isWorking);
  for (const at of range(count)) t.loop.wake(`a/${at}`, { type: "source" });
  return { "runs before another namespace's change": await t.waitOf("b") };
}

async function whileKeysWait(count) {
  await using t = looping(0);
  t.gain();
  await t.until(() => t.loop.isWorking);
  const large = (at, version) => thing("a", at, JSON.parse(`{"spec":"${String(version).padEnd(900_000)}"}`));
  const cached = range(count).map((at) => large(at, 0));
  const idle = heapMb();
  for (const version of range(17)) {
    for (const [at, previous] of cached.entries()) {
      const object = (cached[at] = large(at, version + 1));
      t.loop.wake(`a/${at}`, triggerOf("for", { type: "update", object, previous }), 600_000);
    }
  }
  await setImmediate();
  return { "MB idle": idle, "MB after 17 changes each": heapMb(), "still cached": cached.length };
}

function withSelectors(count) {
  const [store, dependents] = [new Store(), new Dependents({})];
  const labelled = (name, app) => ({ metadata: { namespace: "a", name, labels: { app } } });
  for (const at of range(count)) store.set(labelled(`o${at}`, `k${at}`));
  const startMs = tookMs(() => {
    for (const at of range(count)) {
      const labels = parseLabels(`app in (k${at},k${at}-canary)`);
      dependents.add(`a/${at}`, { namespace: "a", labels });
      store.list("a", labels).filter(({ metadata }) => matchesLabels(labels, metadata.labels));
    }
  });
  const unrelated = labelled("other", "other");
  const eventMs = tookMs(() => range(200_000).forEach(() => dependents.of(unrelated))) / 200_000;
  return { "ms for all to list": startMs, "µs for an unrelated event": eventMs * 1000 };
}

async function gainingShards(shards) {
  await using t = looping(20_000);
  const stalls = monitorEventLoopDelay({ resolution: 1 });
  stalls.enable();
  await setTimeout(10);
  const of = (key) => shardOf({ shards, by: "object" }, key);
  for (const number of range(shards)) t.gain({ number, of });
  await t.until(() => t.ran.length === 20_000);
  stalls.disable();
  return { "ms of the longest stall": stalls.max / 1e6 };
}

function masking(kilobytes) {
  const secret = { apiVersion: "v1", kind: "Secret", data: { key: btoa("hunter2") } };
  const error = new Error(`${'{"a":"b"},'.repeat(kilobytes * 100)}hunter2`);
  return { "ms to mask it": tookMs(() => maskError([secret], error)) };
}

const measurements = [
  ["objects that always fail", besideFailures, 2000, 20_000],
  ["changes in one namespace", besideFlood, 2000, 20_000],
  ["waiting objects of 0.9 MB", whileKeysWait, 30, 300],
  ["keys with a selector each", withSelectors, 5000, 50_000],
  ["shards gained with 20,000 objects", gainingShards, 32, 1024],
  ["KB of JSON in an error", masking, 200, 2000],
];
for (const [what, measure, ...sizes] of measurements) {
  for (const size of sizes) {
    const figures = Object.entries(await measure(size)).map(
      ([name, value]) => `${Number(value.toPrecision(3))} ${name}`,
    );
    console.log(`${size.toLocaleString("en")} ${what}: ${figures.join(", ")}`);
  }
}
