import fc from "fast-check";
import { Cache, Client, UsageError } from "keelson";
import { ConfigMap } from "keelson/kinds";
import { expect, test } from "vitest";
import { freezeSharing } from "../../src/cache/freeze.js";
import { Selection } from "../../src/cache/selection.js";
import { Store } from "../../src/cache/store/store.js";
import { matchesLabels, parseLabels } from "../../src/core/labels.js";
import { names } from "./support.js";

const held = () => new Cache(new Client(), { autoStart: false });

test.each([
  [{ label: "app=web" }, 'unknown option "label"'],
  [{ labels: "app in web" }, "Invalid label selector"],
  [{ fields: "spec.nodeName" }, "Invalid field selector"],
  [{ namespace: "" }, "is not a namespace"],
  [{ namespace: [] }, "at least one namespace"],
  [{ namespace: {} }, "choose namespaces with { labels }"],
  [{ namespace: { label: "a" } }, 'unknown option "label"'],
  [{ resyncMs: -1 }, "resyncMs must be"],
  [{ transform: "trim" }, "transform must be a function"],
  [{ shared: "false" }, "shared must be true or false"],
  [null, "expected an options object"],
])("the informer options %j are refused before anything starts", (options, message) => {
  const cache = held();
  expect(() => cache.informer(ConfigMap, options)).toThrow(UsageError);
  expect(() => cache.informer(ConfigMap, options)).toThrow(message);
  expect(cache.sharedInformers).toEqual([]);
});

test("other mistakes are named too", () => {
  expect(() => new Cache({})).toThrow("give it a Client");
  expect(() => new Cache(new Client(), { start: false })).toThrow('unknown option "start"');
  expect(() => held().informer("ConfigMap")).toThrow("expected a kind");
  const informer = held().informer(ConfigMap);
  expect(() => informer.get({ metadata: { name: "a" } })).toThrow("Name the object");
  expect(() => informer.list({ label: "a" })).toThrow('unknown option "label"');
  expect(() => informer.list({ namespace: ["a", "b"] })).toThrow("must be one name");
  expect(() => informer.subscribe({ onAdd() {} })).toThrow("must be a function");
  expect(() => informer.addIndex("namespace", () => "")).toThrow("already");
});

test("a transform cannot remove what a controller depends on", () => {
  const metadata = {
    namespace: "n",
    name: "a",
    uid: "u",
    resourceVersion: "1",
    generation: 2,
    finalizers: ["f"],
  };
  const transform = (object) => {
    object.metadata.finalizers.length = 0;
    return {};
  };
  const fresh = {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { ...structuredClone(metadata), labels: {} },
  };
  expect(new Selection(ConfigMap, { transform }).present(fresh).metadata).toEqual(metadata);
});

test("freezing changes no value, freezes every part, and reuses an equal object whole", () => {
  const key = fc.constantFrom("a", "b", "__proto__", "constructor");
  const { json } = fc.letrec((tie) => ({
    json: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom("1", "null", '"x"'),
      fc.array(tie("json"), { maxLength: 2 }).map((items) => `[${items.join()}]`),
      fc
        .array(fc.tuple(key, tie("json")), { maxLength: 3 })
        .map((pairs) => `{${pairs.map(([name, value]) => `"${name}":${value}`).join()}}`),
    ),
  }));
  const isDeeplyFrozen = (value) =>
    typeof value !== "object" ||
    !value ||
    (Object.isFrozen(value) && Object.values(value).every(isDeeplyFrozen));
  const canonical = (value) =>
    typeof value === "object" && value
      ? [
          Array.isArray(value),
          Object.keys(value)
            .sort()
            .map((name) => [name, canonical(value[name])]),
        ]
      : value;
  const property = fc.property(json, json, (text, other) => {
    const frozen = freezeSharing(JSON.parse(text), freezeSharing(JSON.parse(other), undefined));
    expect(canonical(frozen)).toEqual(canonical(JSON.parse(text)));
    expect(isDeeplyFrozen(frozen)).toBe(true);
    expect(freezeSharing(JSON.parse(text), frozen)).toBe(frozen);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("a store's label indexes find what a scan finds", () => {
  const labels = fc.dictionary(fc.constantFrom("a", "b", "constructor"), fc.constantFrom("", "x", "y"));
  const step = fc.tuple(fc.nat(44), fc.option(labels, { nil: undefined }), labels);
  const property = fc.property(fc.array(step, { size: "medium" }), (steps) => {
    const store = new Store();
    const set = (at, labels) => store.set({ metadata: { name: `object-${at}`, labels } });
    for (let at = 0; at < 36; at++) set(at, { a: "x" });
    for (const [at, labels, wanted] of steps) {
      if (labels) set(at, labels);
      else store.delete({ name: `object-${at}` });
      const selector = parseLabels(wanted);
      const matching = (objects) =>
        names(objects.filter(({ metadata }) => matchesLabels(selector, metadata.labels)));
      expect(matching(store.list(undefined, selector))).toEqual(matching(store.list()));
      expect(store.size).toBe(store.list().length);
    }
    if (store.size >= 32) expect(store.list(undefined, parseLabels("a=other"))).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
