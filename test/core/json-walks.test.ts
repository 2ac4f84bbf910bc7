// Seeded properties of the walks over JSON, on values of any shape and at any depth that the API server accepts.
import fc from "fast-check";
import { expect, test } from "vitest";
import { Selection } from "../../src/cache/selection.js";
import { changedFields } from "../../src/controller/wake/changed-fields.js";
import { draft, jsonEqual, leavesOf, mergePatchBetween } from "../../src/core/json.js";
import { maxNesting, problemOfCut } from "../../src/core/json-depth.js";
import { silence } from "../../src/core/logger.js";
import { encodeExact, parseExact } from "../../src/webhook/exact-json.js";

const key = fc.constantFrom("a", "", "__proto__", "constructor", "toJSON", "length", '"\\');
const leaf = fc.constantFrom("1", "-2.5", '"x"', "true", "null", "[]", "{}");
const depth = fc.oneof(
  fc.nat(6),
  fc.integer({ min: 495, max: 505 }),
  fc.integer({ min: 1018, max: 1026 }),
  fc.constant(9990),
);
/** The text of a chain of maps and lists with a neighbour at each level, for whatever value is at its end. */
const nest = fc
  .tuple(depth, fc.array(fc.tuple(fc.option(key), leaf), { minLength: 1 }))
  .map(([levels, steps]) => {
    const all = Array.from({ length: levels }, (_, at) => steps[at % steps.length]);
    const open = all.map(([name, beside]) =>
      name === null ? `[${beside},` : `{"b":${beside},${JSON.stringify(name)}:`,
    );
    const close = all.map(([name]) => (name === null ? "]" : "}")).reverse();
    const around = (end) =>
      `{"apiVersion":"v1","kind":"Blob","metadata":{"name":"a"},"spec":${open.join("")}${end}${close.join("")}}`;
    return { levels, around };
  });
const check = (predicate) =>
  fc.assert(fc.property(nest, predicate), { seed: 1, numRuns: 60, endOnFailure: true });

test("a draft equals its original, and a change at any depth is noticed", () => {
  check(({ around }) => {
    const [one, other] = ['"one"', '"other"'].map((end) => JSON.parse(around(end)));
    expect([jsonEqual(draft(one), one), jsonEqual(one, other)]).toEqual([true, false]);
    expect([...leavesOf(one)].includes("one")).toBe(true);
    expect(mergePatchBetween(one, draft(one)) === undefined).toBe(true);
    expect(Object.keys(mergePatchBetween(one, other))).toEqual(["spec"]);
  });
});

test("a cached object is whole or says that it is cut, and its changes are found either way", () => {
  const selection = new Selection({ apiVersion: "v1", kind: "Blob" }, {}, silence);
  check(({ levels, around }) => {
    const before = selection.present(JSON.parse(around("1")));
    const after = selection.present(JSON.parse(around("2")), before);
    expect(changedFields(before, after).map(([first]) => first)).toContain("spec");
    if (levels + 2 <= maxNesting) expect(jsonEqual(after, JSON.parse(around("2")))).toBe(true);
    if (levels + 1 > maxNesting) expect(problemOfCut(after)).toContain("Blob a is nested more than");
  });
});

test("a review's objects are read and written exactly", () => {
  check(({ around }) => {
    const text = around("9007199254740993");
    expect(encodeExact("convert", parseExact(text)).toString() === text).toBe(true);
  });
});
