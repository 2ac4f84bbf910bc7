// Kubernetes gives a log no cursor. A reader can only ask again from a whole second, and pass over what it has seen.
import { createHash } from "node:crypto";

export interface LogLine {
  /** Nanoseconds since 1970, by the node's clock. */
  readonly time: bigint;
  /** With the timestamp. */
  readonly whole: string;
  readonly text: string;
}

const stamp = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) /;
const nanosecondsPerMs = 1_000_000n;

/** `undefined` for a line with no timestamp, which is the node's own complaint and no part of the log. */
export function parseLogLine(whole: string): LogLine | undefined {
  const [prefix = "", seconds = "", fraction = "", zone = ""] = stamp.exec(whole) ?? [];
  const ms = Date.parse(seconds + zone);
  if (Number.isNaN(ms)) return undefined;
  const time = BigInt(ms) * nanosecondsPerMs + BigInt(fraction.padEnd(9, "0"));
  return { time, whole, text: whole.slice(prefix.length) };
}

const linesPerBatch = 1024;
const mostLinesPerBatch = 65_536;

/**
 * Remembers the last lines that were given out, so as to know them when they come again. Time alone cannot tell,
 * because a runtime may stamp many lines alike, and stdout and stderr are not stamped in the order of the file.
 */
export class LogCursor {
  /** Digests of the latest lines, in two batches. The older is dropped when the newer is full. */
  #older: string[] = [];
  #newer: string[] = [];
  #lastTime: bigint | undefined;
  /** Reading began in the middle of the log, so lines up to this time may come that were never wanted. */
  #startTime: bigint | undefined;

  /** Where to ask from, once there is a line. It is a second early, for lines that are stamped out of order. */
  get since(): Date | undefined {
    return this.#lastTime === undefined
      ? undefined
      : new Date(Number(this.#lastTime / nanosecondsPerMs) - 1000);
  }

  /** Starts after a line that is not given out. */
  startAfter({ time }: LogLine): void {
    this.#lastTime = this.#startTime = time;
  }

  /** Makes the filter for one reply. It says whether a line is new, and remembers those that are. */
  reader(): (line: LogLine) => boolean {
    const seen = new Map<string, number>();
    for (const digest of [...this.#older, ...this.#newer]) seen.set(digest, (seen.get(digest) ?? 0) + 1);
    const [lastTime, startTime] = [this.#lastTime, this.#startTime];
    let isBeforeSeen = true;
    return (line) => {
      const digest = createHash("sha256").update(line.whole).digest("base64");
      const repeats = seen.get(digest) ?? 0;
      if (repeats > 0) seen.set(digest, repeats - 1);
      // What precedes the remembered lines is older still. If rotation has taken them, time is all there is to go by.
      const isOld =
        isBeforeSeen && lastTime !== undefined && (line.time < lastTime || line.time === startTime);
      isBeforeSeen = isOld && repeats === 0;
      if (repeats > 0 || isOld) return false;
      this.#remember(line, digest);
      return true;
    };
  }

  #remember({ time }: LogLine, digest: string): void {
    // Lines with one timestamp are kept together, as only their count tells identical ones apart.
    if (this.#newer.length >= (time === this.#lastTime ? mostLinesPerBatch : linesPerBatch)) {
      [this.#older, this.#newer] = [this.#newer, []];
    }
    this.#newer.push(digest);
    this.#startTime ??= time;
    this.#lastTime = time;
  }
}
