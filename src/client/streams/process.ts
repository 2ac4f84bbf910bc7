// The remote command protocol, which exec and attach share: three streams, a terminal's size and a final Status.
import { Readable, Writable } from "node:stream";
import { deferred, ignore } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { UsageError, type Status } from "../../core/errors.js";
import { isRecord, type JsonObject } from "../../core/json.js";
import { checkOptions } from "../../core/options.js";
import { ConnectionError } from "../call/connection-error.js";
import { refusal } from "../call/failures.js";
import type { Redact } from "../call/redact.js";
import { parseObject, unexpectedReply } from "../encoding/body.js";
import type { Channels, Ending } from "./channels.js";
import type { PodProcess } from "./shapes.js";

const channel = { stdin: 0, stdout: 1, stderr: 2, status: 3, resize: 4, close: 255 } as const;
const keptOutputBytes = 2 ** 20;
const unreadOutputMs = 5000;
/** A Status may quote the command, which is at most 512 KiB. */
const maxStatusBytes = 4 * 2 ** 20;

export interface ProcessSetting {
  readonly action: string;
  readonly clock: Clock;
  readonly stdin: boolean;
  readonly tty: boolean;
  readonly ifUnanswered: string;
  readonly redact: Redact;
}

export class RemoteProcess implements PodProcess {
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly #channels: Channels;
  readonly #setting: ProcessSetting;
  readonly #stdin: Writable | undefined;
  readonly #exit = deferred<number>();
  /** The outputs that hold the connection up, each with the way to cancel its wait for a first reader. */
  readonly #full = new Map<Readable, () => void>();
  #statusBytes = Buffer.alloc(0);
  #status: JsonObject | undefined;

  constructor(channels: Channels, setting: ProcessSetting) {
    this.#channels = channels;
    this.#setting = setting;
    this.stdout = this.#newOutput();
    this.stderr = this.#newOutput();
    this.#stdin = setting.stdin ? this.#newInput() : undefined;
    channels.listen({
      message: (number, data) => {
        if (number === channel.stdout) this.#deliver("stdout", data);
        if (number === channel.stderr) this.#deliver("stderr", data);
        if (number === channel.status) this.#readStatus(data);
      },
      end: (ending) => this.#end(ending),
    });
  }

  get stdin(): Writable {
    if (this.#stdin) return this.#stdin;
    throw new UsageError("This process has no stdin. Start it with the option stdin: true.");
  }

  get exitCode(): Promise<number> {
    return this.#exit.promise;
  }

  resize(size: { readonly columns: number; readonly rows: number }): void {
    if (!this.#setting.tty) {
      throw new UsageError("resize: this process has no terminal. Start it with the option tty: true.");
    }
    checkOptions("resize", size, ["columns", "rows"]);
    const { columns, rows } = size;
    if (![columns, rows].every((count) => Number.isInteger(count) && count >= 0 && count <= 65_535)) {
      throw new UsageError("resize: columns and rows must be whole numbers from 0 to 65535.");
    }
    this.#channels.send(channel.resize, Buffer.from(`${JSON.stringify({ Width: columns, Height: rows })}\n`));
  }

  close(): Promise<void> {
    const message = `Cannot ${this.#setting.action}: close() was called before the process had ended.`;
    this.#channels.abort(new Error(message));
    return Promise.resolve();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Like the outputs, it has a listener for errors, so that a failure which nobody listens for is no crash. */
  #newInput(): Writable {
    const channels = this.#channels;
    const unended = `Cannot ${this.#setting.action}: stdin was destroyed before it had ended. Call end() on it.`;
    return new Writable({
      write: (chunk: Buffer, _, done) => channels.send(channel.stdin, chunk, done),
      final: (done) => channels.send(channel.close, Buffer.of(channel.stdin), done),
      destroy(error, done) {
        // The input's source has failed. To end stdin would pass off a part as the whole, and not to would hang.
        if (error ?? !this.writableFinished) channels.abort(error ?? new Error(unended));
        done(error);
      },
    }).on("error", ignore);
  }

  #newOutput(): Readable {
    const output: Readable = new Readable({
      highWaterMark: keptOutputBytes,
      read: () => this.#release(output),
    });
    return output.on("error", ignore).on("close", () => this.#release(output));
  }

  #deliver(name: "stdout" | "stderr", data: Buffer): void {
    const output = this[name];
    if (output.destroyed || output.push(data) || !output.readable || this.#full.has(output)) return;
    this.#channels.pause();
    // An output that nobody wants would hold up the other one, and the exit code, for ever.
    const discardIfUnread = () => {
      if (output.readableFlowing !== null || output.readableDidRead) return;
      const message = `The process's ${name} was discarded, as 1 MiB of it lay unread for 5 s. Begin to read it sooner.`;
      output.destroy(new RangeError(message));
    };
    this.#full.set(output, this.#setting.clock.after(unreadOutputMs, discardIfUnread));
  }

  #release(output: Readable): void {
    this.#full.get(output)?.();
    if (this.#full.delete(output) && this.#full.size === 0) this.#channels.resume();
  }

  #readStatus(data: Buffer): void {
    this.#statusBytes = Buffer.concat([this.#statusBytes, data]);
    if (this.#statusBytes.length > maxStatusBytes)
      this.#channels.abort(unexpectedReply(this.#setting.action));
    else this.#status ??= parseObject(this.#statusBytes.toString());
    if (this.#status) this.#channels.close();
  }

  #end(ending: Ending): void {
    for (const output of this.#full.keys()) this.#release(output);
    const outcome = this.#outcome(ending);
    if (typeof outcome === "number") {
      // Whatever is piped to the input would otherwise be read for ever.
      if (this.#stdin?.writable) {
        this.#stdin.destroy(new Error(`The process exited with code ${outcome} before its input had ended.`));
      }
      this.stdout.push(null);
      this.stderr.push(null);
      this.#exit.resolve(outcome);
      return;
    }
    // The outputs must not end in the ordinary way, or a cut backup would pass for a whole one.
    for (const stream of [this.#stdin, this.stdout, this.stderr]) stream?.destroy(outcome);
    this.#exit.reject(outcome);
  }

  #outcome(ending: Ending): number | Error {
    const { action, ifUnanswered, redact } = this.#setting;
    if (this.#status) return exitCodeIn(this.#status) ?? refusal(action, failureIn(this.#status, redact));
    if (ending.type === "aborted") return ending.error;
    const { why, code } =
      ending.type === "broken" ? ending : { why: "the server closed it", code: undefined };
    const message = `Cannot ${action}: the connection ended with no exit status (${why}). ${ifUnanswered}`;
    return new ConnectionError(message, { code });
  }
}

function exitCodeIn({ status, reason, details }: JsonObject): number | undefined {
  if (status === "Success") return 0;
  if (reason !== "NonZeroExitCode" || !isRecord(details) || !Array.isArray(details.causes)) return undefined;
  const text = details.causes.filter(isRecord).find((cause) => cause.reason === "ExitCode")?.message;
  return typeof text === "string" && /^-?\d{1,10}$/.test(text) ? Number(text) : undefined;
}

/** The details are left out, since they only repeat the message. */
function failureIn({ code, reason, message }: JsonObject, redact: Redact): Status {
  return {
    code: typeof code === "number" && code >= 400 ? code : 500,
    reason: typeof reason === "string" ? reason : undefined,
    message: typeof message === "string" ? redact(message) : undefined,
  };
}
