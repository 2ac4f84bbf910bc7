import { expect, test } from "vitest";
import { onAbort } from "../../src/core/async.js";
import { apiError } from "../../src/core/errors.js";
import { EventRecorder } from "../../src/telemetry/events/recorder.js";
import { ManualClock } from "../support/manual-clock.js";
import { recordingLogger } from "../support/recording-logger.js";

const minutes = 60_000;
const hang = (signal) => new Promise((_, reject) => onAbort(signal, () => reject(signal.reason)));

/** For timing only. What the server accepts is tested against a real one. */
function setUp(answer = () => undefined) {
  const [clock, logger, sent] = [new ManualClock(), recordingLogger(), []];
  const derive = ({ signal }) => {
    const send = async (verb, series) => {
      sent.push(`${verb} ${series?.count ?? 1}`);
      await answer(signal, sent.length);
    };
    return {
      create: (_kind, event) => send("create", event.series),
      patch: (_kind, _ref, { merge }) => send("patch", merge.series),
    };
  };
  const recorder = new EventRecorder({ clock, logger });
  const record = (note = "", uid = "1", type = "Normal") => {
    const regarding = { apiVersion: "v1", kind: "Pod", metadata: { name: "a", uid } };
    recorder.record({ controller: "c", regarding, type, reason: "R", note }, { derive });
  };
  const recordEvery = async (ms, times) => {
    for (let n = 0; n < times; n++) {
      record();
      await clock.advance(ms);
    }
  };
  return { clock, logger, sent, recorder, record, recordEvery };
}

test("a series is written at its second occurrence, every 30 minutes, and after 6 idle minutes", async () => {
  const { clock, sent, recordEvery } = setUp();
  await recordEvery(minutes, 30);
  expect(sent).toEqual(["create 1", "patch 2"]);
  await recordEvery(minutes, 5);
  expect(sent.slice(2)).toEqual(["patch 31"]);
  await clock.advance(6 * minutes);
  expect(sent.slice(3)).toEqual(["patch 35"]);
  expect(clock.pendingTimers).toBe(0);
});

test("an object gets 25 new Events of a type, and then one every 5 minutes", async () => {
  const { clock, sent, record } = setUp();
  for (let n = 0; n < 100; n++) record(`note ${n}`);
  await clock.advance(5 * minutes);
  expect(sent).toHaveLength(25);
  record("one more");
  record("too many");
  record("a warning", "1", "Warning");
  record("another object", "2");
  await clock.advance(0);
  expect(sent).toHaveLength(28);
});

test("a flood is paced, and cut off with one warning", async () => {
  const { clock, sent, record, logger } = setUp();
  for (let n = 0; n < 3000; n++) record("", String(n));
  await clock.advance(1000);
  expect(sent.length).toBeLessThanOrEqual(125);
  await clock.advance(50_000);
  expect(sent).toHaveLength(1004);
  expect(logger.text("warn")).toMatch(/^warn Dropping Events[^\n]*$/);
});

test.each([
  [503, 12],
  [422, 1],
])("an answer of %i gets %i tries", async (code, tries) => {
  const { clock, sent, record, logger } = setUp(() => Promise.reject(apiError("no", { code })));
  record();
  await clock.advance(10 * minutes);
  expect(sent).toHaveLength(tries);
  expect(logger.text("warn")).toContain("Dropping an Event");
});

test("closing gives up on a silent server after 2 s, and leaves no timer", async () => {
  const { clock, record, recorder, sent } = setUp(hang);
  for (let n = 0; n < 10; n++) record("", String(n));
  let isClosed = false;
  void recorder.close().then(() => (isClosed = true));
  await clock.advance(1999);
  expect(isClosed).toBe(false);
  await clock.advance(1);
  record("late");
  expect([isClosed, clock.pendingTimers, sent.length]).toEqual([true, 0, 4]);
});
