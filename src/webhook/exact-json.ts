import { randomUUID } from "node:crypto";
import { encodeJson, holdsRoundedInteger } from "../client/encoding/encode.js";

/** Like `JSON.parse`, but an int64 that a number cannot hold becomes a bigint. */
export function parseExact(text: string): unknown {
  const parsed: unknown = JSON.parse(text);
  if (!holdsRoundedInteger(parsed)) return parsed;
  const marker = randomUUID();
  return JSON.parse(quoteIntegers(text, marker), (_, value: unknown) =>
    typeof value === "string" && value.startsWith(marker) ? BigInt(value.slice(marker.length)) : value,
  );
}

/** The JSON Patch between two objects as text, or `undefined` if they are equal. */
export async function patchBetween(before: unknown, after: unknown): Promise<string | undefined> {
  const { default: jsonPatch } = await import("fast-json-patch");
  const marker = randomUUID();
  // The library knows no bigint, and would take an `undefined` or a Date for something that JSON has.
  const plain = (value: unknown) =>
    JSON.parse(quoteIntegers(encodeJson("patch the object", value).toString(), marker)) as object;
  const operations = jsonPatch.compare(plain(before), plain(after));
  if (operations.length === 0) return undefined;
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
