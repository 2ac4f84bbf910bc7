import { defineController, UsageError } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";
import { expect, test } from "vitest";
import {
  applyFieldManager,
  childrenFinalizer,
  controllerLabelValue,
} from "../../src/controller/children/marks.js";
import { Dependents } from "../../src/controller/wake/dependents.js";
import { isLabelValue, isQualifiedName, parseLabels } from "../../src/core/labels.js";

const nothing = () => undefined;
const finalizer = { name: "example.com/a", cleanup: nothing };

test.for([
  ['unknown option "own"', { own: [Secret] }],
  ['for: unknown option "label"', { for: { resource: ConfigMap, label: "a" } }],
  ['reads: unknown option "map"', { reads: [{ resource: Secret, map: nothing }] }],
  ['finalizer: unknown option "if"', { finalizer: { ...finalizer, if: nothing } }],
  ["for: expected a kind", { for: "ConfigMap" }],
  ["owns must be an array", { owns: Secret }],
  ["Secret needs a map function", { watches: [Secret] }],
  ["filter must be a function", { for: { resource: ConfigMap, filter: "a" } }],
  ["filter cannot be async", { for: { resource: ConfigMap, filter: async () => false } }],
  ["map cannot be async", { watches: [{ resource: Secret, map: async () => [] }] }],
  ['the index "a" cannot be async', { reads: [{ resource: Secret, indexes: { a: async () => "a" } }] }],
  ["when cannot be async", { finalizer: { ...finalizer, when: async () => false } }],
  ["reconcile must be a function", { reconcile: undefined }],
  ["workers must be a whole number", { workers: 0 }],
  ['retry: unknown option "min"', { retry: { min: 1000 } }],
  ["maxMs must be a finite number of at least 1000", { retry: { minMs: 1000, maxMs: 10 } }],
  ["runsPerSecond must be a finite number", { runsPerSecond: 0 }],
  ["pausable must be true or false", { pausable: "true" }],
  ["singleton must be true or false", { singleton: "false" }],
  ['the name is "a b"', { name: "a b" }],
  ['Write it like "example.com/cleanup"', { finalizer: { ...finalizer, name: "bare" } }],
  ["choose objects with finalizer.when", { for: { resource: ConfigMap, labels: "a" }, finalizer }],
  ["keep its finalizer for ever", { for: { resource: ConfigMap, fields: "metadata.name=a" }, finalizer }],
  ["Use one or the other", { reconcileTerminating: true, finalizer }],
])("a bad definition is refused: %s", ([message, options]) => {
  const define = () => defineController({ name: "a", for: ConfigMap, reconcile: nothing, ...options });
  expect(define).toThrow(UsageError);
  expect(define).toThrow(message);
});

test("marks keep their stored form, and stay valid and distinct for long names", () => {
  const owner = (name) => ({ metadata: { name } });
  expect([childrenFinalizer("web"), applyFieldManager("web", owner("shop"))]).toEqual([
    "keelson.dev/children-web",
    "keelson/web/shop",
  ]);
  const [one, other] = ["a", "b"].map((end) => `example.com/${"x".repeat(200)}${end}`);
  expect(isLabelValue(controllerLabelValue(one)) && isQualifiedName(childrenFinalizer(one))).toBe(true);
  expect(controllerLabelValue(one)).not.toBe(controllerLabelValue(other));
  expect(applyFieldManager(one, owner(one)).length).toBeLessThanOrEqual(128);
  expect(applyFieldManager(one, owner(one))).not.toBe(applyFieldManager(one, owner(other)));
});

test("an event costs what its dependents cost, not what all keys cost", () => {
  const dependents = new Dependents({});
  const removals = Array.from({ length: 1000 }, (_, at) => [
    dependents.add(`by-name-${at}`, { namespace: "a", name: `x${at}` }),
    dependents.add(`by-label-${at}`, { namespace: "a", labels: parseLabels({ app: `x${at}` }) }),
  ]).flat();
  let looks = 0;
  const labels = {
    get app() {
      looks++;
      return "x7";
    },
  };
  const object = { metadata: { namespace: "a", name: "x7", labels } };
  expect(dependents.of(object).sort()).toEqual(["by-label-7", "by-name-7"]);
  expect(looks).toBeLessThan(5);
  for (const remove of removals) remove();
  expect(dependents.of(object)).toEqual([]);
});
