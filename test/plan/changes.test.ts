// What a plan says of one write.
import { expect, test } from "vitest";
import { changeOf } from "../../src/cli/plan/changes.js";
import { diff } from "../../src/cli/plan/diff.js";

const object = (metadata = {}, spec = {}) => ({
  apiVersion: "a.test/v1",
  kind: "Thing",
  metadata: { name: "a", uid: "1", ...metadata },
  spec,
});
const claim = (name, labels = {}) => ({ metadata: { name, labels } });

test.for([
  [
    [claim("a"), claim("b")],
    [claim("a"), claim("b", { x: "1" })],
    [["[metadata.name=b].metadata.labels.x", undefined, "1"]],
  ],
  [[{ port: 1 }, { port: 2 }], [{ port: 1 }, { port: 3 }], [["[1].port", 2, 3]]],
  [["a", "b", "c"], ["a", "x", "b", "c"], [["[1]", undefined, "x"]]],
  [["a", "a", "a"], ["a", "a"], [["[2]", "a", undefined]]],
  [undefined, ["a", "b"], [["", undefined, ["a", "b"]]]],
  [[], undefined, [["", [], undefined]]],
  [[{ name: "a", type: "t" }], [{ type: "t" }], [["[type=t].name", "a", undefined]]],
  [
    [{ name: "a", v: 1 }, { name: "b" }],
    [{ name: "b" }, { name: "a", v: 2 }],
    [
      ["[*].name", ["a", "b"], ["b", "a"]],
      ["[name=a].v", 1, 2],
    ],
  ],
])("the diff of the lists %j and %j has the changed leaves", ([from, to, leaves]) => {
  expect(diff(object({}, { list: from }), object({}, { list: to }))).toEqual(
    leaves.map(([path, before, after]) => ({ path: `spec.list${path}`, before, after })),
  );
});

const labels = { "keelson.dev/controller": "c" };
const owned = { labels, ownerReferences: [{ kind: "Owner", name: "o", uid: "o", controller: true }] };
const retained = {
  labels,
  annotations: { "keelson.dev/retained-for": "Owner/o", "keelson.dev/retained": "o/Thing.a.test/a" },
};

test("a diff has none of keelson's bookkeeping", () => {
  expect(changeOf({ after: object(owned, { a: 1 }) }).diff).toEqual([{ path: "spec.a", after: 1 }]);
  const mark = "keelson.dev/externals-c";
  const recorded = object({ annotations: { [mark]: "{}" }, finalizers: [mark] });
  expect(changeOf({ before: object(), after: recorded })).toBeUndefined();
  const paused = object({ annotations: { "keelson.dev/paused": "true" } });
  expect(changeOf({ before: recorded, after: paused }).diff).toEqual([
    { path: 'metadata.annotations["keelson.dev/paused"]', after: "true" },
  ]);
});

test.for([
  ["adopted", {}, owned],
  ["released", owned, {}],
  ["retained from now on", owned, retained],
  ["no longer retained", retained, owned],
])("a change of a child's tie is told in words: %s", ([words, from, to]) => {
  expect(changeOf({ before: object(from), after: object(to) })).toMatchObject({
    sentence: `{objects} {is|are} ${words}.`,
    diff: [],
  });
  expect(changeOf({ before: object(from), after: object(to, { a: 1 }) }).sentence).toBe(
    `{objects}: spec.a changes, and {it|they} {is|are} ${words}.`,
  );
});
