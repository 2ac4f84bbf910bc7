import { Transform } from "node:stream";
import { parseObject } from "../../client/encoding/body.js";
import { isRecord } from "../../core/json.js";

/**
 * Exchanges two names of equal length wherever they occur in the traffic of a relay. Doing so twice changes nothing, so
 * a caller reads back exactly what it wrote, and lengths and limits stay as they were.
 *
 * Several members of a sandbox can share a server, each with an exchange of its own. Each would then see the others'
 * objects under names that their makers do not know, and prune them. So its lists and watches leave those out.
 */
export class NameSwap {
  readonly #one: string;
  readonly #other: string;
  readonly #taken: ReadonlySet<string>;

  /** `other` is what the server calls `one`. `taken` has all that it calls `one` for anybody, and may still grow. */
  constructor(one: string, other: string, taken: ReadonlySet<string> = new Set()) {
    this.#taken = taken;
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
  inStream({ isListing = false } = {}): Transform {
    const shown = (bytes: Buffer) => this.inBytes(isListing ? this.#withoutOthers(bytes) : bytes);
    const partial: Buffer[] = [];
    return new Transform({
      transform: (chunk: Buffer, _encoding, done) => {
        const whole = chunk.lastIndexOf("\n") + 1;
        const ready = whole > 0 ? Buffer.concat([...partial.splice(0), chunk.subarray(0, whole)]) : undefined;
        partial.push(chunk.subarray(whole));
        done(null, ready && shown(ready));
      },
      flush: (done) => done(null, shown(Buffer.concat(partial))),
    });
  }

  /** Each line is a list, or an event of a watch. */
  #withoutOthers(bytes: Buffer): Buffer {
    const others = [...this.#taken].filter((name) => name !== this.#other);
    if (!others.some((name) => bytes.includes(name))) return bytes;
    const isOthers = (object: unknown) => {
      const { namespace, name } = isRecord(object) && isRecord(object.metadata) ? object.metadata : {};
      const key = JSON.stringify([namespace, name]);
      return !key.includes(this.#other) && others.some((each) => key.includes(each));
    };
    const lines = bytes
      .toString("latin1")
      .split(/(?<=\n)/)
      .map((latin1) => {
        const line = Buffer.from(latin1, "latin1");
        const parsed = parseObject(line.toString());
        if (isOthers(parsed?.object)) return Buffer.alloc(0);
        if (!Array.isArray(parsed?.items) || !parsed.items.some(isOthers)) return line;
        const items = parsed.items.filter((item) => !isOthers(item));
        return Buffer.from(`${JSON.stringify({ ...parsed, items })}\n`);
      });
    return Buffer.concat(lines);
  }
}
