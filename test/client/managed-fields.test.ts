import fc from "fast-check";
import { expect, test } from "vitest";
import { parseWithoutManagedFields } from "../../src/client/encoding/managed-fields.js";

const parse = (text) => parseWithoutManagedFields(Buffer.from(text));
const entries = [{ manager: 'a"\\', fieldsV1: { 'k:{"name":"x"}': { ".": {} } } }];

test("leaves managedFields out of an event and of each item of a page", () => {
  const object = { metadata: { name: "a", managedFields: entries, uid: "1" }, data: { a: "]" } };
  const trimmed = { metadata: { name: "a", uid: "1" }, data: { a: "]" } };
  expect(parse(JSON.stringify({ type: "ADDED", object }))).toStrictEqual({
    type: "ADDED",
    object: trimmed,
  });
  expect(parse(JSON.stringify({ items: [object, trimmed] }))).toStrictEqual({
    items: [trimmed, trimmed],
  });
});

test.each(["]", "[x]", "}]},", '}]},"a'])("keeps them whole if a key of theirs has %j", (key) => {
  const event = { object: { metadata: { managedFields: [{ fieldsV1: { [key]: {} } }], name: "a" } } };
  expect(parse(JSON.stringify(event))).toStrictEqual(event);
});

test("never changes anything else, however much it looks like managedFields", () => {
  const key = fc.constantFrom("managedFields", 'x"managedFields', "metadata", "items", "object", "a");
  const text = fc.constantFrom('"managedFields":[', "]", "[", '"', "\\", "é", "");
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      text,
      fc.constant(0),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(key, tie("value"), { maxKeys: 3 }),
    ),
  }));
  const metadata = fc.record(
    { annotations: fc.dictionary(key, text), managedFields: fc.constant(entries) },
    { requiredKeys: [] },
  );
  const rest = (page) =>
    page.items.map(({ metadata: { managedFields, ...kept }, ...body }) => ({ ...body, kept }));
  fc.assert(
    fc.property(fc.array(fc.record({ data: value, metadata, spec: value }), { maxLength: 3 }), (items) => {
      const json = JSON.stringify({ items });
      const parsed = parse(json);
      expect(rest(parsed)).toEqual(rest(JSON.parse(json)));
      for (const { metadata } of parsed.items)
        expect([undefined, entries]).toContainEqual(metadata.managedFields);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("copes with megabytes of managedFields", () => {
  const object = { metadata: { name: "a", managedFields: Array(200_000).fill(entries[0]) } };
  expect(parse(JSON.stringify({ object })).object.metadata.name).toBe("a");
});
