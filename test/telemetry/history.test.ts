import fc from "fast-check";
import { expect, test } from "vitest";
import { History } from "../../src/telemetry/inspector/history.js";
import { storyOf } from "../../src/telemetry/inspector/story.js";

const run = (result, error?) => ({
  id: "id",
  endedAt: 0,
  durationMs: 1,
  reads: [],
  story: { result, error, causes: [], reads: [], writes: [] },
});

test("repeats fold into one, so retries do not push out what began them", () => {
  const history = new History();
  history.add("c", "a", run("success"));
  for (let n = 0; n < 100; n++) history.add("c", "a", run("error", "no"));
  expect(history.runs("c", "a", 0)).toMatchObject([{ times: 100, error: "no" }, { times: 1 }]);
});

test("a key keeps its last 20 runs", () => {
  const history = new History();
  for (let n = 1; n <= 50; n++) history.add("c", "a", run("error", String(n)));
  const errors = history.runs("c", "a", 0).map(({ error }) => error);
  expect([errors.length, errors[0], errors.at(-1)]).toEqual([20, "50", "31"]);
});

test("healthy runs do not push out a failure", () => {
  const history = new History(10_000);
  history.add("c", "broken", run("terminal", "no"));
  for (let n = 0; n < 1000; n++) history.add("c", `key-${n}`, run("success"));
  expect(["broken", "key-0", "key-999"].map((key) => history.lastResult("c", key))).toEqual([
    "terminal",
    undefined,
    "success",
  ]);
});

test("it stays within its budget, and is empty once its controllers stop", () => {
  const step = fc.tuple(
    fc.constantFrom("a", "ab"),
    fc.nat(30),
    fc.constantFrom("success", "error", "forget"),
    fc.nat(6000),
  );
  const property = fc.property(fc.array(step, { size: "large" }), (steps) => {
    const history = new History(5000);
    for (const [controller, key, what, length] of steps) {
      if (what === "forget") history.forget(controller, String(key));
      else history.add(controller, String(key), run(what, "x".repeat(length)));
      if (history.size > 5000) return false;
    }
    history.forgetAll("a");
    history.forgetAll("ab");
    return history.size === 0;
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});

test("one enormous run makes a short story", () => {
  const object = { apiVersion: "v1", kind: "Pod", namespace: "a", name: "b" };
  const reads = Array.from({ length: 5000 }, () => ({ ...object, verb: "get", found: 1 }));
  const story = storyOf({ object, causes: [] }, { result: "error", reads, writes: [] }, "x".repeat(1e6));
  expect(story.reads.at(-1).note).toBe("4,975 more");
  expect(JSON.stringify(story).length).toBeLessThan(5000);
});
