import { type JsonObject, ownField } from "../core/json.js";
import { maxNesting } from "../core/json-depth.js";

/** Ends the walk that freezes an object. That walk counts levels as it goes, which spares the usual object a second one. */
export class PastLimit extends RangeError {}

/**
 * Deeply freezes freshly parsed JSON, in place, reusing each part of the frozen `like` that is equal.
 * An object's last version, or its neighbour in a list, is mostly the same, so most of the fresh copy dies young.
 */
export function freezeSharing<T>(value: T, like: unknown): T {
  return share(value, like, 1) as T;
}

function share(value: unknown, like: unknown, level: number): unknown {
  // Of two equal strings this keeps the one that is retained already.
  if (value === like) return like;
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return value;
  if (level > maxNesting) throw new PastLimit();
  if (Array.isArray(value)) return shareList(value, Array.isArray(like) ? like : undefined, level);
  if (!isPlain(value)) return value;
  return shareRecord(value, isPlain(like) ? like : undefined, level);
}

function isPlain(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

function shareList(list: unknown[], like: unknown[] | undefined, level: number): unknown {
  let equal = list.length === like?.length;
  for (let at = 0; at < list.length; at++) {
    const other = like?.[at];
    list[at] = share(list[at], other, level + 1);
    if (list[at] !== other) equal = false;
  }
  return equal ? like : Object.freeze(list);
}

function shareRecord(record: JsonObject, like: JsonObject | undefined, level: number): unknown {
  let equal = like !== undefined;
  let size = 0;
  for (const key in record) {
    // An inherited `__proto__` must not be taken for a field.
    const other = key === "__proto__" ? ownField(like, key) : like?.[key];
    const shared = share(record[key], other, level + 1);
    record[key] = shared;
    // A transform may drop a field by setting it to `undefined`.
    if (shared !== other || (other === undefined && !(like && key in like))) equal = false;
    size++;
  }
  return equal && like && Object.keys(like).length === size ? like : Object.freeze(record);
}
