/*
 * The memory that reviews may take. Bytes alone say little: `{},` is 3 bytes of JSON and 64 of heap, and each review
 * is copied a few times. So a review is weighed as it arrives, before anything is parsed, and all those in flight in
 * the process share one budget.
 */
import { getHeapStatistics } from "node:v8";

/** Roughly what V8 spends, besides the text itself. */
const heapBytes = { container: 64, field: 32, item: 8 };
/** Ordinary reviews weigh less than this. They may overdraw the budget a little, so that large ones cannot shut them out. */
const ordinaryBytes = 4 * 2 ** 20;
const overdraft = 1.25;
/** The API server waits no longer. A review whose function never settles must not keep its share for good. */
const longestReviewMs = 30_000;

const [quote, backslash, comma, colon, openList, openMap] = Buffer.from('"\\,:[{');

let inFlightBytes = 0;

/** Half of the heap's limit. */
export function budgetBytes(): number {
  return getHeapStatistics().heap_size_limit / 2;
}

/** One review's share of the budget. */
export class Weight {
  /** How many maps, lists, fields and items have come. */
  values = 0;
  /** The estimate of the heap that answering the review will take. */
  bytes = 0;
  readonly #copies: number;
  #isInString = false;
  #isEscaped = false;
  #expiry: NodeJS.Timeout | undefined;

  constructor(copies: number) {
    this.#copies = copies;
  }

  /** Whether the reviews in flight, this one included, are past what this one may share in. */
  get isCrowdedOut(): boolean {
    return inFlightBytes > budgetBytes() * (this.bytes > ordinaryBytes ? 1 : overdraft);
  }

  add(chunk: Uint8Array): void {
    this.#expiry ??= setTimeout(() => this.release(), longestReviewMs).unref();
    let bytes = chunk.length;
    for (const byte of chunk) {
      if (this.#isInString) {
        if (byte === quote && !this.#isEscaped) this.#isInString = false;
        this.#isEscaped = byte === backslash && !this.#isEscaped;
      } else if (byte === quote) {
        this.#isInString = true;
      } else if (byte === colon) {
        bytes += heapBytes.field;
      } else if (byte === comma || byte === openList || byte === openMap) {
        bytes += byte === comma ? heapBytes.item : heapBytes.container;
        this.values++;
      }
    }
    this.bytes += bytes * this.#copies;
    inFlightBytes += bytes * this.#copies;
  }

  release(): void {
    clearTimeout(this.#expiry);
    this.#expiry = undefined;
    inFlightBytes -= this.bytes;
    this.bytes = 0;
  }
}
