import { Transform } from "node:stream";

/**
 * Exchanges two names of equal length wherever they occur in the traffic of a relay. Doing so twice changes nothing, so
 * a caller reads back exactly what it wrote, and lengths and limits stay as they were.
 */
export class NameSwap {
  readonly #one: string;
  readonly #other: string;

  constructor(one: string, other: string) {
    this.#one = one;
    this.#other = other;
  }

  inText(text: string): string {
    const parts = text.split(this.#one).map((part) => part.replaceAll(this.#other, this.#one));
    return parts.join(this.#other);
  }

  /** Latin-1 gives each byte a character, so bytes that are not text pass unharmed. */
  inBytes(bytes: Buffer): Buffer {
    return Buffer.from(this.inText(bytes.toString("latin1")), "latin1");
  }

  /** A chunk may end inside a name, so only whole lines go on before the end. */
  inStream(): Transform {
    const partial: Buffer[] = [];
    return new Transform({
      transform: (chunk: Buffer, _encoding, done) => {
        const whole = chunk.lastIndexOf("\n") + 1;
        const ready = whole > 0 ? Buffer.concat([...partial.splice(0), chunk.subarray(0, whole)]) : undefined;
        partial.push(chunk.subarray(whole));
        done(null, ready && this.inBytes(ready));
      },
      flush: (done) => done(null, this.inBytes(Buffer.concat(partial))),
    });
  }
}
