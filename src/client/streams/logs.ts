// Reads a container's log, and follows it from one connection to the next.
import { backoffMs, formatTime, pause } from "../../core/clock.js";
import { ApiError, NotFoundError, UsageError } from "../../core/errors.js";
import type { Ref } from "../../core/object.js";
import { checkBoolean, checkNumber, checkOptions } from "../../core/options.js";
import { redacted } from "../../core/secrets.js";
import { Call } from "../call/call.js";
import { ConnectionError } from "../call/connection-error.js";
import { withQuery, type Query } from "../call/paths.js";
import { waitFor } from "../call/scope.js";
import type { Caller } from "../caller.js";
import { LineSplitter, TooLargeError } from "../encoding/body.js";
import { get } from "../verbs/reads.js";
import type { Target } from "../verbs/target.js";
import { fateOf, instanceIn, type Fate, type Instance, type PodState } from "./container-fate.js";
import { LogCursor, parseLogLine, type LogLine } from "./log-cursor.js";
import { locatePod, Pod } from "./pod.js";
import type { LogsOptions } from "./shapes.js";

const flags = ["follow", "previous", "timestamps"] as const;
const backoff = { firstMs: 100, maxMs: 5000, jitter: 0.2 };
const longestOutageMs = 5 * 60_000;

export async function* logs(caller: Caller, ref: Ref | string, options: LogsOptions): AsyncGenerator<string> {
  checkOptions("client.logs", options, ["container", ...flags, "tailLines", "since", "signal"]);
  for (const name of flags) checkBoolean("client.logs", name, options[name]);
  checkNumber("client.logs", "tailLines", options.tailLines, { integer: true });
  const { follow, previous, since, tailLines, timestamps } = options;
  if (since !== undefined && !(since instanceof Date && Number.isFinite(since.getTime()))) {
    throw new UsageError("client.logs: since must be a valid Date.");
  }
  const target = await locatePod(caller, { method: "logs", verb: "read the log of" }, ref, options);
  const lines =
    follow && !previous
      ? new Follower(caller, target, options).lines()
      : readOnce(caller, target, { ...queryFor(options), previous, tailLines });
  for await (const line of lines) yield timestamps ? line.whole : line.text;
}

/** Timestamps are always asked for. They tell the log's lines from the node's complaints, and one from another. */
function queryFor({ container, since }: LogsOptions): Query {
  return { container, timestamps: true, sinceTime: since && formatTime(since) };
}

async function* readOnce(caller: Caller, target: Target, query: Query): AsyncGenerator<LogLine> {
  const reply = await request(caller, target, query);
  yield* reply.lines;
  const last = reply.unfinishedLine();
  if (last) yield last;
}

interface LogReply {
  readonly lines: AsyncIterable<LogLine>;
  /** What came after the last newline. */
  readonly unfinishedLine: () => LogLine | undefined;
  readonly close: () => void;
}

async function request(caller: Caller, { action, path, signal }: Target, query: Query): Promise<LogReply> {
  const asked = { action, method: "GET", path: withQuery(`${path}/log`, query), signal, streams: true };
  const { chunks, scope } = await new Call(caller, { ...asked, repeat: "lost" }).stream();
  const splitter = new LineSplitter(action);
  const parse = (text: string) => {
    const line = parseLogLine(text);
    if (line) return line;
    // The node quotes a line that it cannot parse.
    const complaint = text.slice(0, 200).replace(/"[^]*/, redacted);
    throw new ConnectionError(`Cannot ${action}: the node broke off with: ${complaint}`);
  };
  async function* lines() {
    try {
      for await (const chunk of chunks) {
        for (const bytes of splitter.lines(chunk)) {
          scope.signal.throwIfAborted();
          yield parse(bytes.toString());
        }
      }
    } catch (error) {
      if (!(error instanceof TooLargeError)) throw error;
      const remedy = "Start after it with since or tailLines, or read the log's bytes with client.request.";
      throw new RangeError(`Cannot ${action}: a line is longer than the limit of 32 MiB. ${remedy}`, {
        cause: error,
      });
    }
  }
  const unfinishedLine = () => {
    const text = splitter.rest().toString();
    return text ? parse(text) : undefined;
  };
  return { lines: lines(), unfinishedLine, close: () => scope.abort() };
}

/**
 * Follows one run of one container. The API server ends a reply in the ordinary way even when its own connection to
 * the node breaks, so no ending is trusted: the Pod's status says whether to go on, and a last read gets the rest.
 */
class Follower {
  readonly #caller: Caller;
  readonly #target: Target;
  readonly #options: LogsOptions;
  readonly #cursor = new LogCursor();
  #tailLines: number | undefined;
  #instance: Instance | undefined;
  /** Set if the last reply ended in the ordinary way, to what gives its unfinished line. */
  #ending: (() => LogLine[]) | undefined;
  /** Counts the attempts since the last new line. */
  #attempts = 0;
  #failingSince: number | undefined;

  constructor(caller: Caller, target: Target, options: LogsOptions) {
    this.#caller = caller;
    this.#target = target;
    this.#options = options;
  }

  async *lines(): AsyncGenerator<LogLine> {
    const { clock, logger } = this.#caller;
    await this.#findTail();
    for (;;) {
      try {
        const fate = this.#instance ? await this.#fate() : "running";
        if (fate === "gone") break;
        if (yield* this.#read(fate)) return;
      } catch (err) {
        this.#failingSince ??= clock.now();
        if (!this.#instance || !mayPass(err) || clock.now() - this.#failingSince >= longestOutageMs)
          throw err;
        logger.debug({ err }, "A followed log broke off, and will be resumed");
      }
      const delayMs = backoffMs(clock, backoff, ++this.#attempts);
      await waitFor(this.#caller, this.#target.signal, (signal) => pause(clock, delayMs, signal));
    }
    if (!this.#ending) {
      const message = `Cannot ${this.#target.action}: the container went away while the connection was broken, so its last lines may be missing.`;
      throw new NotFoundError(message, { code: 404, reason: "NotFound", message });
    }
    yield* this.#ending();
  }

  /** A tail that gives no line leaves nothing to resume from, so the place is fixed first. */
  async #findTail(): Promise<void> {
    const { tailLines } = this.#options;
    if (tailLines === undefined) return;
    for await (const line of readOnce(this.#caller, this.#target, {
      ...queryFor(this.#options),
      tailLines: 1,
    })) {
      if (tailLines === 0) this.#cursor.startAfter(line);
      else this.#tailLines = tailLines;
    }
  }

  /** Gives the new lines of one reply, and returns whether they were the log's last. */
  async *#read(fate: Exclude<Fate, "gone">): AsyncGenerator<LogLine, boolean> {
    const [resumeAt, { since }] = [this.#cursor.since, this.#options];
    const reply = await request(this.#caller, this.#target, {
      ...queryFor({ ...this.#options, since: resumeAt && !(since && since > resumeAt) ? resumeAt : since }),
      tailLines: resumeAt ? undefined : this.#tailLines,
      follow: fate === "running",
      previous: fate === "restarted",
    });
    const { clock } = this.#caller;
    const openedAt = clock.now();
    try {
      // A log is asked for by name, so only a look after the request shows that it is not a successor's.
      const isFirst = !this.#instance;
      const now = await this.#fate();
      if (!isFirst && now !== fate && now !== "ended") return false;
      this.#ending = undefined;
      const isNew = this.#cursor.reader();
      for await (const line of reply.lines) {
        if (!isNew(line)) continue;
        this.#attempts = 0;
        this.#failingSince = undefined;
        yield line;
      }
      const line = reply.unfinishedLine();
      this.#failingSince = undefined;
      this.#ending = () => (line && isNew(line) ? [line] : []);
      if (fate === "running") return false;
      yield* this.#ending();
      return true;
    } finally {
      // A reply that lasted ends an outage, even if the log was quiet and the reply was cut in the end.
      if (clock.now() - openedAt > backoff.maxMs) this.#failingSince = undefined;
      reply.close();
    }
  }

  async #fate(): Promise<Fate> {
    const { namespace, name = "", signal } = this.#target;
    const pod = (await get(this.#caller, Pod, { namespace, name }, { signal })) as PodState | undefined;
    this.#instance ??= instanceIn(pod, this.#options.container);
    return fateOf(this.#instance, pod);
  }
}

/** A 400 or a 404 is how a node speaks of a container that is just ending, and the Pod's status will soon show that. */
function mayPass(error: unknown): boolean {
  if (error instanceof ApiError) return error.code >= 500 || [400, 404, 429].includes(error.code);
  return error instanceof ConnectionError;
}
