import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { mebibyte } from "../../config/files.js";
import { isRecord, type JsonObject } from "../../core/json.js";
import type { Reply } from "../transport/exchange.js";

const maxResponseBytes = 128 * mebibyte;
/** etcd stores at most 1.5 MiB an object unless told otherwise. */
const maxLineBytes = 32 * mebibyte;
/** The bounds on what is set aside for inflating, since the size that gzip states may be false. */
const [leastChunkBytes, mostChunkBytes] = [16 * 1024, 16 * mebibyte];

/** The server sent more than we are willing to hold. */
export class TooLargeError extends RangeError {
  constructor(action: string, what: string, limit: number) {
    super(
      `Cannot ${action}: ${what} is larger than the limit of ${limit / mebibyte} MiB. Ask for less at once.`,
    );
  }
}

/** Reads a whole body. The limit holds both for what arrives and for what it inflates to. */
export async function readBody(reply: Reply, action: string, limit = maxResponseBytes): Promise<Buffer> {
  const tooLarge = () => new TooLargeError(action, "the response", limit);
  if (Number(reply.headers["content-length"]) > limit) throw tooLarge();
  const chunks: Buffer[] = [];
  let size = 0;
  await reply.consume((chunk) => {
    size += chunk.length;
    if (size > limit) throw tooLarge();
    chunks.push(chunk);
  });
  const bytes = chunks.length === 1 && chunks[0] ? chunks[0] : Buffer.concat(chunks, size);
  if (reply.headers["content-encoding"] !== "gzip" || size === 0) return bytes;
  try {
    // Gzip ends with the inflated size. A chunk just larger than that spares joining the parts of a page.
    const chunkSize = Math.min(size < 4 ? 0 : bytes.readUInt32LE(size - 4), mostChunkBytes) + leastChunkBytes;
    return await promisify(gunzip)(bytes, { maxOutputLength: limit, chunkSize });
  } catch (cause) {
    if (cause instanceof RangeError) throw tooLarge();
    throw new Error(`Cannot ${action}: the response is not valid gzip.`, { cause });
  }
}

/** Never throws, because the message of a syntax error quotes the text, which may be a Secret. */
export function parseObject(text: string): JsonObject | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export function unexpectedReply(action: string): Error {
  return new Error(
    `Cannot ${action}: the answer is not what a Kubernetes API server sends. ` +
      `Check the server's URL, and any proxy or login page in front of it.`,
  );
}

const newline = 0x0a;

/** Cuts bytes into lines. Decode only whole lines, since a chunk may end inside a character. */
export class LineSplitter {
  readonly #action: string;
  #parts: Buffer[] = [];
  #size = 0;

  constructor(action: string) {
    this.#action = action;
  }

  /** What came after the last newline. */
  rest(): Buffer {
    const bytes = Buffer.concat(this.#parts, this.#size);
    this.#parts = [];
    this.#size = 0;
    return bytes;
  }

  *lines(chunk: Buffer): Generator<Buffer> {
    let start = 0;
    for (let end; (end = chunk.indexOf(newline, start)) >= 0; start = end + 1) {
      if (this.#size === 0 && end - start <= maxLineBytes) {
        yield chunk.subarray(start, end);
      } else {
        this.#keep(chunk.subarray(start, end));
        yield this.rest();
      }
    }
    if (start < chunk.length) this.#keep(chunk.subarray(start));
  }

  #keep(part: Buffer): void {
    this.#size += part.length;
    if (this.#size > maxLineBytes) throw new TooLargeError(this.#action, "one event", maxLineBytes);
    this.#parts.push(part);
  }
}
