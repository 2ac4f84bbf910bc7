import { setImmediate as nextTurn } from "node:timers/promises";
import { RetryError, TerminalError } from "keelson";
import { expect, test } from "vitest";
import { deferred, whenAborted } from "../../src/core/async.js";
import { conflict } from "../../src/core/errors.js";
import { scriptedController, thing } from "./scripted.js";

const [ours, children, theirs] = ["a.test/b", "keelson.dev/children-test", "other.test/c"];
const deletionTimestamp = "2030-01-01T00:00:00Z";
const deleted = (...finalizers) => ({ deletionTimestamp, finalizers });
const annotations = { "keelson.dev/paused": "true" };
const finalizer = {};
const throws = (make) => () => {
  throw make();
};

test.for([
  ["a live object", {}, {}, ["reconcile", "status"]],
  ["a new one", {}, { finalizer }, [`add ${ours}`, "reconcile", "status"]],
  ["one that is not chosen", {}, { finalizer: { when: () => false } }, ["reconcile", "status"]],
  [
    "one that is no longer chosen",
    { finalizers: [ours] },
    { finalizer: { when: () => false } },
    ["cleanup", `remove ${ours}`, "reconcile", "status"],
  ],
  ["a deleted one", deleted(ours, theirs), { finalizer }, ["cleanup", `remove ${ours}`]],
  [
    "one with remote children",
    deleted(children, ours),
    { finalizer },
    ["cleanup", `remove ${ours}`, `remove ${children}`],
  ],
  [
    "one whose cleanup waits",
    deleted(children, ours),
    { finalizer: { cleanup: (_, ctx) => ctx.requeueAfter(1) } },
    ["cleanup"],
  ],
  [
    "one whose cleanup stalls",
    deleted(ours),
    { finalizer: { cleanup: throws(() => new TerminalError("No")) } },
    ["cleanup", "status"],
  ],
  ["one that only others hold", deleted(theirs), { finalizer }, []],
  [
    "that one, with reconcileTerminating",
    deleted(theirs),
    { reconcileTerminating: true },
    ["reconcile", "status"],
  ],
  ["a paused one", { annotations }, { finalizer, pausable: true }, ["status"]],
  [
    "a paused, deleted one",
    { annotations, ...deleted(ours, children) },
    { finalizer, pausable: true },
    ["status"],
  ],
  ["a paused one that only others hold", { annotations, ...deleted(theirs) }, { pausable: true }, []],
])("one run takes %s through its stages", async ([, metadata, options, steps]) => {
  expect((await scriptedController(thing("a", metadata), options)).steps).toEqual(steps);
});

test("memory lasts between runs, and a namesake inherits none", async () => {
  const [counter, counts] = [() => ({ runs: 0 }), []];
  const t = await scriptedController(thing("a"), {
    reconcile: (_, ctx) => counts.push(++ctx.remember(counter).runs),
  });
  await t.edit({});
  await t.edit({ uid: "another" });
  await t.edit(deleted(theirs));
  expect([counts, t.reconciler.size, t.logger.text("warn")]).toEqual([[1, 2, 1], 0, ""]);
});

test("remembered values are disposed of with their object, and at the stop", async () => {
  const disposed = [];
  let made = 0;
  const makers = [
    (id = ++made) => ({ [Symbol.dispose]: () => disposed.push(id) }),
    async (id = ++made) => ({ [Symbol.asyncDispose]: () => nextTurn().then(() => disposed.push(id)) }),
    () => ({ [Symbol.dispose]: throws(() => new Error("the password is hunter2")) }),
  ];
  const t = await scriptedController(thing("a"), { reconcile: (_, ctx) => makers.map(ctx.remember) });
  await t.edit({});
  expect(disposed).toEqual([]);
  await t.edit({ uid: "another" });
  await expect.poll(() => disposed).toEqual([1, 2]);
  await t.reconciler.close();
  expect(disposed).toEqual([1, 2, 3, 4]);
  expect(t.log.text("warn").match(/ctx.remember failed/g)).toHaveLength(2);
  expect(t.log.text("warn")).not.toContain("hunter2");
});

test("a remembered promise that is pending holds up no stop, and its value is disposed of when it comes", async () => {
  const { promise, resolve } = deferred();
  const connect = () => promise;
  const t = await scriptedController(thing("a"), { reconcile: (_, ctx) => void ctx.remember(connect) });
  await t.reconciler.close();
  let isDisposed = false;
  resolve({ [Symbol.dispose]: () => (isDisposed = true) });
  await expect.poll(() => isDisposed).toBe(true);
});

test("remembered values are disposed of with the Lease", async () => {
  let disposed = 0;
  const connect = () => ({ [Symbol.dispose]: () => disposed++ });
  const t = await scriptedController(thing("a"), { reconcile: (_, ctx) => ctx.remember(connect) });
  t.tenure.handOver();
  await t.pass();
  expect(disposed).toBe(1);
});

test("a remembered promise that rejects is made again", async () => {
  let tries = 0;
  const connect = async () => (++tries < 3 ? Promise.reject(new Error("refused")) : "open");
  const t = await scriptedController(thing("a"), { reconcile: (_, ctx) => ctx.remember(connect) });
  await t.pass(1000);
  await t.edit({});
  expect([tries, t.loop.queue.failures.size, t.logger.text("warn")]).toEqual([3, 0, ""]);
});

test("a value whose function is made anew in each run is not kept until the object goes", async () => {
  let open = 0;
  const t = await scriptedController(thing("a"), {
    reconcile: (_, ctx) => ctx.remember(() => (open++, { [Symbol.dispose]: () => open-- })),
  });
  for (let run = 0; run < 5; run++) await t.edit({});
  globalThis.gc();
  await t.edit({});
  expect(open).toBe(1);
});

test("ctx.now follows the manager's clock", async () => {
  const dates = [];
  const t = await scriptedController(thing("a"), { reconcile: (_, ctx) => dates.push(ctx.now()) });
  await t.pass(5000);
  await t.edit({});
  expect(dates[1] - dates[0]).toBe(5000);
});

test("remember with a new function in each run warns once", async () => {
  const t = await scriptedController(thing("a"), { reconcile: (_, ctx) => ctx.remember(() => ({})) });
  for (let run = 0; run < 3; run++) await t.edit({});
  expect(t.logger.text("warn").split("\n")).toEqual([expect.stringContaining("remembers nothing")]);
});

/** A settled object whose next runs throw what `errorFor` gives for their number, counted from 1. */
async function failingWith(errorFor, options = {}) {
  let runs = -1;
  const t = await scriptedController(thing("a"), {
    ...options,
    async reconcile(_object, ctx) {
      const error = ++runs > 0 && (await errorFor(runs, ctx));
      if (error) throw error;
    },
  });
  t.steps.length = 0;
  await t.edit({});
  return t;
}
const hourMs = 3_600_000;

test("a failure that passes within a few retries writes nothing", async () => {
  const t = await failingWith((run) => run <= 7 && new Error("Down"));
  await t.pass(hourMs);
  expect([t.steps, t.events]).toEqual([Array(8).fill("reconcile"), []]);
});

test.for([
  ["the same message", () => "Down", 1],
  ["a request id in its message", (run) => `Request 4f${run}a-77 failed after ${run * 13} ms`, 1],
  ["two messages in turn", (run) => (run % 2 ? "Down" : "Out"), 4],
  ["other words each time", (run) => "x".repeat(run), 4],
])(
  "a day of failures with %s costs a bounded number of writes, and one Event",
  async ([, messageFor, writes]) => {
    const t = await failingWith((run) => new Error(messageFor(run)));
    await t.pass(24 * hourMs);
    expect([t.writes(), t.events.length, t.steps.length > 90]).toEqual([writes, 1, true]);
  },
);

test.for([
  ["in other words", "Not allowed"],
  ["in its digits alone", "HTTP 401"],
])("a failure that changes %s is shown as it is now", async ([, message]) => {
  const t = await failingWith((run) => new Error(run <= 10 ? "HTTP 503" : message));
  await t.pass(hourMs);
  expect([t.conditions(), t.writes()]).toEqual([[`Reconciling: ${message} [keelson/test]`], 2]);
});

test("a failure whose retry is far off is shown at once", async () => {
  const t = await failingWith(() => new RetryError("Over quota", { afterMs: hourMs }));
  expect(t.conditions()).toEqual(["Reconciling: Over quota [keelson/test]"]);
});

test("a long message is cut", async () => {
  const t = await failingWith(() => new TerminalError("x".repeat(200_000)));
  expect(t.conditions()).toEqual([`Stalled: ${"x".repeat(1023)}… [keelson/test]`]);
});

test("a stalled object never looks healthy on its way to another failure, nor for a conflict", async () => {
  const errors = [new TerminalError("No"), conflict("Changed"), new Error("Down")];
  const t = await failingWith((run) => errors[run - 1], { retry: { minMs: 100, maxMs: 100 } });
  await t.edit({});
  expect(t.conditions()).toEqual(["Stalled: No [keelson/test]"]);
  await t.pass(50);
  expect(t.conditions()).toEqual(["Reconciling: Down [keelson/test]"]);
  await t.pass(100);
  expect(t.object().status).toEqual({ observedGeneration: 1 });
});

test("a terminal message follows changes, a few times and then once a minute, but not an idle run", async () => {
  const t = await failingWith((run) => new TerminalError(`Port ${run} is taken`));
  t.loop.wake("a", { type: "resync" });
  await t.pass();
  expect(t.conditions()).toEqual(["Stalled: Port 1 is taken [keelson/test]"]);
  for (let change = 0; change < 5; change++) await t.edit({}, "reads");
  expect(t.conditions()).toEqual(["Stalled: Port 5 is taken [keelson/test]"]);
  await t.pass(60_000);
  await t.edit({});
  expect(t.conditions()).toEqual(["Stalled: Port 8 is taken [keelson/test]"]);
});

test("runs that keep timing out are shown by the run that follows", async () => {
  const t = await failingWith((_run, ctx) => whenAborted(ctx.signal), { timeoutMs: 60_000 });
  await t.pass(hourMs);
  expect([t.conditions(), t.writes()]).toEqual([
    [expect.stringContaining("Reconciling: The run took longer")],
    1,
  ]);
});

test("a pause ends the retries, and Reconciling with them", async () => {
  const t = await failingWith(() => new Error("Down"), { pausable: true });
  await t.pass(60_000);
  await t.edit({ annotations });
  t.steps.length = 0;
  await t.pass(hourMs);
  expect([t.steps, t.conditions()]).toEqual([[], [expect.stringMatching(/^Paused: Remove the annotation/)]]);
});

test("a failing run that replaces the whole list of conditions does not rewrite ours", async () => {
  const t = await failingWith((_run, ctx) => (ctx.setStatus({ conditions: [] }), new Error("Down")));
  await t.pass(hourMs);
  expect([t.conditions(), t.writes()]).toEqual([["Reconciling: Down [keelson/test]"], 2]);
});
