import { mebibyte } from "../../config/files.js";
import { TooLargeError } from "./body.js";

/** The limit for one item, and for all that is around the items. It is that of a watch event. */
const maxPartBytes = 32 * mebibyte;

const [quote, backslash, comma, openList, closeList, openMap, closeMap] = Buffer.from('"\\,[]{}');
const itemsKey = /"items"\s*:\s*\[$/;

/**
 * Cuts the items out of a list's JSON as it arrives, since a whole list can be longer than any string. It only
 * finds their ends. Whether the items and the rest are valid is for their parser to say.
 */
export class ItemSplitter {
  readonly #action: string;
  #depth = 0;
  #isInString = false;
  #isEscaped = false;
  #isInItems = false;
  #hasItems = false;
  /** The bytes of the current item, or of what is around the items. */
  #parts: Buffer[] = [];
  #size = 0;
  /** The text outside the items, up to the last bracket that opened a list. */
  #head = "";

  constructor(action: string) {
    this.#action = action;
  }

  /** The text of each item that ends in this chunk. */
  items(chunk: Buffer): string[] {
    const items: string[] = [];
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.#isInString) {
        if (byte === quote && !this.#isEscaped) this.#isInString = false;
        this.#isEscaped = byte === backslash && !this.#isEscaped;
      } else if (byte === quote) {
        this.#isInString = true;
      } else if (this.#isInItems && this.#depth === 2 && (byte === comma || byte === closeList)) {
        const text = this.#take(chunk.subarray(start, at));
        const isEmptyList = byte === closeList && !this.#hasItems && !text.trim();
        if (!isEmptyList) items.push(text);
        this.#hasItems = true;
        this.#isInItems = byte === comma;
        if (byte === closeList) this.#depth--;
        start = byte === comma ? at + 1 : at;
      } else if (byte === openList || byte === openMap) {
        if (++this.#depth !== 2 || byte !== openList) continue;
        const text = this.#take(chunk.subarray(start, (start = at + 1)));
        this.#isInItems = itemsKey.test(text);
        this.#head += text;
        if (this.#head.length > maxPartBytes) throw this.#tooLarge();
      } else if (byte === closeList || byte === closeMap) {
        this.#depth--;
      }
    }
    this.#keep(chunk.subarray(start));
    return items;
  }

  /** The list's JSON without its items, once every chunk has been given. */
  rest(): string {
    return this.#head + this.#take(Buffer.alloc(0));
  }

  #keep(part: Buffer): void {
    this.#size += part.length;
    if (this.#size > maxPartBytes) throw this.#tooLarge();
    this.#parts.push(part);
  }

  #take(last: Buffer): string {
    this.#keep(last);
    const text = Buffer.concat(this.#parts, this.#size).toString();
    this.#parts = [];
    this.#size = 0;
    return text;
  }

  #tooLarge(): TooLargeError {
    return new TooLargeError(this.#action, "one object", maxPartBytes);
  }
}
