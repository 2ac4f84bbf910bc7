// What a test writes to stand in for its containers.
import type { Duplex, Readable, Writable } from "node:stream";
import { checkFunction, checkOptions } from "../../core/options.js";

type Answer<Result> = Result | undefined | Promise<Result | undefined>;

/** Each handler may be async. One that throws, or that is needed and missing, fails the test. */
export interface KubeletHandlers {
  // eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- A handler need not return anything.
  readonly exec?: ((request: ExecRequest) => Answer<ProcessResult> | Promise<void> | void) | undefined;
  // eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- A handler need not return anything.
  readonly attach?: ((request: AttachRequest) => Answer<ProcessResult> | Promise<void> | void) | undefined;
  readonly logs?: ((request: LogsRequest) => Answer<ContainerLog>) | undefined;
  readonly portForward?: ((request: PortForwardRequest) => unknown) | undefined;
}

export interface PodRequest {
  readonly pod: { readonly name: string; readonly namespace: string };
  /** Aborts when the caller's connection closes, or the sandbox stops. */
  readonly signal: AbortSignal;
}

export interface AttachRequest extends PodRequest {
  readonly container: string;
  readonly tty: boolean;
  /** It is empty unless the caller sends input, and it ends when the caller ends it or goes. */
  readonly stdin: Readable;
  /** What is written here reaches the caller at once, or is dropped if the caller did not ask for it. */
  readonly stdout: Writable;
  readonly stderr: Writable;
  /** The terminal's size, each time that the caller tells it. */
  readonly sizes: AsyncIterable<{ readonly width: number; readonly height: number }>;
}

export interface ExecRequest extends AttachRequest {
  readonly command: readonly string[];
}

/** How a process ends. A handler that returns nothing exits with 0. */
export interface ProcessResult {
  /** Sent after whatever the handler wrote to the stream of the same name. */
  readonly stdout?: string | Uint8Array | undefined;
  readonly stderr?: string | Uint8Array | undefined;
  /** From 0 to 255. `null` closes the connection with no status, as a node that dies does. Default: 0. */
  readonly exitCode?: number | null | undefined;
  /** Why the process could not be run, such as "executable file not found". It replaces the exit code. */
  readonly error?: string | undefined;
}

export interface LogsRequest extends PodRequest {
  readonly container: string;
  /** Whether the caller wants the log of the container's last life. */
  readonly previous: boolean;
}

/** A line without its line break. */
export type LogLine = string | { readonly time: Date; readonly text: string };

/** The whole log. The kubelet picks from it what the caller asked for. */
export interface ContainerLog {
  /** What has been logged so far. A line with no time dates from the sandbox's start. Default: none. */
  readonly lines?: readonly LogLine[] | undefined;
  /** What a caller that follows gets next. Its end ends the stream. Default: silence until the Pod ends. */
  readonly later?: AsyncIterable<LogLine> | undefined;
}

export interface PortForwardRequest extends PodRequest {
  readonly port: number;
  /** One connection, which outlives the handler. Destroy it with an error to give the caller that error. */
  readonly socket: Duplex;
}

const handlerNames = ["exec", "attach", "logs", "portForward"] satisfies (keyof KubeletHandlers)[];

export function checkKubeletHandlers(where: string, handlers: KubeletHandlers): void {
  checkOptions(`${where}: kubelet`, handlers, handlerNames);
  for (const name of handlerNames) {
    if (handlers[name] !== undefined) checkFunction(where, `kubelet.${name}`, handlers[name]);
  }
}
