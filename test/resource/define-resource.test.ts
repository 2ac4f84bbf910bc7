import { type } from "arktype";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import * as mini from "zod/mini";
import { UsageError } from "../../src/core/errors.js";
import { defineKind } from "../../src/core/kind.js";
import { defineResource, isResource } from "../../src/resource/define-resource.js";
import { names, specSchema, thing } from "./support.js";

const spec = z.object({ replicas: z.int(), name: z.string() });

test("a resource is a frozen kind", () => {
  const Thing = thing(spec);
  expect(Thing).toMatchObject({
    apiVersion: "example.com/v1",
    kind: "Thing",
    plural: "things",
    scope: "Namespaced",
  });
  expect(Object.isFrozen(Thing)).toBe(true);
  expect([Thing, Thing.versions.v1, defineKind({ apiVersion: "v1", kind: "Pod" })].map(isResource)).toEqual([
    true,
    true,
    false,
  ]);
});

test("each CRD is a fresh copy of plain JSON", () => {
  const Thing = thing(spec, { status: z.object({}) });
  const expected = JSON.parse(JSON.stringify(Thing.crd()));
  Thing.crd().spec.versions[0].schema.openAPIV3Schema.properties.status.properties.conditions.type = "edited";
  expect(Thing.crd()).toStrictEqual(expected);
});

test("descriptions reach the CRD, and other annotations do not", () => {
  const field = z
    .string()
    .nullable()
    .meta({ description: "Text.", examples: ["a"], deprecated: true, own: 1 });
  expect(specSchema(z.object({ field })).properties.field).toEqual({
    type: "string",
    nullable: true,
    description: "Text.",
  });
});

test("fields may be named like keywords and like members of Object", () => {
  const fields = ["type", "properties", "$ref", "not", "constructor", "default"];
  const schema = specSchema(z.object(Object.fromEntries(fields.map((name) => [name, z.boolean()]))));
  expect(schema.properties).toEqual(Object.fromEntries(fields.map((name) => [name, { type: "boolean" }])));
});

describe("what a CRD cannot express is refused by field", () => {
  const Tree = z.object({
    get children() {
      return z.array(Tree);
    },
  });
  const variant = (name, fields) => z.object({ type: z.literal(name), ...fields });
  const listMap = (item) => z.array(item).meta({ "x-kubernetes-list-map-keys": ["name"] });

  test.each([
    ["spec.a is not JSON", z.date()],
    ["spec.a[*].b is not JSON", z.array(z.object({ b: z.bigint().optional() }))],
    ["spec.a[*] is not JSON", z.record(z.string(), z.set(z.string()))],
    ["spec.a is transformed", z.string().transform((text) => text.length)],
    ["spec.a is transformed", z.stringbool()],
    ["spec.a.children[*] is recursive", Tree],
    ["spec.a is a tuple", z.tuple([z.string(), z.int()])],
    ["spec.a may be boolean or string", z.union([z.string(), z.boolean()])],
    ["spec.a may be number or string", z.union([z.string(), z.number()])],
    [
      "spec.a.b may be boolean or string",
      z.union([variant("x", { b: z.string() }), variant("y", { b: z.boolean() })]),
    ],
    ['spec.a.b has a "default"', z.union([variant("x", { b: z.int().default(1) }), variant("y", {})])],
    ["spec.a has both named fields", z.object({ b: z.string() }).catchall(z.string())],
    ["spec.a restricts its keys", z.record(z.string().max(5), z.string())],
    ["lack lookahead", z.string().regex(/^(?!kube-)/)],
    ["lack back references", z.string().regex(/(a)\1/)],
    ["lack repeat counts", z.string().regex(/a{1,2000}/)],
    [String.raw`lack the class \p{Letter}`, z.string().regex(/\p{Letter}/u)],
    ['spec.a has the list type "Set"', z.array(z.string()).meta({ "x-kubernetes-list-type": "Set" })],
    ["spec.a is a set of objects", z.array(z.object({})).meta({ "x-kubernetes-list-type": "set" })],
    [
      'spec.a has a CEL rule with the unknown key "mesage"',
      z.int().meta({ "x-kubernetes-validations": [{ rule: "self > 0", mesage: "is too low" }] }),
    ],
    ["spec.a accepts no value", z.null()],
    ['spec.a has the unknown key "x-kubernetes-validation"', z.int().meta({ "x-kubernetes-validation": [] })],
    ["spec.a has CEL rules that are not a list", z.int().meta({ "x-kubernetes-validations": ["self > 0"] })],
    ["spec.a[*].name is a list-map key", listMap(z.object({ name: z.string().optional() }))],
    ["spec.a[*].name is a list-map key", listMap(z.object({ id: z.string() }))],
  ])("%s (zod)", (message, a) => {
    expect(() => thing(z.object({ a }))).toThrow(UsageError);
    expect(() => thing(z.object({ a }))).toThrow(/^defineResource Thing: spec\.a/);
    expect(() => thing(z.object({ a }))).toThrow(message);
  });

  test.each([
    ["spec.a is not JSON", type("Date")],
    ["spec.a is transformed", type("string.numeric.parse")],
    ["spec.a is transformed", type("string").pipe((text) => text.length)],
    ["spec.a may be boolean or string", type("string | boolean")],
  ])("%s (arktype)", (message, a) => {
    expect(() => thing(type({ a }))).toThrow(message);
  });

  test("what only looks like lookahead is accepted", () => {
    const { a } = specSchema(z.object({ a: z.string().regex(/[(?=]\(?!\\1[^]/) })).properties;
    expect(a.pattern).toBe(String.raw`[(?=]\(?!\\1[\s\S]`);
  });
});

test.each([
  [{ plurals: "things" }, 'unknown option "plurals"'],
  [{ group: "example" }, 'group is "example"'],
  [{ version: "1.0" }, 'version is "1.0"'],
  [{ kind: "My Thing" }, 'kind is "My Thing"'],
  [{ plural: undefined }, "plural is undefined"],
  [{ scope: "cluster" }, 'scope is "cluster"'],
  [{ shortNames: "th" }, "shortNames must be an array"],
  [{ spec: undefined }, "spec must be a schema"],
  [{ spec: { replicas: z.int() } }, "spec must be a schema"],
  [{ spec: mini.object({}) }, "not zod/mini"],
  [{ spec: z.string() }, "spec must be the schema of an object"],
  [{ status: z.object({ conditions: z.array(z.string()) }) }, "status.conditions comes with every status"],
  [{ status: z.record(z.string(), z.string()) }, "status must be a plain object"],
  [{ printerColumns: [{ name: "A", type: "int", jsonPath: ".spec.a" }] }, "one of the types"],
  [{ selectableFields: ["spec.name"] }, 'selectableFields has "spec.name"'],
  [
    { scale: { specReplicasPath: ".spec.replicas", statusReplicasPath: ".status.n" } },
    "scale.statusReplicasPath",
  ],
  [
    { scale: { specReplicasPath: ".spec.replicas", statusReplicasPath: ".spec.replicas" } },
    "statusReplicasPath under .status",
  ],
])("a bad option is named: %$", (options, message) => {
  expect(() => defineResource({ ...names, spec, ...options })).toThrow(message);
});

describe("problems", () => {
  const problems = (schema, spec) => thing(schema).schema.problems({ spec, status: "ignored" });

  test("are few and short, however many an object has and however long its keys are", () => {
    const schema = z.object({ routes: z.record(z.string(), z.array(z.url())) });
    const lines = problems(schema, { routes: { ["k".repeat(5000)]: Array(2000).fill("/") } });
    expect([lines.length, lines.at(-1)]).toEqual([21, "and 1980 more"]);
    expect(lines.join().length).toBeLessThan(5000);
  });

  test("are found without waiting, and name their fields", () => {
    const schema = z.object({ ports: z.array(z.int().refine((port) => port !== 22, "is reserved")) });
    expect(problems(schema, { ports: [80] })).toEqual([]);
    expect(problems(schema, { ports: [80, 22] })).toEqual(["spec.ports[1]: is reserved"]);
    expect(problems(type({ a: type("string").narrow((text) => text !== "x") }), { a: "x" })).toEqual([
      expect.stringMatching(/^spec\.a: /),
    ]);
  });

  test("may come from an asynchronous refinement", async () => {
    const schema = z.object({}).refine(async () => false, "is not allowed");
    expect(await problems(schema, {})).toEqual(["spec: is not allowed"]);
  });

  test.each(["hunter2", "a", 'two\n"lines"'])(
    "do not quote the value %j, even if a refinement does",
    (token) => {
      const schema = z.object({ auth: z.object({ token: z.string() }) }).superRefine(({ auth }, context) => {
        context.addIssue({ code: "custom", message: `bad ${auth.token} in ${JSON.stringify(auth)}` });
      });
      expect(problems(schema, { auth: { token } })).toEqual(['spec: bad … in {"token":"…"}']);
    },
  );
});
