import { RetryError, TerminalError, UsageError } from "keelson";
import { expect, test } from "vitest";
import { deferred, whenAborted } from "../../src/core/async.js";
import { conflict } from "../../src/core/errors.js";
import { scriptedLoop, thing } from "./scripted.js";

/** `work` is each run, unless `plan` gives a reason for none. The clock's random number is always 0.5. */
function looping(names, work = () => undefined, { plan, ...options } = {}) {
  const [runs, forgotten] = [[], []];
  const rig = scriptedLoop(new Map(names.map((name) => [name, thing(name)])), {
    ...options,
    forget: (key) => forgotten.push(key),
    plan: async (run) =>
      plan?.(run) ??
      (async () => {
        run.subject = thing(run.key);
        runs.push({ key: run.key, at: rig.clock.now(), causes: run.causes.map(({ type }) => type) });
        await work(run, runs.length);
      }),
  });
  const gaps = () => runs.slice(1).map(({ at }, index) => Math.round(at - runs[index].at));
  return { ...rig, runs, forgotten, gaps, keys: () => runs.map(({ key }) => key) };
}
const failing =
  (make = () => new Error("Down")) =>
  (_run, count) =>
    Promise.reject(make(count));

test("only the keys of a tenure run, once the caches have caught up with its start", async () => {
  const t = looping(["a", "b"]);
  t.loop.wake("a", { type: "source" });
  await t.pass(100);
  expect(t.runs).toEqual([]);
  await t.gain((key) => key === "a");
  t.loop.wake("b", { type: "source" });
  await t.pass();
  expect([t.caughtUp, t.runs]).toEqual([[100], [{ key: "a", at: 100, causes: ["start"] }]]);
});

test("wakes during a run make one more run, which is told all their causes", async () => {
  const held = deferred();
  const t = looping(["a"], () => held.promise);
  await t.gain();
  for (const type of ["source", "resync", "source"]) t.loop.wake("a", { type });
  await t.pass();
  expect(t.runs).toHaveLength(1);
  held.resolve();
  await t.pass();
  expect(t.runs.map(({ causes }) => causes)).toEqual([["start"], ["source", "resync"]]);
});

test("a handover waits for the run, and then drops the key's timer and memory", async () => {
  const held = deferred();
  const t = looping(["a"], (run) => (run.requeueAfter(1000), held.promise));
  const tenure = await t.gain();
  let isOver = false;
  void tenure.served.then(() => (isOver = true));
  tenure.handOver();
  await t.pass();
  expect([isOver, t.forgotten]).toEqual([false, []]);
  held.resolve();
  await t.pass(2000);
  expect([isOver, t.forgotten, t.keys(), t.clock.pendingTimers]).toEqual([true, ["a"], ["a"], 0]);
});

test("a lost Lease aborts the run, and that is no error", async () => {
  const t = looping(["a"], (run) => whenAborted(run.signal));
  const tenure = await t.gain();
  tenure.lose();
  await tenure.served;
  expect(t.logger.text()).toMatch(/^debug Aborted/);
});

test("a timeout aborts the run, and counts as a failure", async () => {
  const t = looping(["a"], (run, count) => count === 1 && whenAborted(run.signal), { timeoutMs: 1000 });
  await t.gain();
  await t.pass(1010);
  expect([t.gaps(), t.runs[1].causes]).toEqual([[1005], ["retry"]]);
  expect(t.logger.text("error")).toContain("longer than timeoutMs");
});

test("a key with nothing to do is forgotten", async () => {
  const t = looping(["a", "gone"], undefined, {
    plan: ({ key }) => (key === "gone" ? "nothing to do" : undefined),
  });
  await t.gain();
  await t.pass(1000);
  expect([t.runs, t.forgotten]).toEqual([[{ key: "a", at: 0, causes: ["start"] }], ["gone"]]);
});

test.for([
  ["by default", undefined, [5, 11, 21, 42, 84]],
  ["within its bounds", { minMs: 1000, maxMs: 5500 }, [1050, 2100, 4200, 5250, 5250]],
  ["at a fixed delay", { minMs: 1000, maxMs: 1000 }, [1000, 1000, 1000, 1000, 1000]],
  ["from a minimum past the default maximum", { minMs: 2_000_000 }, Array(5).fill(2_100_000)],
])("a failing key backs off %s", async ([, retry, gaps]) => {
  const t = looping(["a"], failing(), { retry });
  await t.gain();
  await t.pass(gaps.reduce((sum, gap) => sum + gap, 3));
  expect(t.gaps()).toEqual(gaps);
});

test("a success ends the backoff, a first conflict does not wait it out, and a terminal error gets no retry", async () => {
  const errors = [new Error("Down"), undefined, conflict("Changed"), new TerminalError("No")];
  const t = looping(
    ["a"],
    (run, count) => (errors[count - 1] ? Promise.reject(errors[count - 1]) : run.requeueAfter(7)),
    {
      retry: { minMs: 1000, maxMs: 1000 },
    },
  );
  await t.gain();
  await t.pass(100_000);
  expect([t.gaps(), t.events.map(({ reason }) => reason)]).toEqual([[1000, 7, 5], ["TerminalError"]]);
});

test("a RetryError names its own delay, past the bounds too, and 0 leaves it to the backoff", async () => {
  const delays = [60_000, 20, 0, 1e9];
  const t = looping(
    ["a"],
    failing((count) => new RetryError("Busy", { afterMs: delays[count - 1] })),
    {
      retry: { minMs: 1000, maxMs: 1000 },
    },
  );
  await t.gain();
  await t.pass(100_000);
  expect(t.gaps()).toEqual([60_000, 20, 1000]);
  t.loop.wake("a", { type: "source" });
  await t.pass();
  expect(t.runs).toHaveLength(5);
  for (const options of [undefined, {}, { afterMs: NaN }, { afterMs: "30" }])
    expect(() => new RetryError("Busy", options)).toThrow(UsageError);
});

test("a wait is retried with backoff and never logged as an error, but endless conflicts are", async () => {
  const t = looping(["wait", "conflict"], (run) => {
    const error = new Error(run.key);
    run.excuse(error, { isWait: run.key === "wait" });
    throw error;
  });
  await t.gain();
  await t.pass(11_000);
  const logged = t.logger.lines.filter(({ level }) => level === "error");
  expect(logged.map(({ object, failures }) => [object, failures])).toEqual([
    ["conflict", 11],
    ["conflict", 12],
  ]);
});

test("jitter adds a fraction of the delay, and anything but a fraction is refused", async () => {
  let refusal;
  const t = looping(["a"], (run) => {
    run.requeueAfter(1000, { jitter: 0.2 });
    refusal = Promise.resolve()
      .then(() => run.requeueAfter(1000, { jitter: 200 }))
      .catch(String);
  });
  await t.gain();
  await t.pass(2300);
  expect([t.gaps(), await refusal]).toEqual([[1100, 1100], expect.stringContaining("from 0 to 1")]);
});

test("requeueAfter can be a Map's forEach callback, which is also given each key", async () => {
  const delays = new Map([
    ["backup", 5000],
    [{ name: "renewal" }, 700],
  ]);
  const t = looping(["a"], (run) => delays.forEach(run.requeueAfter));
  await t.gain();
  await t.pass(1500);
  expect(t.gaps()).toEqual([700, 700]);
});

test("runsPerSecond spaces all runs evenly, and keys that need none cost nothing", async () => {
  const t = looping(
    ["a", "skipped-1", "skipped-2", "b", "c"],
    (run, count) => count === 1 && Promise.reject(new Error("Down")),
    {
      runsPerSecond: 0.5,
      timeoutMs: 100,
      plan: ({ key }) => (key.startsWith("skipped") ? "nothing to do" : undefined),
    },
  );
  await t.gain();
  await t.pass(60_000);
  expect([t.keys().sort(), t.gaps()]).toEqual([
    ["a", "a", "b", "c"],
    [2000, 2000, 2000],
  ]);
  expect(t.logger.text("warn")).toBe("");

  // A quiet spell earns no burst, and a drain does not wait for the keys in line.
  for (const key of ["a", "b"]) t.loop.wake(key, { type: "source" });
  await t.pass(1000);
  await t.loop.drain();
  expect([t.runs.length, t.clock.pendingTimers]).toEqual([5, 0]);
});
