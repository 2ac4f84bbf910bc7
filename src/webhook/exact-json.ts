import { randomUUID } from "node:crypto";
import { encodeJson, holdsRoundedInteger, maxWriteNesting } from "../core/json-encoding.js";
import { draft, isRecord, jsonEqual, type JsonObject, ownField } from "../core/json.js";
import { isNestedTooDeeply } from "../core/json-depth.js";

/** Like `JSON.parse`, but an int64 that a number cannot hold becomes a bigint. */
export function parseExact(text: string): unknown {
  const parsed: unknown = JSON.parse(text);
  if (!holdsRoundedInteger(parsed)) return parsed;
  const marker = randomUUID();
  const root = { value: JSON.parse(quoteIntegers(text, marker)) as unknown };
  // A reviver would run out of stack on an object that the API server accepts.
  for (let pending: JsonObject[] = [root], parent; (parent = pending.pop());) {
    for (const [key, value] of Object.entries(parent)) {
      if (typeof value === "object" && value) pending.push(value as JsonObject);
      else if (typeof value === "string" && value.startsWith(marker))
        parent[key] = BigInt(value.slice(marker.length));
    }
  }
  return root.value;
}

/** Like `encodeJson`, at any depth. A conversion is of a whole list, which one deep object must not make unreadable. */
export function encodeExact(action: string, body: JsonObject): Buffer {
  if (!isNestedTooDeeply(body, maxWriteNesting)) return encodeJson(action, body);
  let text = "";
  // Drafting refuses a value that contains itself. A string on the stack is text to write as it is.
  for (let pending: (string | [unknown])[] = [[draft(body)]], next; (next = pending.pop()) !== undefined;) {
    const [value] = next;
    if (typeof next === "string") text += next;
    else if (!Array.isArray(value) && !isRecord(value)) text += encodeJson(action, value).toString();
    else {
      const isList = Array.isArray(value);
      const fields = Object.entries(value).filter(([, field]) => isList || field !== undefined);
      text += isList ? "[" : "{";
      pending.push(isList ? "]" : "}");
      for (const [at, [key, field]] of [...fields.entries()].reverse())
        pending.push([field], (at > 0 ? "," : "") + (isList ? "" : `${JSON.stringify(key)}:`));
    }
  }
  return Buffer.from(text);
}

/**
 * Each operation repeats its whole path, so many edits under one long key make a patch far larger than the object.
 * Past this, the patch replaces whole top-level fields.
 */
const mostPathCharacters = 2 ** 20;

/** The JSON Patch between two objects as text, or `undefined` if they are equal. */
export async function patchBetween(before: unknown, after: unknown): Promise<string | undefined> {
  if (jsonEqual(before, after)) return undefined;
  const { default: jsonPatch } = await import("fast-json-patch");
  const marker = randomUUID();
  // The library knows no bigint, and would take an `undefined` or a Date for something that JSON has.
  const plain = (value: unknown) =>
    JSON.parse(quoteIntegers(encodeJson("patch the object", value).toString(), marker)) as JsonObject;
  const [old, edited] = [plain(before), plain(after)];
  let operations = jsonPatch.compare(old, edited);
  if (operations.length === 0) return undefined;
  if (operations.reduce((sum, { path }) => sum + path.length, 0) > mostPathCharacters) {
    const names = new Set([...Object.keys(old), ...Object.keys(edited)]);
    operations = [...names]
      .filter((name) => !jsonEqual(ownField(old, name), ownField(edited, name)))
      .map((name) => {
        const [path, value] = [`/${jsonPatch.escapePathComponent(name)}`, ownField(edited, name)];
        return value === undefined ? { op: "remove", path } : { op: "add", path, value };
      });
  }
  return JSON.stringify(operations).replace(new RegExp(`"${marker}(-?\\d+)"`, "g"), "$1");
}

/** Node 20 does not show a reviver the source text, so large integers in valid JSON travel as marked strings. */
function quoteIntegers(json: string, marker: string): string {
  let inString = false;
  return json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    if (inString || !holdsRoundedInteger(Number(token))) return token;
    return `"${marker}${/^-?\d+$/.test(token) ? token : String(BigInt(Number(token)))}"`;
  });
}
