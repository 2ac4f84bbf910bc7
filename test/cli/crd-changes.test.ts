import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { compareCrds } from "../../src/cli/plan/crd-changes.js";
import { thing } from "../resource/support.js";

const [breaking, safe] = ["breaking", "safe"];
const verdicts = (installed, next) =>
  compareCrds(installed, next).map((change) => [change.breaking ? breaking : safe, change.message]);

/** A CRD whose only field is `spec.a`, given as a validator or as a CRD's own schema. `undefined` leaves it out. */
function withField(field) {
  if (field === undefined || field instanceof z.ZodType) return thing(z.object(field && { a: field })).crd();
  const crd = withField(z.string().optional());
  crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.a = field;
  return crd;
}

const ruled = (...rules) => z.int().meta({ "x-kubernetes-validations": rules });
const item = z.object({ name: z.string(), port: z.int() });
const keyed = (...keys) => z.array(item).meta({ "x-kubernetes-list-map-keys": keys });
const member = (type) => z.object({ type: z.literal(type), size: z.int() });
const union = (...types) => z.discriminatedUnion("type", types.map(member));
const text = z.string();

describe("fields", () => {
  // prettier-ignore
  test.each([
    [text, undefined, breaking, "the field is removed, and the server drops its value from stored objects."],
    [undefined, z.object({ b: item }).optional(), safe, "the field is new and optional."],
    [undefined, text, breaking, "the field is new and required, and has no default."],
    [undefined, text.default("x"), safe, 'the field is new, and stored objects get its default of "x".'],
    [text.optional(), text, breaking, "the field becomes required, and has no default."],
    [text, text.optional(), safe, "the field is no longer required."],
    [item, z.array(item), breaking, "the type changes from object to array."],
    [z.int(), z.union([z.int(), text]), breaking, "the type changes from integer to integer or string."],
    [text.optional(), text.default(""), breaking, 'there is a new default of "", which stored objects get too.'],
    [z.boolean().default(false), z.boolean().optional(), breaking, "the default of false is removed."],
    [z.int().default(1), z.int().default(2), breaking, "the default changes from 1 to 2."],
    [z.enum(["a", "b", "c"]), z.enum(["a"]), breaking, 'the values "b" and "c" are no longer allowed.'],
    [z.enum(["a"]).nullable(), z.enum(["b", "a"]).nullable(), safe, 'the value "b" is now allowed too.'],
    [text, z.enum(["a", "b"]), breaking, 'only the values "a" and "b" are now allowed.'],
    [z.enum(["a"]), text, safe, "the value is no longer limited to a list of choices."],
    [z.int().max(10), z.int().max(5), breaking, "the maximum falls from 10 to 5."],
    [z.int().min(1), z.int().min(0), safe, "the minimum falls from 1 to 0."],
    [z.int(), z.int().max(5), breaking, "there is a new maximum of 5."],
    [z.int().min(0), z.int(), safe, "the minimum of 0 is removed."],
    [z.number().min(0), z.number().gt(0), breaking, "the minimum of 0 is no longer allowed itself."],
    [z.number().lt(1), z.number().max(1), safe, "the maximum of 1 is now allowed itself."],
    [text.min(1), text.min(2), breaking, "the minimum length rises from 1 to 2."],
    [z.array(text).max(1), z.array(text).max(2), safe, "the maximum number of items rises from 1 to 2."],
    [z.int().multipleOf(4), z.int().multipleOf(2), safe, "the value must be a multiple of 2 instead of 4."],
    [z.int().multipleOf(2), z.int().multipleOf(4), breaking, "the value must be a multiple of 4 instead of 2."],
    [text.regex(/^a/), text.regex(/^b/), breaking, 'the pattern changes from "^a" to "^b".'],
    [text.regex(/^a/), text.regex(/b$/).regex(/^a/), breaking, 'the pattern "b$" is added.'],
    [text.regex(/^a/), text, safe, 'the pattern "^a" is removed.'],
    [text, text.meta({ format: "date" }), breaking, 'the format "date" is added.'],
    [{ type: "integer", format: "int32" }, { type: "integer", format: "int64" }, safe, 'the format changes from "int32" to "int64".'],
    [z.enum(["a"]).nullable(), z.enum(["a"]), breaking, "the value may no longer be null."],
    [text, text.nullable(), breaking, "the value may now be null, so clients may read a null that the server used to drop or refuse."],
    [z.array(item), keyed("name"), breaking, "the list type changes from atomic to map."],
    [keyed("name"), keyed("name", "port"), breaking, 'the list\'s keys change from "name" to "name" and "port".'],
    [item, item.meta({ "x-kubernetes-map-type": "atomic" }), breaking, "the map type changes from granular to atomic."],
    [z.int(), ruled({ rule: "self > 0" }), breaking, 'the CEL rule "self > 0" is added.'],
    [ruled({ rule: "self > 0" }), ruled({ rule: "self > 1" }), breaking, 'the CEL rule changes from "self > 0" to "self > 1".'],
    [ruled({ rule: "self > 0" }), z.int(), safe, 'the CEL rule "self > 0" is removed.'],
    [ruled({ rule: "true" }), ruled({ rule: "true", message: "m" }), safe, 'the CEL rule "true" reports its failure differently.'],
    [ruled({ rule: "true" }), ruled({ rule: "true", optionalOldSelf: true }), breaking, 'the CEL rule "true" gains optionalOldSelf.'],
    [z.looseObject({}), z.object({}), breaking, "unknown fields are no longer kept, and the server drops them from stored objects."],
    [z.object({}), z.looseObject({}), safe, "unknown fields are now kept."],
    [z.record(text, text), z.object({}), breaking, "the object is no longer a map that takes any key."],
    [z.object({}), z.record(text, text), safe, "the object becomes a map that takes any key."],
    [{ type: "string", oneOf: [{ minLength: 2 }] }, { type: "string", oneOf: [{ minLength: 2 }, { maxLength: 5 }] }, breaking, "the alternatives (oneOf) are extended, and a value that fits two of them is refused."],
    [{ type: "string" }, { type: "string", not: { enum: ["a"] } }, breaking, 'the check {"not":{"enum":["a"]}} is added.'],
    [{ type: "string" }, { type: "string", "x-future": 1 }, breaking, '"x-future" changes, and keelson cannot tell whether that is safe.'],
  ])("%#: $2: $3", (before, after, verdict, message) => {
    expect(compareCrds(withField(before), withField(after))).toEqual([
      { version: "v1", path: "spec.a", breaking: verdict === breaking, message: `spec.a: ${message}` },
    ]);
  });

  test.each([
    ["an integer's bound", z.int().positive(), z.int().min(1)],
    ["a least length of 0", text, text.min(0)],
    ["the order of choices", z.enum(["a", "b"]), z.enum(["b", "a"])],
    ["the order of rules", ruled({ rule: "a" }, { rule: "b" }), ruled({ rule: "b" }, { rule: "a" })],
    ["the order of list keys", keyed("name", "port"), keyed("port", "name")],
    ["the order of a union", union("a", "b"), union("b", "a")],
    ["an atomic list", z.array(text), z.array(text).meta({ "x-kubernetes-list-type": "atomic" })],
    [
      "an integer or string",
      { "x-kubernetes-int-or-string": true, anyOf: [{ type: "integer" }, { type: "string" }] },
      { "x-kubernetes-int-or-string": true },
    ],
  ])("another spelling of %s is no change", (_, before, after) => {
    expect(compareCrds(withField(before), withField(after))).toEqual([]);
  });

  test("a discriminated union may gain a member, but not lose one", () => {
    const [two, three] = [withField(union("a", "b")), withField(union("a", "b", "c"))];
    expect(verdicts(two, three)).toEqual([
      [safe, "spec.a: the alternatives (oneOf) are extended."],
      [safe, 'spec.a.type: the value "c" is now allowed too.'],
    ]);
    expect(verdicts(three, two).map(([verdict]) => verdict)).toEqual([breaking, breaking]);
  });

  test("a new field breaks where its key could hold anything, or where its default is one key too many", () => {
    const [open, typed] = [z.looseObject({}), z.looseObject({ b: text.optional() })];
    expect(verdicts(withField(open), withField(typed))).toEqual([
      [breaking, expect.stringContaining("any key")],
    ]);
    const small = (shape) => withField(z.object({ b: text, ...shape }).meta({ maxProperties: 1 }));
    expect(verdicts(small({}), small({ c: text.default("") }))).toEqual([
      [breaking, expect.stringContaining("maximum number of keys")],
    ]);
  });

  test("a field with a default may become required", () => {
    const object = { type: "object", properties: { b: { type: "string", default: "x" } } };
    expect(verdicts(withField(object), withField({ ...object, required: ["b"] }))).toEqual([
      [safe, "spec.a.b: the field becomes required, and its default fills it in."],
    ]);
  });

  test("paths lead through lists and maps, and quote odd names", () => {
    const nested = (shape) => withField(z.array(z.record(text, z.object(shape))));
    const changes = compareCrds(nested({}), nested({ "x.y": text, constructor: text }));
    expect(changes.map(({ path }) => path)).toEqual(["spec.a[*][*].constructor", 'spec.a[*][*]["x.y"]']);
  });

  test("descriptions are one change for each version", () => {
    const described = (words) => {
      const spec = z.object({ a: text.describe(words), b: text.meta({ title: words }) });
      return thing(spec, { description: words })
        .withVersion({ version: "v2", spec: spec.pick({ a: true }) })
        .crd();
    };
    expect(compareCrds(described("Old."), described("New."))).toEqual([
      {
        version: "v1",
        breaking: false,
        message: "The descriptions of the object itself, spec.a and spec.b change.",
      },
      { version: "v2", breaking: false, message: "The description of spec.a changes." },
    ]);
  });
});

describe("the rest of a CRD", () => {
  const spec = z.object({ size: z.int(), other: z.int() });
  const status = z.object({ size: z.int() });
  const scale = { specReplicasPath: ".spec.size", statusReplicasPath: ".status.size" };
  const column = (name) => ({ name, type: "integer", jsonPath: ".spec.size" });
  const crd = (more = {}) => thing(spec, { status, ...more }).crd();

  // prettier-ignore
  test.each([
    [{}, { scope: "Cluster" }, breaking, "The scope changes from Namespaced to Cluster, which the server refuses for an installed CRD."],
    [{}, { kind: "Item" }, breaking, "The kind changes from Thing to Item, which the server refuses for an installed CRD."],
    [{}, { plural: "items" }, breaking, "The plural changes from things to items."],
    [{ shortNames: ["th"] }, {}, breaking, 'The short name "th" is removed.'],
    [{}, { categories: ["all"] }, safe, 'The category "all" is added.'],
    [{}, { deprecated: true }, safe, "The version v1 is now deprecated."],
    [{ deprecated: true }, { deprecated: "Use v2." }, safe, "The deprecation warning changes."],
    [{}, { scale }, safe, "The scale subresource is added."],
    [{ scale }, {}, breaking, "The scale subresource is removed, so autoscalers and kubectl scale fail."],
    [{ scale }, { scale: { ...scale, specReplicasPath: ".spec.other" } }, breaking, 'The specReplicasPath of the scale subresource changes from ".spec.size" to ".spec.other".'],
    [{}, { selectableFields: [".spec.size"] }, safe, "Field selectors can now use .spec.size."],
    [{ selectableFields: [".spec.size"] }, {}, breaking, "Field selectors can no longer use .spec.size."],
    [{ printerColumns: [column("A")] }, { printerColumns: [column("B")] }, safe, 'Among the columns of kubectl get, "A" is removed and "B" is added.'],
    [{ printerColumns: [column("A"), column("B")] }, { printerColumns: [column("B"), column("A")] }, safe, "The columns of kubectl get change their order."],
    [{}, { validations: [{ rule: "has(self.spec)" }] }, breaking, 'The CEL rule "has(self.spec)" is added.'],
  ])("%#: $2: $3", (before, after, verdict, message) => {
    expect(verdicts(crd(before), crd(after))).toEqual([[verdict, message]]);
  });

  test("a status may come but not go, and its subresource breaks those who wrote it with the object", () => {
    const [without, withStatus] = [
      crd({ status: undefined, printerColumns: [] }),
      crd({ printerColumns: [] }),
    ];
    expect(verdicts(without, withStatus)).toEqual([
      [safe, "The status subresource is added."],
      [safe, "status: the field is new and optional."],
    ]);
    expect(verdicts(withStatus, without)[0]).toEqual([breaking, "The status subresource is removed."]);
    const inline = structuredClone(withStatus);
    delete inline.spec.versions[0].subresources;
    expect(verdicts(inline, withStatus)).toEqual([
      [breaking, expect.stringContaining("no longer sets its status")],
    ]);
  });

  test("only the labels and annotations that the code declares are compared", () => {
    const marked = (labels) => ({ ...crd(), metadata: { ...crd().metadata, labels } });
    expect(verdicts(marked({ helm: "yes", tier: "a" }), marked({ tier: "b" }))).toEqual([
      [safe, 'The CRD\'s label tier is set to "b".'],
    ]);
  });

  test("an unknown key breaks", () => {
    const next = crd();
    next.spec.future = next.spec.versions[0].future = next.spec.versions[0].subresources.future = {};
    const unknown = [breaking, '"future" changes, and keelson cannot tell whether that is safe.'];
    expect(verdicts(crd(), next)).toEqual([unknown, unknown, unknown]);
  });
});

describe("versions", () => {
  const spec = z.object({ size: z.int() });
  const same = (object) => object;
  const converted = { toStored: same, fromStored: same };
  const only = (version) => thing(spec, { version }).crd();
  const both = (stored, other, more = {}, storedSpec = spec) =>
    thing(storedSpec, { version: stored })
      .withVersion({ version: other, spec, ...more })
      .crd({ conversionWebhook: { url: "https://localhost" } });
  const unserved = (crd) => {
    crd.spec.versions[1].served = false;
    return crd;
  };

  test("a new storage version asks for a migration", () => {
    expect(compareCrds(only("v1"), both("v2", "v1"))).toEqual([
      { version: "v2", breaking: false, message: "The version v2 is new." },
      { version: "v2", breaking: false, message: expect.stringMatching(/v2 instead of v1.*keelson migrate/) },
    ]);
  });

  test("a new storage version with another schema breaks unless objects are converted", () => {
    const renamed = z.object({ count: z.int() });
    expect(verdicts(only("v1"), both("v2", "v1", {}, renamed)).at(-1)).toEqual([
      breaking,
      expect.stringContaining("may not fit them at spec.count and spec.size."),
    ]);
    const changes = verdicts(only("v1"), both("v2", "v1", converted, renamed));
    expect(changes.map(([verdict]) => verdict)).toEqual([safe, safe, safe]);
  });

  test("a version may go only when it is neither served nor stored", () => {
    const retired = unserved(both("v2", "v1"));
    expect(verdicts(both("v2", "v1"), retired)).toEqual([
      [breaking, expect.stringContaining("no longer served")],
    ]);
    expect(verdicts(both("v2", "v1"), only("v2"))).toEqual([
      [breaking, expect.stringContaining("still served")],
    ]);
    expect(verdicts({ ...retired, status: { storedVersions: ["v1", "v2"] } }, only("v2"))).toEqual([
      [breaking, expect.stringContaining("keelson migrate")],
    ]);
    expect(verdicts({ ...retired, status: { storedVersions: ["v2"] } }, only("v2"))).toEqual([
      [safe, "The version v1 is removed. It was neither served nor stored."],
    ]);
  });

  test("the schema of a version that is not served matters only while objects are stored in it", () => {
    const [installed, next] = [both("v2", "v1"), both("v2", "v1", { spec: z.object({}) })].map(unserved);
    expect(verdicts(installed, next)).toEqual([[safe, expect.stringContaining("spec.size")]]);
    installed.status = { storedVersions: ["v1", "v2"] };
    expect(verdicts(installed, next)).toEqual([[breaking, expect.stringContaining("spec.size")]]);
  });

  test("the conversion webhook may go only with the last other version", () => {
    expect(verdicts(both("v2", "v1", converted), both("v2", "v1"))).toEqual([
      [breaking, expect.stringContaining("webhook is removed")],
    ]);
    const changes = verdicts(unserved(both("v2", "v1", converted)), only("v2"));
    expect(changes.map(([verdict]) => verdict)).toEqual([safe, safe]);
  });
});

test("changes that are not called breaking leave every valid value valid, and as it was", () => {
  // Two schemas are made from settings that differ in one place. zod judges values, so the oracle shares no code.
  const optional = (...values) => fc.constantFrom(undefined, ...values);
  const settings = {
    type: fc.constantFrom("int", "number", "string", "enum", "list"),
    lower: optional(["min", 0], ["min", 1], ["min", 2], ["gt", 0], ["gt", 1]),
    upper: optional(["max", 2], ["max", 3], ["lt", 3], ["lt", 4]),
    factor: optional(2, 4),
    pattern: optional(/^a/, /b$/),
    choices: fc.subarray(["a", "ab", "b"], { minLength: 1 }),
    presence: fc.constantFrom("required", "optional", "nullable", "default", "absent"),
    isOpen: fc.boolean(),
  };
  const values = [
    undefined,
    null,
    -1,
    0,
    0.5,
    1,
    2,
    2.5,
    3,
    4,
    "",
    "a",
    "b",
    "ab",
    "abab",
    [],
    [1],
    [1, 2, 3, 4],
  ];
  const specOf = ({ type, lower, upper, factor, pattern, choices, presence, isOpen }) => {
    let field = {
      int: z.int(),
      number: z.number(),
      string: text,
      enum: z.enum(choices),
      list: z.array(z.int()),
    }[type];
    const checks = [lower, upper, factor && ["multipleOf", factor], pattern && ["regex", pattern]];
    for (const [method, argument] of checks.filter(Boolean)) field = field[method]?.(argument) ?? field;
    const usual = values.find((value) => field.safeParse(value).success);
    if (presence === "default" && usual !== undefined) field = field.default(usual);
    if (presence === "optional" || presence === "nullable") field = field[presence]();
    return (isOpen ? z.looseObject : z.object)(presence === "absent" ? {} : { a: field });
  };
  const edit = fc.oneof(...Object.entries(settings).map(([name, value]) => fc.record({ [name]: value })));

  let reportedAsSafe = 0;
  const property = fc.property(fc.record(settings), edit, (given, edited) => {
    const [before, after] = [specOf(given), specOf({ ...given, ...edited })];
    const changes = compareCrds(thing(before).crd(), thing(after).crd());
    if (changes.some((change) => change.breaking)) return;
    if (changes.length > 0) reportedAsSafe++;
    for (const value of values) {
      const stored = before.safeParse(value === undefined ? {} : { a: value }).data;
      if (stored) expect(after.safeParse(stored).data).toMatchObject(stored);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
  expect(reportedAsSafe).toBeGreaterThan(15);
});
