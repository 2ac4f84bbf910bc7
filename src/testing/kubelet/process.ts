// Exec and attach: a handler plays the process, and its result becomes the Status that ends the stream.
import { type Duplex, Readable, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import type { WebSocket } from "ws";
import { ignore } from "../../core/async.js";
import { messageOf, toError, UsageError } from "../../core/errors.js";
import { checkOptions } from "../../core/options.js";
import type { Channel } from "./channel.js";
import type { AttachRequest, ProcessResult } from "./handlers.js";
import { acceptSpdy } from "./spdy.js";
import { channelsOf } from "./websocket.js";

/** In the order of their channel numbers. */
const streamNames = ["stdin", "stdout", "stderr", "error", "resize"] as const;
type StreamName = (typeof streamNames)[number];
type Streams = Partial<Record<StreamName, Channel>>;

export type ProcessStreams = Pick<AttachRequest, "tty" | "stdin" | "stdout" | "stderr" | "sizes">;

export interface Process {
  readonly query: URLSearchParams;
  /** Calls the handler. */
  readonly run: (streams: ProcessStreams) => unknown;
  readonly onFailure: (error: unknown) => void;
}

/** The API server's translator speaks this for a caller of version 5, as does a kubectl without WebSockets. */
export function serveProcessOverSpdy(socket: Duplex, process: Process): void {
  const missing = new Set<string | undefined>(wantedStreams(process.query));
  const streams: Streams = {};
  acceptSpdy(socket, "v4.channel.k8s.io", (channel, headers) => {
    const name = headers.get("streamtype");
    if (!missing.delete(name)) return;
    streams[name as StreamName] = channel;
    if (missing.size === 0) void runProcess(streams, process).then(() => socket.end());
  });
}

export function serveProcessOverWebSocket(webSocket: WebSocket, process: Process): void {
  const open = channelsOf(webSocket);
  const streams: Streams = {};
  for (const name of wantedStreams(process.query)) streams[name] = open(streamNames.indexOf(name));
  // A kubelet shows that it is ready with an empty message.
  webSocket.send(Buffer.of(streams.stdout ? 1 : streams.stderr ? 2 : 3));
  void runProcess(streams, process).then(() => webSocket.close(1000));
}

function wantedStreams(query: URLSearchParams): StreamName[] {
  const has = (name: string) => query.get(name) === "1";
  const isWanted = {
    stdin: has("input"),
    stdout: has("output"),
    stderr: has("error") && !has("tty"),
    error: true,
    resize: has("tty"),
  };
  return streamNames.filter((name) => isWanted[name]);
}

async function runProcess(streams: Streams, { query, run, onFailure }: Process): Promise<void> {
  const tty = query.get("tty") === "1";
  const stdin = streams.stdin ?? Readable.from([], { objectMode: false });
  const stdout = outputTo(streams.stdout);
  const stderr = outputTo(tty ? streams.stdout : streams.stderr);
  let result: ProcessResult;
  try {
    result = checkResult(await run({ tty, stdin, stdout, stderr, sizes: sizesFrom(streams.resize) }));
  } catch (error) {
    onFailure(error);
    result = { error: messageOf(toError(error)) };
  }
  // Input that is left unread would keep the connection from closing.
  stdin.destroy();
  await Promise.all([finish(stdout, result.stdout), finish(stderr, result.stderr)]);
  if (result.exitCode === null) return;
  await Promise.all([streams.stdout, streams.stderr].map((channel) => finish(channel)));
  await finish(streams.error, JSON.stringify(statusOf(result)));
}

/** A terminal has one channel for both outputs, so ending an output must leave its channel open. */
function outputTo(channel: Channel | undefined): Writable {
  const write = (bytes: Buffer, _encoding: string, done: () => void) =>
    channel ? void channel.write(bytes, () => done()) : done();
  return new Writable({ write }).on("error", ignore);
}

async function finish(stream: Writable | undefined, last?: string | Uint8Array): Promise<void> {
  if (stream) await finished(stream.end(last), { readable: false }).catch(ignore);
}

async function* sizesFrom(channel: Channel | undefined): AttachRequest["sizes"] {
  if (!channel) return;
  // Each size is a flat JSON object, and only some callers put a line break after it.
  let unread = "";
  for await (const text of channel.setEncoding("utf8")) {
    const objects = (unread + (text as string)).split("}");
    unread = objects.pop() ?? "";
    for (const object of objects) {
      const { Width, Height } = JSON.parse(`${object}}`) as { Width: number; Height: number };
      yield { columns: Width, rows: Height };
    }
  }
}

function checkResult(given: unknown = {}): ProcessResult {
  checkOptions("its result", given, ["stdout", "stderr", "exitCode", "error"]);
  const result: ProcessResult = given as object;
  for (const name of ["stdout", "stderr"] as const) {
    const output: unknown = result[name] ?? "";
    if (typeof output === "string" || output instanceof Uint8Array) continue;
    throw new UsageError(`its ${name} must be a string or bytes. To stream, write to the request's ${name}.`);
  }
  const code = result.exitCode ?? 0;
  if (!Number.isInteger(code) || code < 0 || code > 255) {
    throw new UsageError("its exitCode must be a whole number from 0 to 255, or null for no status.");
  }
  if (typeof (result.error ?? "") !== "string") throw new UsageError("its error must be a string.");
  return result;
}

function statusOf({ exitCode, error }: ProcessResult): object {
  const failure = { metadata: {}, status: "Failure" };
  if (error !== undefined) {
    const message = `error executing command in container: ${error}`;
    return { ...failure, message: `Internal error occurred: ${message}`, reason: "InternalError", code: 500 };
  }
  if (!exitCode) return { metadata: {}, status: "Success" };
  return {
    ...failure,
    message: `command terminated with non-zero exit code: ${exitCode}`,
    reason: "NonZeroExitCode",
    details: { causes: [{ reason: "ExitCode", message: String(exitCode) }] },
  };
}
