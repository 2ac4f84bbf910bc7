/*
 * A JSON parser for the pages or events of one list, which gives frozen values and makes equal ones only once.
 *
 * The objects of a list are much alike: Pods of one template differ in a few strings. `JSON.parse` makes every copy,
 * which must then be frozen, compared and collected. This parser avoids the copies in two ways.
 *
 * - A field whose bytes are the same as in the last object has the same value, and is not parsed at all.
 * - Any other value is looked up by a hash once it has been read, which finds it among objects that are not
 *   neighbours. Its parts are shared by then, so a match is confirmed one level deep. A hash is never trusted.
 *
 * A map or list is shared only between equal places of different objects. If it stood twice in one object,
 * `structuredClone` would keep that, and an edit of one container in the copy would change another.
 *
 * It reads only the compact JSON that an API server writes, and gives up on anything else. It leaves out each
 * object's `managedFields`. Otherwise its result equals that of `JSON.parse`, down to the order of keys.
 */
import { isRecord, type JsonObject } from "../../core/json.js";
import { endOfManagedFields } from "./managed-fields.js";
import { mix, RecentValues } from "./recent-values.js";
import { Shape } from "./shape.js";

const quote = 0x22;
const backslash = 0x5c;
const comma = 0x2c;
const colon = 0x3a;
const openList = 0x5b;
const closeList = 0x5d;
const openMap = 0x7b;
const closeMap = 0x7d;
const newline = 0x0a;
const space = 0x20;
const lastAscii = 0x7f;

/** Far below the limit on an object's nesting, which is therefore enforced on what `JSON.parse` gives. */
const mostLevels = 128;
/** Maps whose keys are data, such as a ConfigMap's, could make shapes without end. */
const mostShapes = 10_000;

/** A number, a boolean or `null`, with the text that stands for it. */
interface Literal {
  readonly text: string;
  readonly value: unknown;
}

export class SharingParser {
  readonly #recent = new RecentValues();
  #root = Shape.root();
  #shapes = 0;

  #bytes: Buffer = Buffer.alloc(0);
  /** The number of this text, which counts up, and views of it and of the one before. Older texts are let go. */
  #text = 0;
  #view: DataView = new DataView(new ArrayBuffer(0));
  #lastView = this.#view;
  #at = 0;
  /** The hash of the value that was read last. */
  #hash = 0;
  /** A hash of the positions in the lists that are open, which tells apart the places that have one shape. */
  #position = 0;
  /** The values that have been read of each list and map that is open, up to `#height`. */
  readonly #stack: unknown[] = [];
  #height = 0;

  /** Gives `undefined` if the text is not a JSON object, or is one that is better left to `JSON.parse`. */
  parse(bytes: Buffer): JsonObject | undefined {
    if (this.#shapes > mostShapes) [this.#root, this.#shapes] = [Shape.root(), 0];
    this.#bytes = bytes;
    this.#text++;
    this.#lastView = this.#view;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#at = this.#height = this.#position = 0;
    try {
      const value = this.#value(this.#root);
      if (bytes[this.#at] === newline) this.#at++;
      return this.#at === bytes.length && isRecord(value) ? value : undefined;
    } catch (error) {
      if (error instanceof SyntaxError) return undefined;
      throw error;
    }
  }

  /** Reads the value of a shape's last key, or an item of that value. */
  #value(field: Shape): unknown {
    const first = this.#bytes[this.#at];
    if (first === quote) return this.#string();
    if (field.level > mostLevels) throw new SyntaxError();
    if (first === openMap) return this.#map(field.inner);
    return first === openList ? this.#list(field) : this.#literal();
  }

  #map(empty: Shape): JsonObject {
    const bytes = this.#bytes;
    const stack = this.#stack;
    const base = this.#height;
    let shape = empty;
    let hash = 0;
    if (bytes[++this.#at] !== closeMap) {
      for (; ; this.#at++) {
        const field = this.#field(shape);
        if (!field.isManagedFields) {
          shape = field;
          stack[this.#height++] = field.value;
          hash = mix(hash, field.hashOfValue);
        }
        if (bytes[this.#at] !== comma) break;
      }
    }
    if (bytes[this.#at++] !== closeMap) throw new SyntaxError();
    this.#height = base;
    this.#hash = mix(hash, shape.hash);
    hash = mix(this.#hash, this.#position);

    const known = this.#recent.find(hash, shape) as JsonObject | undefined;
    if (known && shape.holds(known, stack, base)) return known;
    return this.#recent.keep(hash, shape, shape.make(stack, base));
  }

  #list(field: Shape): readonly unknown[] {
    const bytes = this.#bytes;
    const stack = this.#stack;
    const base = this.#height;
    const position = this.#position;
    let hash = openList;
    if (bytes[++this.#at] !== closeList) {
      for (; ; this.#at++) {
        // The items of a page are the objects themselves.
        if (field.level > 1) this.#position = mix(mix(position, openList), this.#height - base);
        const value = this.#value(bytes[this.#at] === openList ? field.inner : field);
        stack[this.#height++] = value;
        hash = mix(hash, this.#hash);
        if (bytes[this.#at] !== comma) break;
      }
    }
    if (bytes[this.#at++] !== closeList) throw new SyntaxError();
    const length = this.#height - base;
    this.#height = base;
    this.#position = position;
    this.#hash = hash;
    hash = mix(mix(hash, field.hash), position);

    const known = this.#recent.find(hash, Array) as unknown[] | undefined;
    if (known?.length === length) {
      let equal = 0;
      while (equal < length && Object.is(known[equal], stack[base + equal])) equal++;
      if (equal === length) return known;
    }
    return this.#recent.keep(hash, Array, Object.freeze(stack.slice(base, base + length)));
  }

  /** Reads a key and its value. It gives the shape that has the key added, which is left holding the value. */
  #field(shape: Shape): Shape {
    const start = this.#at;
    let field = shape.likely;
    const repeated = field ? this.#repeatedBytes(field) : 0;
    const mayShare = field?.position === this.#position || typeof field?.value !== "object";
    // The byte that follows must be repeated too, or 12 would pass for the start of 123.
    if (field && repeated > field.length && mayShare && !field.isManagedFields) {
      this.#at += field.length;
    } else {
      if (field && repeated > 0 && repeated >= field.keyLength) this.#at += field.keyLength;
      else field = this.#key(shape);
      const keyLength = this.#at - start;
      const isSkipped = field.isManagedFields && this.#skipManagedFields();
      field.value = isSkipped ? undefined : this.#value(field);
      field.hashOfValue = this.#hash;
      field.position = this.#position;
      field.keyLength = keyLength;
      field.length = isSkipped ? keyLength : this.#at - start;
    }
    field.text = this.#text;
    field.start = start;
    return field;
  }

  /** How many of the next bytes are those of the field where it last stood, up to the one that followed it. */
  #repeatedBytes({ text, start, length }: Shape): number {
    if (text < this.#text - 1) return 0;
    const view = this.#view;
    const earlier = text === this.#text ? view : this.#lastView;
    const at = this.#at;
    const most = Math.min(length + 1, view.byteLength - at, earlier.byteLength - start);
    let count = 0;
    // Two floats are equal only if their bytes are, except for zeros, whose bytes JSON cannot have.
    while (count + 8 <= most && view.getFloat64(at + count, true) === earlier.getFloat64(start + count, true))
      count += 8;
    while (count < most && view.getUint8(at + count) === earlier.getUint8(start + count)) count++;
    return count;
  }

  #key(shape: Shape): Shape {
    if (this.#bytes[this.#at] !== quote) throw new SyntaxError();
    const key = this.#string();
    if (this.#bytes[this.#at++] !== colon) throw new SyntaxError();
    const known = shape.find(key);
    if (known) return known;
    if (++this.#shapes > mostShapes) throw new SyntaxError();
    return shape.add(key, this.#hash);
  }

  #skipManagedFields(): boolean {
    const end = this.#bytes[this.#at] === openList ? endOfManagedFields(this.#bytes, this.#at) : undefined;
    this.#at = end ?? this.#at;
    return end !== undefined;
  }

  #string(): string {
    const bytes = this.#bytes;
    const start = this.#at + 1;
    let end = start;
    let hash = 0;
    let isPlain = true;
    for (let byte; (byte = bytes[end] ?? 0) !== quote; end++) {
      hash = (Math.imul(hash, 31) + byte) | 0;
      if (byte >= space && byte <= lastAscii && byte !== backslash) continue;
      if (byte < space) throw new SyntaxError();
      if (byte === backslash) end++;
      isPlain = false;
    }
    this.#at = end + 1;
    this.#hash = hash = mix(hash, quote);

    const known = this.#recent.find(hash, String) as string | undefined;
    if (isPlain && known !== undefined && this.#spells(start, end, known)) return known;
    const text = isPlain
      ? bytes.toString("latin1", start, end)
      : (JSON.parse(bytes.toString("utf8", start - 1, end + 1)) as string);
    return text === known ? known : this.#recent.keep(hash, String, text);
  }

  #literal(): unknown {
    const bytes = this.#bytes;
    const start = this.#at;
    let end = start;
    let hash = 0;
    for (let byte; (byte = bytes[end] ?? comma) !== comma && byte !== closeMap && byte !== closeList; end++)
      hash = mix(hash, byte);
    this.#at = end;
    this.#hash = hash;

    const known = this.#recent.find(hash, Number) as Literal | undefined;
    if (known && this.#spells(start, end, known.text)) return known.value;
    const text = bytes.toString("latin1", start, end);
    if (!/^[-+.\w]+$/.test(text)) throw new SyntaxError();
    return this.#recent.keep<Literal>(hash, Number, { text, value: JSON.parse(text) }).value;
  }

  /** Whether some bytes of ASCII are a text. */
  #spells(start: number, end: number, text: string): boolean {
    if (text.length !== end - start) return false;
    const bytes = this.#bytes;
    for (let at = start; at < end; at++) if (bytes[at] !== text.charCodeAt(at - start)) return false;
    return true;
  }
}
