import { isRecord, type JsonObject } from "../../core/json.js";
import { parseObject } from "./body.js";

const field = Buffer.from('"managedFields":[');
const punctuation = Buffer.from("]},{\n");
const [quote, openList, closeList, a, z] = [0x22, 0x5b, 0x5d, 0x61, 0x7a];

/**
 * Where the list of managed fields that opens at a byte ends, or `undefined` if only parsing it can tell.
 *
 * The server puts no other list inside, so the list ends at the first `]` that is not in a string. The first `]` of
 * all is outside a string if mere punctuation leads from it to the end of the text, or to a quote and then a letter,
 * because a quote that closed a string could not be followed by one. So half of an object's bytes are never read.
 */
export function endOfManagedFields(bytes: Buffer, open: number): number | undefined {
  const close = bytes.indexOf(closeList, open);
  if (close < 0 || bytes.lastIndexOf(openList, close) !== open) return undefined;
  let at = close + 1;
  while (punctuation.includes(bytes[at] ?? 0)) at++;
  const letter = bytes[at + 1] ?? 0;
  return at === bytes.length || (bytes[at] === quote && letter >= a && letter <= z) ? close + 1 : undefined;
}

/**
 * Parses a page or a watch event without its objects' `managedFields`, which would take near half the time.
 * Each cut leaves a mark. Unless every mark turns up in an object's own metadata, some cut hit a user's data,
 * and the text is parsed whole instead. So the result may still have managedFields, but never lacks anything else.
 */
export function parseWithoutManagedFields(bytes: Buffer): JsonObject | undefined {
  const pieces = cut(bytes);
  const parsed = parseObject(pieces.join("0"));
  const objects: unknown[] = Array.isArray(parsed?.items) ? parsed.items : [parsed?.object];
  let marks = 0;
  for (const object of objects) {
    if (!isRecord(object) || !isRecord(object.metadata) || object.metadata.managedFields !== 0) continue;
    const { managedFields, ...metadata } = object.metadata;
    object.metadata = metadata;
    marks++;
  }
  return marks === pieces.length - 1 ? parsed : parseObject(bytes.toString());
}

/** The text around the values of `managedFields`. */
function cut(bytes: Buffer): string[] {
  const pieces: string[] = [];
  let start = 0;
  for (let found; (found = bytes.indexOf(field, start)) >= 0;) {
    const open = found + field.length - 1;
    const end = endOfManagedFields(bytes, open);
    if (end === undefined) break;
    pieces.push(bytes.toString("utf8", start, open));
    start = end;
  }
  pieces.push(bytes.toString("utf8", start));
  return pieces;
}
