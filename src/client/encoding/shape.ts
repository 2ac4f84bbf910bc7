import type { JsonObject } from "../../core/json.js";
import { mix } from "./recent-values.js";

/** The keys that lead from a page or a watch event to an object's managed fields. */
const wayToManagedFields = [["items", "object"], ["metadata"], ["managedFields"]];

/** Where in the JSON the maps of a shape are. */
interface Place {
  readonly level: number;
  readonly isOnWayToManagedFields: boolean;
}

/**
 * A sequence of keys that a map at one place in the JSON has begun with. The shapes of a place form a tree, in which
 * each has one key more than its parent. The server writes keys in a fixed order, so the next is rarely a surprise.
 */
export class Shape {
  readonly hash: number;
  /** How many maps, and lists in lists, are around the last key. */
  readonly level: number;
  readonly isManagedFields: boolean;
  /** The shape that followed this one the last time. */
  likely: Shape | undefined;

  /** The last key's latest value. */
  value: unknown;
  hashOfValue = 0;
  /** The parser's hash of the positions in the lists around that value. */
  position = 0;
  /** Where that field stood: the number of the text, its first byte, and its length without and with the value. */
  text = -1;
  start = 0;
  keyLength = 0;
  length = 0;

  readonly #parent: Shape | undefined;
  readonly #key: string;
  readonly #place: Place;
  readonly #leadsOn: boolean;
  #children: Map<string, Shape> | undefined;
  #inner: Shape | undefined;
  #layout: { readonly keys: readonly string[]; readonly template: JsonObject } | undefined;

  /** Stands for a field whose value is the whole text. */
  static root(): Shape {
    const root = new Shape(undefined, "", 0, { level: 0, isOnWayToManagedFields: false });
    root.#inner = new Shape(undefined, "", 0, { level: 1, isOnWayToManagedFields: true });
    return root;
  }

  private constructor(parent: Shape | undefined, key: string, hash: number, place: Place) {
    this.#parent = parent;
    this.#key = key;
    this.#place = place;
    this.hash = hash;
    this.level = place.level;
    this.#leadsOn = place.isOnWayToManagedFields && !!wayToManagedFields[place.level - 1]?.includes(key);
    this.isManagedFields = this.#leadsOn && place.level === wayToManagedFields.length;
  }

  /** The empty shape of the maps that are the last key's value, or items of it. */
  get inner(): Shape {
    return (this.#inner ??= new Shape(undefined, "", mix(this.hash, 0), {
      level: this.level + 1,
      isOnWayToManagedFields: this.#leadsOn,
    }));
  }

  /** The shape that has one more key, if that has been seen. It becomes the likely one. */
  find(key: string): Shape | undefined {
    return (this.likely = this.#children?.get(key));
  }

  add(key: string, hashOfKey: number): Shape {
    this.likely = new Shape(this, key, mix(this.hash, hashOfKey), this.#place);
    (this.#children ??= new Map()).set(key, this.likely);
    return this.likely;
  }

  /** Whether a map of this shape has the values that start at an index. */
  holds(map: JsonObject, values: readonly unknown[], start: number): boolean {
    let at = start;
    for (const key of (this.#layout ?? this.#layOut()).keys)
      if (!Object.is(map[key], values[at++])) return false;
    return true;
  }

  /** Makes a frozen map of the values that start at an index. */
  make(values: readonly unknown[], start: number): JsonObject {
    const { keys, template } = this.#layout ?? this.#layOut();
    // Spreading makes `__proto__` an own field, so assigning to it cannot change the prototype.
    const map = { ...template };
    let at = start;
    for (const key of keys) map[key] = values[at++];
    return Object.freeze(map);
  }

  /** The template is parsed, because V8 then gives it and its copies exactly the room that they need. */
  #layOut() {
    const keys = Shape.#keysOf(this);
    const template = JSON.parse(`{${keys.map((key) => `${JSON.stringify(key)}:null`).join()}}`) as JsonObject;
    return (this.#layout = { keys, template });
  }

  static #keysOf(last: Shape): string[] {
    const keys: string[] = [];
    for (let shape = last; shape.#parent; shape = shape.#parent) keys.push(shape.#key);
    return keys.reverse();
  }
}
