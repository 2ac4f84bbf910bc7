// A container's log. The handler gives all of it, and this picks and formats lines as a kubelet does.
import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { whenAborted } from "../../core/async.js";
import { systemClock } from "../../core/clock.js";
import { messageOf, toError, UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import { checkOptions } from "../../core/options.js";
import type { ContainerLog } from "./handlers.js";

export interface Logging {
  readonly query: URLSearchParams;
  /** Aborts when the caller goes. */
  readonly signal: AbortSignal;
  /** The time of past lines that have none. It is the same for every request, so that a caller can resume. */
  readonly startedAt: Date;
  /** Calls the handler. */
  readonly run: () => unknown;
  /** Resolves when the Pod has finished or gone. */
  readonly whenPodEnds: () => Promise<void>;
  readonly onFailure: (error: unknown) => void;
}

interface Line {
  readonly time: Date;
  readonly text: string;
}

export async function serveLog(response: ServerResponse, logging: Logging): Promise<void> {
  try {
    await sendLog(response, logging);
    response.end();
  } catch (error) {
    logging.onFailure(error);
    if (response.headersSent) response.destroy();
    else response.writeHead(500).end(messageOf(toError(error)));
  }
}

async function sendLog(response: ServerResponse, logging: Logging): Promise<void> {
  const { query, signal, startedAt } = logging;
  const { lines = [], later } = checkLog(await logging.run());
  const past = lines.map((line) => stamp(line, startedAt));
  const since = sinceOf(query);
  let bytesLeft = Number(query.get("limitBytes") ?? Infinity);
  const send = ({ time, text }: Line) => {
    if (time.getTime() < since) return;
    const prefix = query.get("timestamps") === "true" ? time.toISOString().replace("Z", "000000Z ") : "";
    const bytes = Buffer.from(`${prefix}${text}\n`).subarray(0, bytesLeft);
    bytesLeft -= bytes.length;
    response.write(bytes);
  };

  response.writeHead(200, { "content-type": "text/plain" }).flushHeaders();
  // A kubelet takes the tail first, and then drops what is too old.
  past.slice(Math.max(0, past.length - Number(query.get("tailLines") ?? Infinity))).forEach(send);
  if (query.get("follow") !== "true" || query.get("previous") === "true" || bytesLeft === 0) return;
  if (!later) return Promise.race([logging.whenPodEnds(), whenAborted(signal)]);
  for await (const line of later) {
    send(stamp(line, systemClock.date()));
    if (bytesLeft === 0 || signal.aborted) return;
    if (response.writableNeedDrain) await once(response, "drain", { signal });
  }
}

function sinceOf(query: URLSearchParams): number {
  const seconds = query.get("sinceSeconds");
  if (seconds) return systemClock.date().getTime() - 1000 * Number(seconds);
  const time = query.get("sinceTime");
  return time ? Date.parse(time) : -Infinity;
}

function checkLog(given: unknown = {}): ContainerLog {
  checkOptions("its result", given, ["lines", "later"]);
  const log: ContainerLog = given as object;
  if (!Array.isArray(log.lines ?? [])) throw new UsageError("its lines must be an array.");
  return log;
}

function stamp(line: unknown, time: Date): Line {
  if (typeof line === "string") return { time, text: line };
  if (isRecord(line) && line.time instanceof Date && typeof line.text === "string") {
    return { time: line.time, text: line.text };
  }
  throw new UsageError("each line must be a string, or { time, text } with a Date.");
}
