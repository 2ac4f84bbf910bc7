/*
 * A SHA-256 digest of a JSON value, in which the order of keys does not count. Every apply takes one or two, so the
 * value is fed to the hash through one small buffer, with no copy or text of it in between. Digests are compared
 * within one process and never stored, so their form may change.
 */
import { createHash, type Hash } from "node:crypto";

const buffer = new Uint8Array(4096);
let length = 0;
let hash: Hash;

/** The bytes that give a value its structure. Any byte below them is a character. */
const [wide, text, scalar, list, map, end] = [250, 251, 252, 253, 254, 255];

export function digest(value: unknown): string {
  hash = createHash("sha256");
  length = 0;
  putValue(value);
  return hash.update(buffer.subarray(0, length)).digest("base64");
}

function putValue(given: unknown): void {
  const value = hasJsonForm(given) ? given.toJSON() : given;
  if (typeof value !== "object" || value === null) {
    putText(typeof value === "string" ? text : scalar, String(value));
    return;
  }
  if (Array.isArray(value)) {
    put(list);
    for (const item of value) putValue(item);
  } else {
    put(map);
    for (const key of sortedKeys(value)) {
      const field = (value as Record<string, unknown>)[key];
      if (field === undefined) continue;
      putText(text, key);
      putValue(field);
    }
  }
  put(end);
}

function hasJsonForm(value: unknown): value is { toJSON(): unknown } {
  return typeof value === "object" && typeof (value as { toJSON?: unknown } | null)?.toJSON === "function";
}

/** Most maps have a few keys, and for those `sort` allocates several times what the keys take. */
function sortedKeys(map: object): string[] {
  const keys = Object.keys(map);
  if (keys.length > 16) return keys.sort();
  for (let next = 1; next < keys.length; next++) {
    const key = keys[next] ?? "";
    let at = next;
    for (; at > 0 && (keys[at - 1] ?? "") > key; at--) keys[at] = keys[at - 1] ?? "";
    keys[at] = key;
  }
  return keys;
}

function putText(type: number, characters: string): void {
  put(type);
  for (let at = 0; at < characters.length; at++) {
    const code = characters.charCodeAt(at);
    if (code >= wide) {
      put(wide);
      put(code >> 8);
    }
    put(code & 255);
  }
}

function put(byte: number): void {
  buffer[length++] = byte;
  if (length < buffer.length) return;
  hash.update(buffer);
  length = 0;
}
