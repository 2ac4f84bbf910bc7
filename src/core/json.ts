import type { Draft } from "./shapes.js";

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

/** A mutable deep copy of a cached object, or of any part of one. */
export function draft<T>(object: T): Draft<T> {
  return copy(object) as Draft<T>;
}

function copy(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(copy);
  if (!isRecord(value)) return value;
  // Spreading makes `__proto__` an own field, so assigning to it below cannot change the prototype.
  const result = { ...value };
  for (const key of Object.keys(result)) result[key] = copy(result[key]);
  return result;
}

/** Equality as JSON sees it: key order does not count, and an `undefined` field is an absent one. */
export function jsonEqual(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) {
    return Array.isArray(b) && a.length === b.length && a.every((item, at) => jsonEqual(item, b[at]));
  }
  if (!isRecord(a) || !isRecord(b)) return false;
  return (
    Object.keys(a).every((key) => jsonEqual(a[key], ownField(b, key))) &&
    Object.keys(b).every((key) => b[key] === undefined || Object.hasOwn(a, key))
  );
}

/** The JSON merge patch that turns `from` into `to`, or `undefined` if they are equal. */
export function mergePatchBetween(from: JsonObject, to: JsonObject): JsonObject | undefined {
  const changes: [string, unknown][] = [];
  for (const key of new Set([...Object.keys(from), ...Object.keys(to)])) {
    const [before, after] = [ownField(from, key), ownField(to, key)];
    if (jsonEqual(before ?? null, after ?? null)) continue;
    const change = isRecord(before) && isRecord(after) ? mergePatchBetween(before, after) : (after ?? null);
    if (change !== undefined) changes.push([key, change]);
  }
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}
