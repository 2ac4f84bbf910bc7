import type { Draft } from "./shapes.js";

/** Any JSON object. */
export type JsonObject = Record<string, unknown>;

export function isRecord(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A record whose entries are its fields. A Map or a promise has none, and would pass for an empty one. */
export function isDictionary(value: unknown): value is JsonObject {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/** Keys are users' text: a ConfigMap may well have one named `constructor`. */
export function ownField<T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Twice the nesting that the API server accepts. A value that goes deeper contains itself. */
const mostLevels = 20_000;
/** A merge patch is worked out field by field down to here, which is deeper than a write may be. */
const mostPatchLevels = 512;

/** Gives a mutable deep copy of a cached object, or of any part of one, however deeply it is nested. */
export function draft<T>(object: T): Draft<T> {
  if (typeof object !== "object") return object as Draft<T>;
  const root = { object };
  const pending: [object, number][] = [[root, 0]];
  for (let next; (next = pending.pop());) {
    const [parent, level] = next as [JsonObject, number];
    if (level > mostLevels) throw new RangeError("draft: the value contains itself. Give it plain JSON.");
    for (const key of Array.isArray(parent) ? parent.keys() : Object.keys(parent)) {
      const field = parent[key];
      if (typeof field !== "object" || field === null) continue;
      // Spreading makes `__proto__` an own field, so assigning to it cannot change the prototype.
      const copy = Array.isArray(field) ? field.slice() : { ...field };
      parent[key] = copy;
      pending.push([copy, level + 1]);
    }
  }
  return root.object as Draft<T>;
}

/** Every string, number, boolean and null in a value, in no particular order. */
export function* leavesOf(root: unknown): Generator {
  for (const pending = [root]; pending.length > 0;) {
    const value = pending.pop();
    if (typeof value !== "object" || value === null) yield value;
    else for (const field of Object.values(value)) pending.push(field);
  }
}

/** Equality as JSON sees it: key order does not count, and an `undefined` field is an absent one. */
export function jsonEqual(one: unknown, other: unknown): boolean {
  // The pairs that are yet to be compared lie side by side.
  for (const pending = [one, other]; pending.length > 0;) {
    const b = pending.pop();
    const a = pending.pop();
    if (a === b) continue;
    if (Array.isArray(a) && Array.isArray(b) && a.length === b.length) {
      for (const at of a.keys()) pending.push(a[at], b[at]);
    } else if (isRecord(a) && isRecord(b)) {
      if (Object.keys(b).some((key) => b[key] !== undefined && !Object.hasOwn(a, key))) return false;
      for (const key of Object.keys(a)) pending.push(a[key], ownField(b, key));
    } else {
      return false;
    }
  }
  return true;
}

/** The JSON merge patch that turns `from` into `to`, or `undefined` if they are equal. */
export function mergePatchBetween(from: JsonObject, to: JsonObject, level = 1): JsonObject | undefined {
  if (from === to) return undefined;
  const changes: [string, unknown][] = [];
  for (const key of new Set([...Object.keys(from), ...Object.keys(to)])) {
    const [before, after] = [ownField(from, key) ?? null, ownField(to, key) ?? null];
    if (isRecord(before) && isRecord(after) && level < mostPatchLevels) {
      const inner = mergePatchBetween(before, after, level + 1);
      if (inner) changes.push([key, inner]);
    } else if (!jsonEqual(before, after)) {
      changes.push([key, after]);
    }
  }
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}
