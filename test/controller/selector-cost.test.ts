// Costs are counted as looks at labels, so that no test depends on the machine's speed.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Store } from "../../src/cache/store/store.js";
import { Dependents } from "../../src/controller/wake/dependents.js";
import { matchesLabels, parseLabels } from "../../src/core/labels.js";

/** Each form has the selector of key k, the labels of the object that it finds, and labels that no key asks for. */
const forms = {
  "one value": [(k) => `app=a${k}`, (k) => ({ app: `a${k}` }), { app: "other" }],
  "several values": [(k) => `app in (a${k},a${k}-canary)`, (k) => ({ app: `a${k}` }), { app: "other" }],
  "several values beside shared ones": [
    (k) => `env in (dev,prod),tier=web,zone in (a${k},b${k})`,
    (k) => ({ env: "prod", tier: "web", zone: `a${k}` }),
    { env: "prod", tier: "web", zone: "other" },
  ],
  "a label key of its own": [(k) => `owner-${k}`, (k) => ({ [`owner-${k}`]: "" }), { other: "" }],
  "a value of its own label key": [(k) => `owner-${k}=yes`, (k) => ({ [`owner-${k}`]: "yes" }), { a: "yes" }],
  "exclusions beside a value": [
    (k) => `!legacy,app in (a${k},b${k}),track!=canary`,
    (k) => ({ app: `a${k}` }),
    { app: "other" },
  ],
  "exclusions beside a shared value": [
    (k) => `app=web,id!=a${k},!retired`,
    (k) => ({ app: "web", ...(k > 0 && { retired: "yes" }) }),
    { app: "web", retired: "yes" },
  ],
  "exclusions alone": [
    (k) => `state notin (a${k},done)`,
    (k) => ({ state: k > 0 ? "done" : "new" }),
    { state: "done" },
  ],
};

function counting() {
  const counter = { looks: 0 };
  const count =
    (trap) =>
    (...args) => (counter.looks++, Reflect[trap](...args));
  const traps = Object.fromEntries(["get", "getOwnPropertyDescriptor"].map((trap) => [trap, count(trap)]));
  counter.object = (namespace, name, labels) => ({
    metadata: { namespace, name, labels: new Proxy(labels, traps) },
  });
  return counter;
}

describe.for(Object.keys(forms))("with %s in each selector", (form) => {
  const [selectorOf, labelsOf, unrelated] = forms[form];

  test.for([
    ["one namespace", () => "a", "a"],
    ["all of many namespaces", (k) => `tenant-${k}`, undefined],
  ])("a list by every key over %s costs in step with the keys", ([, namespaceOf, listed]) => {
    const [few, many] = [50, 500].map((size) => {
      const [store, counter] = [new Store(), counting()];
      for (let k = 0; k < size; k++) store.set(counter.object(namespaceOf(k), `o${k}`, labelsOf(k)));
      for (let k = 0; k < size; k++) {
        const selector = parseLabels(selectorOf(k));
        const found = store.list(listed, selector).filter((o) => matchesLabels(selector, o.metadata.labels));
        expect(found).toHaveLength(1);
      }
      return counter.looks;
    });
    expect(many).toBeLessThan(12 * few);
  });

  test("an unrelated event costs the same among ten times the keys", () => {
    const [few, many] = [50, 500].map((size) => {
      const [dependents, counter] = [new Dependents({}), counting()];
      for (let k = 0; k < size; k++)
        dependents.add(`k${k}`, { namespace: "a", labels: parseLabels(selectorOf(k)) });
      expect(dependents.of(counter.object("a", "o", unrelated))).toEqual([]);
      const { looks } = counter;
      expect(dependents.of(counter.object("a", "o", labelsOf(0)))).toContain("k0");
      return looks;
    });
    expect(many).toBe(few);
  });
});

const labelKey = fc.constantFrom("a", "b", "constructor", ..."cdefghijk");
const likelyKey = fc.oneof(fc.constantFrom("a", "b"), labelKey);
const value = fc.constantFrom("", "1", "2", "x");
const labels = fc.option(fc.dictionary(likelyKey, value, { maxKeys: 5 }), { nil: undefined });
const values = fc.uniqueArray(value, { minLength: 1 }).map((each) => each.join());
const requirement = fc.oneof(
  fc.tuple(likelyKey, fc.constantFrom(" in ", " notin "), values).map(([k, op, v]) => `${k}${op}(${v})`),
  fc.tuple(fc.constantFrom("", "!"), likelyKey).map((parts) => parts.join("")),
  fc.tuple(likelyKey, fc.constantFrom(">1", "<2")).map((parts) => parts.join("")),
);
const selector = fc
  .oneof(fc.array(requirement, { maxLength: 2 }), fc.array(requirement, { maxLength: 8 }))
  .map((parts) => parseLabels(parts.join()));
const namespace = fc.constantFrom("x", "y", undefined);

test("a store finds what a scan finds, whatever the selector", () => {
  const step = fc.tuple(fc.nat(89), fc.option(labels), namespace, selector);
  const property = fc.property(labels, fc.array(step, { size: "large", maxLength: 60 }), (usual, steps) => {
    const store = new Store();
    const ref = (at) => ({ namespace: at % 2 ? "x" : "y", name: `o${at >> 1}` });
    for (let at = 0; at < 80; at++) store.set({ metadata: { ...ref(at), labels: usual } });
    for (const [at, labels, namespace, selector] of steps) {
      if (labels === null) store.delete(ref(at));
      else store.set({ metadata: { ...ref(at), labels } });
      const matching = (objects) => objects.filter((o) => matchesLabels(selector, o.metadata.labels));
      const [found, scanned] = [store.list(namespace, selector), store.list(namespace)].map(matching);
      expect([found.length, scanned.every((o) => found.includes(o))]).toEqual([scanned.length, true]);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test("an event finds just the keys whose questions it answers, as they come and go", () => {
  const index = { valuesOf: ({ metadata }) => Object.values(metadata.labels ?? {}) };
  const question = fc.oneof(
    fc.record({ namespace, labels: selector }),
    fc.record({ namespace, labels: selector, index: fc.record({ name: fc.constant("values"), value }) }),
    fc.record({ namespace, name: fc.constantFrom("o", "p") }),
  );
  const step = fc.tuple(fc.nat(15), fc.option(question), namespace, labels);
  const property = fc.property(fc.array(step, { size: "large", maxLength: 60 }), (steps) => {
    const [dependents, asked] = [new Dependents({ index: () => index }), new Map()];
    for (const [key, question, namespace, labels] of steps) {
      asked.get(key)?.remove();
      asked.delete(key);
      if (question) asked.set(key, { question, remove: dependents.add(key, question) });
      const object = { metadata: { namespace, name: "o", labels } };
      const answers = (q) =>
        (q.namespace ?? namespace) === namespace &&
        (q.name ?? "o") === "o" &&
        matchesLabels(q.labels ?? [], labels) &&
        (!q.index || index.valuesOf(object).includes(q.index.value));
      const expected = [...asked].filter(([, { question }]) => answers(question)).map(([key]) => key);
      expect(new Set(dependents.of(object))).toEqual(new Set(expected));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a selector with thousands of values in each requirement is filed and found", () => {
  const many = Array.from({ length: 2000 }, (_, at) => `v${at}`).join();
  const dependents = new Dependents({});
  const labels = parseLabels(`a in (${many}),b in (${many}),c in (${many}),d notin (${many})`);
  const remove = dependents.add("key", { namespace: undefined, labels });
  const of = (more) => dependents.of({ metadata: { name: "o", labels: { a: "v1", b: "v2", ...more } } });
  expect([of({ c: "v3" }), of({ c: "other" }), of({ c: "v3", d: "v999" })]).toEqual([["key"], [], []]);
  remove();
  expect(of({ c: "v3" })).toEqual([]);
});
