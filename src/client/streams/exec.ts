// The three ways to reach a process in a container: exec, spawn and attach.
import { constants } from "node:buffer";
import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { ApiError, apiError, UsageError } from "../../core/errors.js";
import type { Ref } from "../../core/object.js";
import { checkBoolean, checkNumber, checkOptions } from "../../core/options.js";
import { maskerFor } from "../../core/secrets.js";
import { withQuery } from "../call/paths.js";
import type { Caller } from "../caller.js";
import type { Target } from "../verbs/target.js";
import { openChannels, v4, v5 } from "./channels.js";
import { locatePod } from "./pod.js";
import { RemoteProcess } from "./process.js";
import type { ExecOptions, ExecResult, PodProcess, ProcessOptions } from "./shapes.js";

const defaultOutputBytes = 16 * 2 ** 20;
/** The command travels in the URL, and the API server reads no more than 1 MiB of a request's head. */
const maxCommandBytes = 512 * 1024;
/** How much of an input is looked for in the server's messages. A password is short, and a dump is not quoted. */
const maskedInputBytes = 64 * 1024;
const running = "run a command in";

export async function exec(
  caller: Caller,
  ref: Ref | string,
  command: readonly string[],
  options: ExecOptions,
): Promise<ExecResult> {
  checkOptions("client.exec", options, ["container", "stdin", "maxOutputBytes", "signal"]);
  checkCommand("client.exec", command);
  checkNumber("client.exec", "maxOutputBytes", options.maxOutputBytes, { min: 1, integer: true });
  const { container, stdin = "", maxOutputBytes = defaultOutputBytes } = options;
  if (typeof stdin !== "string" && !(stdin instanceof Uint8Array)) {
    throw new UsageError("client.exec: stdin must be a string or bytes. For a stream, use client.spawn.");
  }
  const input = Buffer.from(stdin);
  const target = await locatePod(caller, { method: "exec", verb: running }, ref, options);
  const secret = input.toString("utf8", 0, maskedInputBytes);
  const process = await start(caller, target, { command, container, stdin: input.length > 0, secret });
  if (input.length > 0) process.stdin.end(input);

  const limit = Math.min(maxOutputBytes, constants.MAX_STRING_LENGTH);
  let size = 0;
  const collect = async (output: Readable) => {
    const chunks: Buffer[] = [];
    output.on("data", (chunk: Buffer) => {
      if ((size += chunk.length) <= limit) chunks.push(chunk);
      else output.destroy(tooMuchOutput(target.action, limit));
    });
    await finished(output);
    return Buffer.concat(chunks).toString();
  };
  const [exitCode, stdout, stderr] = await Promise.all([
    process.exitCode,
    collect(process.stdout),
    collect(process.stderr),
  ]).finally(() => process.close());
  return { stdout, stderr, exitCode };
}

export async function spawn(
  caller: Caller,
  ref: Ref | string,
  command: readonly string[],
  options: ProcessOptions,
): Promise<PodProcess> {
  checkProcessOptions("client.spawn", options);
  checkCommand("client.spawn", command);
  const target = await locatePod(caller, { method: "spawn", verb: running }, ref, options);
  return start(caller, target, { ...options, command });
}

export async function attach(
  caller: Caller,
  ref: Ref | string,
  options: ProcessOptions,
): Promise<PodProcess> {
  checkProcessOptions("client.attach", options);
  return start(
    caller,
    await locatePod(caller, { method: "attach", verb: "attach to" }, ref, options),
    options,
  );
}

interface Launch extends ProcessOptions {
  /** Without one, it is an attach. */
  readonly command?: readonly string[];
  /** Kept out of errors, as the command is. */
  readonly secret?: string;
}

async function start(caller: Caller, target: Target, launch: Launch): Promise<PodProcess> {
  const { action, signal } = target;
  const { command, container, stdin = false, tty = false, secret = "" } = launch;
  const query = { container, stdin, stdout: true, stderr: !tty, tty, command };
  const path = withQuery(`${target.path}/${command ? "exec" : "attach"}`, query);
  const ifUnanswered = command
    ? "The command may have run, or may still be running, so check before repeating it."
    : "Attach again if the container is still running.";
  const open = (protocol: string) => openChannels(caller, { action, path, protocol, signal, ifUnanswered });
  // Only v5 can end stdin. But the API server translates v5 whenever it is offered, and reports success if it then
  // loses the node. It passes v4 through, so there a Status comes from the node or not at all.
  const channels = await open(stdin ? v5 : v4).catch((error: unknown) => {
    if (!isProtocolRefused(error)) throw error;
    if (!stdin) return open(v5);
    const remedy = `Using stdin needs the protocol ${v5}, which Kubernetes has from 1.30 on.`;
    throw apiError(`${error.message} ${remedy}`, error.status);
  });
  const redact = (text: string) => maskerFor([secret])(channels.redact(text));
  return new RemoteProcess(channels, { action, clock: caller.clock, stdin, tty, ifUnanswered, redact });
}

/** A node that shares no protocol with us refuses with a bare code, where the API server would give a reason. */
function isProtocolRefused(error: unknown): error is ApiError {
  return error instanceof ApiError && !error.reason && [400, 403].includes(error.code);
}

function tooMuchOutput(action: string, limit: number): RangeError {
  return new RangeError(
    `Cannot ${action}: its output is larger than the limit of ${limit} bytes. The command may still be running. ` +
      `Raise maxOutputBytes, or stream the output with client.spawn.`,
  );
}

function checkProcessOptions(where: string, options: ProcessOptions): void {
  checkOptions(where, options, ["container", "stdin", "tty", "signal"]);
  checkBoolean(where, "stdin", options.stdin);
  checkBoolean(where, "tty", options.tty);
}

/** No error here quotes the command, which may hold a password. */
function checkCommand(where: string, command: unknown): void {
  if (!Array.isArray(command) || !command[0]) {
    throw new UsageError(
      `${where}: the command must be a list of a program and its arguments, such as ["ls", "-l"]. ` +
        `For a shell, use ["sh", "-c", script].`,
    );
  }
  const bad = command.findIndex((part) => typeof part !== "string" || /[\0\p{Surrogate}]/u.test(part));
  if (bad >= 0)
    throw new UsageError(`${where}: command[${bad}] must be a string of valid text, with no NUL.`);
  if (withQuery("", { command }).length > maxCommandBytes) {
    throw new UsageError(
      `${where}: the command is over 512 KiB when put in a URL. Send large data on stdin.`,
    );
  }
}
