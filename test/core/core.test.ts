import { getEventListeners } from "node:events";
import fc from "fast-check";
import { draft, UsageError } from "keelson";
import { afterEach, describe, expect, test, vi } from "vitest";
import { abortable, deferred, LinkedAbort, onAbort, settlesWithin } from "../../src/core/async.js";
import { formatMicroTime, formatTime, pause, systemClock } from "../../src/core/clock.js";
import { conditionChange, withCondition } from "../../src/core/conditions.js";
import { matchesFields, parseFields } from "../../src/core/fields.js";
import { jsonEqual, mergePatchBetween } from "../../src/core/json.js";
import { formatLabels, parseLabels } from "../../src/core/labels.js";
import { isOlder, isOrdered } from "../../src/core/resource-version.js";
import { ManualClock } from "../support/manual-clock.js";

afterEach(() => vi.useRealTimers());

describe("selectors", () => {
  test("every way of writing one gives the same text", () => {
    const matchExpressions = [{ key: "tier", operator: "In", values: ["b", "a", "b"] }];
    for (const labels of ["tier in (b, a), app == web", { matchLabels: { app: "web" }, matchExpressions }]) {
      expect(formatLabels(parseLabels(labels))).toBe("app=web,tier in (a,b)");
    }
    expect(formatLabels(parseLabels({ matchLabels: "a-label" }))).toBe("matchLabels=a-label");
  });

  test.each([
    [null],
    [["app=web"]],
    [new Map([["app", "web"]])],
    [Promise.resolve({ app: "web" })],
    [{ app: undefined }],
    [{ app: "a,b" }],
    [{ matchLabels: new Map([["app", "web"]]) }],
    [{ matchLabels: 1 }],
    [{ matchLabels: {}, app: "web" }],
    [{ matchExpressions: { key: "a", operator: "Exists" } }],
    [{ matchExpressions: [null] }],
    [{ matchExpressions: [{ key: "a", operator: "In", values: "web" }] }],
    [{ matchExpressions: [{ key: "a", operator: "In", values: [] }] }],
    [{ matchExpressions: [{ key: "a", operator: "Exists", value: "web" }] }],
  ])("the labels %o are refused, and do not select everything", (labels) => {
    expect(() => parseLabels(labels)).toThrow(UsageError);
  });

  test.each([[null], [new Map([["type", "a"]])], [{ type: 1 }], [{ "a=b,c": "d" }]])(
    "so are the fields %o",
    (fields) => {
      expect(() => parseFields(fields)).toThrow(UsageError);
    },
  );

  test("an absent field is left to the server", () => {
    const selector = parseFields("spec.unschedulable=false,metadata.name=a");
    expect(matchesFields(selector, { metadata: { name: "a" }, spec: {} })).toBeUndefined();
    expect(matchesFields(selector, { metadata: { name: "b" }, spec: {} })).toBe(false);
  });
});

test("versions are ordered as whole numbers of any size", () => {
  const version = fc.bigInt({ min: 1n, max: 10n ** 25n });
  fc.assert(
    fc.property(version, version, (a, b) => isOlder(String(a), String(b)) === a < b),
    { seed: 1 },
  );
  expect(isOlder("9007199254740992", "9007199254740993")).toBe(true);
  expect(["", "0", "01", "abc", "10"].filter(isOrdered)).toEqual(["10"]);
});

describe("JSON", () => {
  test("keys that objects inherit are ordinary keys", () => {
    const object = JSON.parse('{"__proto__":{"a":1},"constructor":"x"}');
    expect(JSON.stringify(draft(object))).toBe(JSON.stringify(object));
    expect([jsonEqual(object, draft(object)), jsonEqual(object, {}), jsonEqual({}, object)]).toEqual([
      true,
      false,
      false,
    ]);
  });

  test("a merge patch names only what differs", () => {
    const from = { same: [1], gone: 1, nested: { same: 1, changed: 1 } };
    expect(mergePatchBetween(from, { ...from, absent: undefined })).toBeUndefined();
    expect(mergePatchBetween(from, { same: [1], nested: { same: 1, changed: [2] } })).toEqual({
      gone: null,
      nested: { changed: [2] },
    });
  });
});

describe("waiting", () => {
  test("leaves no timer, and no listener on a long-lived signal, however it ends", async () => {
    const clock = new ManualClock();
    const { signal } = new AbortController();
    const never = deferred().promise;
    const waits = [pause(clock, 5, signal), settlesWithin(clock, 5, Promise.reject(new Error("no")), signal)];
    await clock.advance(5);
    expect(await Promise.all(waits)).toEqual([undefined, true]);
    expect(await abortable(Promise.resolve(1), signal)).toBe(1);
    await expect(settlesWithin(clock, 5, never, AbortSignal.abort(new Error("stop")))).rejects.toThrow(
      "stop",
    );
    new LinkedAbort(signal).release();
    new LinkedAbort(signal).abort();
    expect(new LinkedAbort(AbortSignal.abort("why"), signal).signal.reason).toBe("why");
    await clock.advance(0);
    expect([clock.pendingTimers, getEventListeners(signal, "abort").length]).toEqual([0, 0]);
  });

  test("a linked abort reaches those who still listen, whether or not its signal was ever asked for", () => {
    const parent = new LinkedAbort();
    const children = [new LinkedAbort(parent), new LinkedAbort(parent)];
    const released = new LinkedAbort(parent);
    released.release();
    const heard = [];
    onAbort(children[0], () => heard.push("kept"));
    onAbort(children[0], () => heard.push("removed"))();
    expect(getEventListeners(parent.signal, "abort")).toEqual([]);

    parent.abort("why");
    parent.abort("again");
    onAbort(children[1], () => heard.push("late"));
    expect(heard).toEqual(["kept", "late"]);
    expect(children.map(({ signal }) => signal.reason)).toEqual(["why", "why"]);
    expect(released.aborted).toBe(false);
  });

  test("a delay past Node's limit does not fire early", () => {
    vi.useFakeTimers();
    const callback = vi.fn();
    systemClock.after(2 ** 32, callback);
    vi.advanceTimersByTime(2 ** 32 - 1);
    expect(callback).not.toHaveBeenCalled();
    vi.advanceTimersByTime(1);
    expect(callback).toHaveBeenCalledOnce();
  });
});

test("times are written as the server writes them", () => {
  const date = new Date("2030-01-02T03:04:05.678Z");
  expect([formatTime(date), formatMicroTime(date)]).toEqual([
    "2030-01-02T03:04:05Z",
    "2030-01-02T03:04:05.678000Z",
  ]);
});

test("a condition's time moves only with its status, and its message fits the server's limit", () => {
  const set = (conditions, status, reason, year) =>
    withCondition(conditions, conditionChange("Ready", status, reason), {
      generation: 1,
      now: new Date(year),
    });
  const first = set([{ type: "Other" }], false, "Starting", "2030");
  expect(set(first, false, "Waiting", "2031")).toMatchObject([
    { type: "Other" },
    { reason: "Waiting", lastTransitionTime: "2030-01-01T00:00:00Z" },
  ]);
  expect(set(first, true, "Done", "2031")[1].lastTransitionTime).toBe("2031-01-01T00:00:00Z");
  expect(() => set([], true, "two words", "2030")).toThrow("CamelCase");
  const { message } = conditionChange("Ready", true, "Long", "€".repeat(20_000));
  expect(Buffer.byteLength(message)).toBeLessThanOrEqual(32_768);
});
