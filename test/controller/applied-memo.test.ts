import { expect, test } from "vitest";
import { AppliedMemo } from "../../src/controller/children/applied-memo.js";

const stored = (resourceVersion, phase) => ({
  metadata: { name: "a", uid: "1", resourceVersion },
  status: { phase },
});

test.for([
  ["leaves it out", { metadata: { name: "a" } }, true],
  [
    "sets it, as it can on a kind without the subresource",
    { metadata: { name: "a" }, status: { phase: "A" } },
    false,
  ],
])("whether a changed status is drift, when the body %s", ([, body, isCovered]) => {
  const memo = new AppliedMemo(body, stored("1", "A"), 1);
  expect(memo.covers(body, stored("2", "B"), { isPartial: false })).toBe(isCovered);
});
