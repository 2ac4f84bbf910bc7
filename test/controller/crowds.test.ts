// What a loop does when there is very much of something: failures, changes or shards.
import { expect, test } from "vitest";
import { triggerOf } from "../../src/controller/wake/trigger.js";
import { scriptedLoop, thing } from "./scripted.js";

const things = (count, namespace) =>
  new Map(Array.from({ length: count }, (_, at) => [`${namespace}/${at}`, thing(String(at), { namespace })]));

function looping(objects, work = () => undefined, options = {}) {
  const ran = [];
  const plan = async (run) => async () => {
    run.subject = thing(run.key);
    ran.push(run.key);
    await work(run);
  };
  const rig = scriptedLoop(objects, { plan, ...options });
  const untilRan = async (count) => {
    while (ran.length < count) await rig.pass();
  };
  return { ...rig, ran, untilRan };
}

test("a change goes before 2,000 retries that are due, and their failures are summed up", async () => {
  const retry = { minMs: 1000, maxMs: 1000 };
  const t = looping(things(2000, "a"), ({ key }) => key !== "a/new" && Promise.reject(new Error("Down")), {
    retry,
  });
  await t.gain();
  await t.untilRan(2000);
  await t.pass();
  t.loop.queue.fastForward(1000);
  t.loop.wake("a/new", triggerOf("for", { type: "add", object: thing("new") }));
  await t.untilRan(4001);
  expect(t.ran.indexOf("a/new")).toBe(2000);

  t.loop.wake("b/first", { type: "source" });
  await t.untilRan(4002);
  await t.loop.drain();
  const errors = t.logger.lines.filter(({ level }) => level === "error");
  expect(errors).toHaveLength(100 + 100 + 1 + 1);
  expect(errors.at(-2).object).toBe("b/first");
  expect(errors.at(-1)).toMatchObject({ runs: 3800, objects: 1900, examples: ["a/1999: Down"] });
});

test("the summary comes when its window ends, and the next window has a new allowance", async () => {
  const t = looping(things(150, "a"), () => Promise.reject(new Error("Down")), { retry: { minMs: 40_000 } });
  await t.gain();
  await t.untilRan(150);
  await t.pass(30_000);
  expect(t.logger.text("error")).toContain("50 more runs of 50 objects failed in the last 30 s");
  await t.pass(15_000);
  await t.untilRan(300);
  expect(t.logger.lines.filter(({ level }) => level === "error")).toHaveLength(201);
});

test("a key that waits keeps no state of the objects that changed", async () => {
  const t = looping(new Map());
  await t.gain();
  const states = Array.from({ length: 17 }, (_, at) => {
    const [previous, object] = [at, at + 1].map((value) => ({ ...thing("a"), spec: { value } }));
    t.loop.wake("a", triggerOf("for", { type: "update", object, previous }), 60_000);
    return [new WeakRef(previous.spec), new WeakRef(object.spec)];
  });
  await t.pass();
  globalThis.gc();
  expect(states.flat().filter((state) => state.deref())).toEqual([]);
});

test("gaining and losing 256 shards hashes each key a few times, and the sweep lets other work through", async () => {
  const [count, forgotten] = [5000, new Set()];
  const t = looping(things(count, "a"), undefined, { workers: 500, forget: (key) => forgotten.add(key) });
  let [hashes, mostInOneTurn, isOver] = [0, 0, false];
  const of = (key) => (hashes++, Number(key.slice(2)) % 256);
  const tenures = Array.from({ length: 256 }, (_, number) =>
    t.gain((key) => of(key) === number, { number, of }),
  );
  for (let before = 0; !isOver; before = hashes) {
    await new Promise(setImmediate);
    mostInOneTurn = Math.max(mostInOneTurn, hashes - before);
    isOver = t.ran.length >= count;
  }
  for (const tenure of await Promise.all(tenures)) tenure.handOver();
  await t.pass();
  expect([t.ran.length, new Set(t.ran).size, forgotten.size]).toEqual([count, count, count]);
  expect(hashes).toBeLessThan(10 * count);
  expect(mostInOneTurn).toBeLessThan(count);
});

test("a fault around one key's run is logged and retried, and ends nothing else", async () => {
  let faults = 1;
  const plan = (run) => {
    if (run.key === "a/0" && faults-- > 0) throw new RangeError("Maximum call stack size exceeded");
    return Promise.resolve(async () => void t.ran.push(run.key));
  };
  const t = looping(things(2, "a"), undefined, { plan });
  await t.gain();
  await t.pass(100);
  expect([t.ran, t.logger.text("error")]).toEqual([["a/1", "a/0"], expect.stringContaining("will retry")]);
});
