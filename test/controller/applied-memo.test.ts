import fc from "fast-check";
import { expect, test } from "vitest";
import { AppliedMemo } from "../../src/controller/children/applied-memo.js";
import { digest } from "../../src/controller/children/digest.js";
import { isRecord, jsonEqual } from "../../src/core/json.js";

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

test("two values have one digest exactly if they are equal as JSON", () => {
  const texts = fc.constantFrom(
    "",
    "a",
    "1",
    "null",
    "\u00fa",
    "\u00fb",
    "\u00ff",
    "\u01ff",
    "a".repeat(5000),
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 2 },
      fc.oneof(texts, fc.constantFrom(1, null, true)),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(texts, fc.option(tie("value"), { nil: undefined }), { maxKeys: 3 }),
    ),
  }));
  const reversed = (_key, part) =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).reverse()) : part;
  const seen = new Map();
  for (const each of fc.sample(value, { seed: 1, numRuns: 2000 })) {
    expect(digest(JSON.parse(JSON.stringify(each, reversed)))).toBe(digest(each));
    expect(jsonEqual(seen.get(digest(each)) ?? each, each)).toBe(true);
    seen.set(digest(each), each);
  }
  expect(digest({ at: new Date(0) })).not.toBe(digest({ at: new Date(1) }));
});
