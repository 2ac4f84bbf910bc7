import type { Readable } from "node:stream";
import type { Reply } from "./exchange.js";

/** How many chunks may wait for a slow reader before the stream is paused. HTTP/2 frames are mostly up to 16 KiB. */
const mostWaiting = 4;

/**
 * A body for one reader, who asks for a chunk at a time. A stream's own iterator takes several ticks and promises
 * for each chunk, which is much of what a lone watch event costs. To stop reading early, abort the exchange.
 */
export class Chunks implements AsyncIterator<Buffer, undefined> {
  readonly #stream: Readable;
  readonly #waiting: Buffer[] = [];
  /** Settles with the body's end. */
  readonly #end: Promise<IteratorReturnResult<undefined>>;
  #hasEnded = false;
  #reader:
    | ((next: IteratorResult<Buffer, undefined> | Promise<IteratorReturnResult<undefined>>) => void)
    | undefined;

  constructor(stream: Readable, consume: Reply["consume"]) {
    this.#stream = stream;
    this.#end = consume((chunk) => this.#take(chunk)).then(() => ({ done: true, value: undefined }));
    const finish = () => {
      this.#hasEnded = true;
      this.#reader?.(this.#end);
    };
    this.#end.then(finish, finish);
  }

  next(): Promise<IteratorResult<Buffer, undefined>> {
    const value = this.#waiting.shift();
    if (value) return Promise.resolve({ done: false, value });
    if (this.#hasEnded) return this.#end;
    if (this.#stream.isPaused()) this.#stream.resume();
    return new Promise((resolve) => (this.#reader = resolve));
  }

  #take(value: Buffer): void {
    const reader = this.#reader;
    this.#reader = undefined;
    if (reader) reader({ done: false, value });
    else if (this.#waiting.push(value) >= mostWaiting) this.#stream.pause();
  }
}
