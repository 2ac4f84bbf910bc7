import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseWithoutManagedFields } from "../../src/client/encoding/managed-fields.js";
import { SharingParser } from "../../src/client/encoding/sharing-parser.js";

const seeded = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 400) };
const parse = (value, parser = new SharingParser()) => parser.parse(Buffer.from(JSON.stringify(value)));

// The texts are built by hand, so that they have repeated keys and every spelling. The alphabets are small, so that
// values recur. "Aa" and "BB" have one hash, and so have the maps and lists that hold them.
const keys = ["a", "ab", "\\u0061", "é", "__proto__", "constructor", "0", "7", "", "Aa", "BB"];
const key = fc.constantFrom(...keys, "items", "object", "metadata", "managedFields");
const pieces = [
  "a",
  "Aa",
  "BB",
  "é",
  "😀",
  "\\ud800",
  '\\"',
  "\\\\",
  "\\n",
  "]",
  "[",
  "}]},",
  "\x7f",
  "12345678",
];
const string = fc.array(fc.constantFrom(...pieces), { maxLength: 3 }).map((parts) => `"${parts.join("")}"`);
const numbers = ["0", "-0", "1", "12", "123", "1.5", "1e2", "1E-2", "9007199254740993", "1e999"];
const literal = fc.constantFrom(...numbers, "true", "false", "null");
const listOf = (item) => fc.array(item, { maxLength: 3 }).map((items) => `[${items.join()}]`);
const mapOf = (...fields) =>
  fc
    .array(fc.oneof(...fields), { maxLength: 4 })
    .map((all) => `{${all.map(([k, v]) => `"${k}":${v}`).join()}}`);
const { value } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, string, literal, listOf(tie("value")), mapOf(fc.tuple(key, tie("value")))),
}));
const any = fc.tuple(key, value);
const named = (name, part) => ({ weight: 2, arbitrary: fc.tuple(fc.constant(name), part) });
const entries = listOf(mapOf(fc.tuple(fc.constantFrom("manager", "f:]", 'k:{\\"a\\":1}'), string)));
const object = mapOf(any, named("metadata", mapOf(any, named("managedFields", entries))));
const text = mapOf(any, named("object", object), named("items", listOf(object)));

/** What `JSON.parse` gives, less the managed fields, or `undefined` if it throws. */
function expected(bytes) {
  let parsed;
  try {
    parsed = JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
  const maps = (part) =>
    [part].flat().filter((item) => item && typeof item === "object" && !Array.isArray(item));
  for (const { metadata } of [parsed?.items, parsed?.object].flatMap(maps))
    for (const map of maps(metadata)) delete map.managedFields;
  return parsed;
}

/** A form that shows the order of keys, the sign of zero, and any prototype but the usual one. */
function exactly(part) {
  if (typeof part !== "object" || part === null) return Object.is(part, -0) ? "-0" : `${typeof part} ${part}`;
  const type = [Object.prototype, Array.prototype].indexOf(Object.getPrototypeOf(part));
  return JSON.stringify([type, Object.entries(part).map(([name, field]) => [name, exactly(field)])]);
}

const isFrozen = (part) =>
  Object.isFrozen(part) &&
  Object.values(part ?? {}).every((field) => typeof field === "string" || isFrozen(field));

const partsOf = (part) =>
  part && typeof part === "object" ? [part, ...Object.values(part).flatMap(partsOf)] : [];
const hasPartTwice = (object) => new Set(partsOf(object)).size < partsOf(object).length;

test("every text of a list gives what JSON.parse gives, frozen, whatever came before it", () => {
  const property = fc.property(fc.array(text, { maxLength: 5 }), fc.array(fc.nat()), (texts, repeats) => {
    const parser = new SharingParser();
    for (const json of [...texts, ...repeats.map((at) => texts[at % texts.length] ?? "{}")]) {
      const parsed = parser.parse(Buffer.from(json));
      expect(exactly(parsed)).toBe(exactly(expected(json)));
      expect(isFrozen(parsed)).toBe(true);
      expect([parsed.items, parsed.object].flat().filter(hasPartTwice)).toEqual([]);
    }
  });
  fc.assert(property, seeded);
});

test("a text with a byte changed, added or lost gives what JSON.parse gives, or nothing", () => {
  const byte = fc.constantFrom(...Buffer.from('"\\,:[]{}01-.eu \n\0'), 0x80, 0xc3, 0xff);
  const edit = fc.record({
    at: fc.nat(),
    removed: fc.constantFrom(0, 1, 99),
    added: fc.array(byte, { maxLength: 1 }),
  });
  const property = fc.property(text, fc.array(edit, { minLength: 10 }), (json, edits) => {
    for (const { at, removed, added } of edits) {
      const parser = new SharingParser();
      const bytes = Buffer.from([...Buffer.from(json)].toSpliced(at % json.length, removed, ...added));
      // The text before it is the whole one, so that the parser has every chance to take the two for the same.
      expect(exactly(parser.parse(Buffer.from(json)))).toBe(exactly(expected(json)));
      const parsed = parser.parse(bytes);
      // Managed fields are skipped unread, so damage to them may go unseen.
      const isSeen = expected(bytes) !== undefined || !json.includes('"managedFields":[');
      if (parsed && isSeen) expect(exactly(parsed)).toBe(exactly(expected(bytes)));
    }
  });
  fc.assert(property, seeded);
});

test("cutting managed fields out for JSON.parse loses nothing else", () => {
  const property = fc.property(text, (json) => {
    const parsed = parseWithoutManagedFields(Buffer.from(json));
    const plain = (part) => JSON.stringify(expected(JSON.stringify(part)));
    expect(plain(parsed)).toBe(plain(JSON.parse(json)));
  });
  fc.assert(property, seeded);
});

test("objects share their equal parts, even if they are not neighbours", () => {
  const pod = (at) => ({ metadata: { name: `pod-${at}` }, spec: { env: [{ name: `template-${at % 20}` }] } });
  const parser = new SharingParser();
  const pods = Array.from({ length: 2000 }, (_, at) => parse({ object: pod(at) }, parser).object);
  expect(new Set(pods.map(({ spec }) => spec)).size).toBeLessThan(200);
});

test("no map or list stands twice in one object, so that an edit of its structuredClone changes one place", () => {
  const container = (name) => ({ name, args: ["a"], command: ["a"], env: [{ name: "A" }], resources: {} });
  const pod = (...names) => ({ spec: { containers: names.map(container), grid: [[1], [1]] } });
  const { items } = parse({ items: [pod("a", "b"), pod("b", "b"), pod("c", "a", "b")] });
  expect(items.filter(hasPartTwice)).toEqual([]);
});

test("deep nesting and endless new keys are left to JSON.parse, and the next text is read again", () => {
  const parser = new SharingParser();
  for (const [open, close] of ["[]", ['{"a":', "}"]])
    expect(parser.parse(Buffer.from(`{"a":${open.repeat(9000)}1${close.repeat(9000)}}`))).toBeUndefined();
  const data = Object.fromEntries(Array.from({ length: 20_000 }, (_, at) => [`key-${at}`, ""]));
  expect(parse({ data }, parser)).toBeUndefined();
  expect(parse({ data: { a: "b" } }, parser)).toEqual({ data: { a: "b" } });
});

test("it works where code generation is forbidden", () => {
  const resolveDir = fileURLToPath(new URL("../../src/client/encoding", import.meta.url));
  const contents = `import { SharingParser } from "./sharing-parser.js";
    console.log(JSON.stringify(new SharingParser().parse(Buffer.from('{"a":[{"b":1}]}'))));`;
  const { outputFiles } = buildSync({
    stdin: { contents, resolveDir },
    bundle: true,
    platform: "node",
    write: false,
  });
  const flag = "--disallow-code-generation-from-strings";
  const output = execFileSync(process.execPath, [flag], { input: outputFiles[0].text, encoding: "utf8" });
  expect(output).toBe('{"a":[{"b":1}]}\n');
});
