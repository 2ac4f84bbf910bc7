import { type } from "arktype";
import { expect, test } from "vitest";
import { z } from "zod";
import { freezeSharing } from "../../src/cache/freeze.js";
import { thing } from "./support.js";

const one = z.int().default(1);
const unchecked = { "x-kubernetes-preserve-unknown-fields": true };
const member = (kind, rest) => z.object({ kind: z.literal(kind), ...rest });
const isFrozen = (value) =>
  Object.isFrozen(value) && (typeof value !== "object" || Object.values(value ?? {}).every(isFrozen));

test.each([
  ["a null", z.object({ a: z.int().nullable().default(null) }), {}, { a: null }],
  ["no null that is allowed", z.object({ a: one.nullable(), b: one }), { a: null }, { a: null, b: 1 }],
  ["a default's own", z.object({ a: z.object({ b: one }).prefault({}) }), {}, { a: { b: 1 } }],
  ["no absent parent", z.object({ a: z.object({ b: one }).optional(), c: one }), {}, { c: 1 }],
  [
    "items",
    z.object({ a: z.array(z.object({ b: one })) }),
    { a: [{ b: 0 }, {}] },
    { a: [{ b: 0 }, { b: 1 }] },
  ],
  [
    "records",
    z.object({ a: z.record(z.string(), z.object({ b: one })) }),
    { a: { x: {} } },
    { a: { x: { b: 1 } } },
  ],
  ["an inherited name", z.object({ constructor: one }), {}, JSON.parse('{"constructor":1}')],
  [
    "a broken object",
    z.object({ a: z.array(z.object({ b: one })), c: one }),
    { a: [5, {}] },
    { a: [5, { b: 1 }], c: 1 },
  ],
  [
    "a union's member",
    z.object({ u: z.union([member("x", { x: z.object({ b: one }) }), member("y", {})]) }),
    { u: { kind: "x", x: {} } },
    { u: { kind: "x", x: { b: 1 } } },
  ],
  [
    "a member that the CRD leaves unchecked",
    z.object({ u: z.union([z.string(), member("x", { x: one }), member("y", { y: one })]).meta(unchecked) }),
    { u: { kind: "y" } },
    { u: { kind: "y", y: 1 } },
  ],
  ["the end of a pipe", z.object({ a: z.int().optional().pipe(one) }), {}, { a: 1 }],
  [
    "ArkType's",
    type({ a: "number | null = null", b: [{ c: "number = 1" }, "=", () => ({})] }),
    {},
    { a: null, b: { c: 1 } },
  ],
])("defaults fill in %s, and come out again", (_, spec, stored, expected) => {
  const { schema } = thing(spec);
  const object = freezeSharing({ spec: stored }, undefined);
  const filled = schema.withDefaults(object);
  expect(filled).toEqual({ spec: expected });
  expect(isFrozen(filled)).toBe(true);
  expect(schema.withDefaults(object)).toBe(filled);
  expect(schema.withDefaults(filled)).toBe(filled);
  expect(schema.withoutDefaults(filled, object)).toEqual(object);
});

test("a value that was edited, or that replaces a stored one, stays in a write", () => {
  const { schema } = thing(z.object({ a: one, zones: z.record(z.string(), z.object({ b: one })) }));
  const stored = { spec: { zones: { x: {}, y: { b: 5 } } } };
  const edited = { spec: { a: 2, zones: { x: { b: 1 }, y: { b: 1 } } } };
  expect(schema.withoutDefaults(edited, stored)).toEqual({ spec: { a: 2, zones: { x: {}, y: { b: 1 } } } });
});

test("a status is never filled in, and a conversion function is given the defaults", async () => {
  const spec = z.object({ a: z.int().nullable().default(null) });
  const Thing = thing(spec, { status: z.object({ b: one }) }).withVersion({
    version: "v2",
    spec: z.object({ unlimited: z.boolean() }),
    toStored: () => ({ spec: {} }),
    fromStored: (stored) => ({ spec: { unlimited: stored.spec.a === null } }),
  });
  expect(Thing.schema.withDefaults({ spec: {}, status: {} }).status).toEqual({});
  const converted = await Thing.convert({ apiVersion: "example.com/v1", spec: {} }, "example.com/v2");
  expect(converted.spec).toEqual({ unlimited: true });
});
