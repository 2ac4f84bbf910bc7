import { expect, test } from "vitest";
import { messageOf } from "../../src/core/errors.js";
import { isBug } from "../../src/telemetry/outcome.js";

test("a failed fetch shows its reason, and is no bug", () => {
  const error = new TypeError("fetch failed", { cause: new Error("connect ECONNREFUSED") });
  expect(messageOf(error)).toBe("fetch failed: connect ECONNREFUSED");
  expect([isBug(error), isBug(new TypeError("undefined is not a function"))]).toEqual([false, true]);
});

test("any other cause stays out, as it may quote a Secret", () => {
  expect(messageOf(new Error("Bad settings", { cause: new Error("near hunter2") }))).toBe("Bad settings");
});
