// What a test writes to stand in for its containers.
import type { Duplex, Readable, Writable } from "node:stream";
import { checkFunction, checkOptions } from "../../core/options.js";

type Answer<Result> = Result | undefined | Promise<Result | undefined>;

/**
 * The functions with which a test answers in place of a Pod's containers. Each handler may be async. One that throws,
 * or that is needed and missing, fails the test.
 */
export interface KubeletHandlers {
  /**
   * Answers `client.exec` and `client.spawn`.
   * @shown (request: ExecRequest) => ProcessResult | void
   */
  // eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- A handler need not return anything.
  readonly exec?: ((request: ExecRequest) => Answer<ProcessResult> | Promise<void> | void) | undefined;
  /**
   * Answers `client.attach`.
   * @shown (request: AttachRequest) => ProcessResult | void
   */
  // eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- A handler need not return anything.
  readonly attach?: ((request: AttachRequest) => Answer<ProcessResult> | Promise<void> | void) | undefined;
  /**
   * Answers `client.logs`.
   * @shown (request: LogsRequest) => ContainerLog | undefined
   */
  readonly logs?: ((request: LogsRequest) => Answer<ContainerLog>) | undefined;
  /** Serves one connection of `client.connect` or `client.portForward`. */
  readonly portForward?: ((request: PortForwardRequest) => unknown) | undefined;
}

export interface PodRequest {
  /** The Pod that the request is for. */
  readonly pod: { readonly name: string; readonly namespace: string };
  /** Aborts when the caller's connection closes, or the sandbox stops. */
  readonly signal: AbortSignal;
}

/** A request for the streams of a container's process. */
export interface AttachRequest extends PodRequest {
  /** The container's name. */
  readonly container: string;
  /** Whether the caller asked for a terminal. */
  readonly tty: boolean;
  /** The process's input. It is empty unless the caller sends input, and it ends when the caller ends it or goes. */
  readonly stdin: Readable;
  /** What is written here reaches the caller at once, or is dropped if the caller did not ask for it. */
  readonly stdout: Writable;
  /** The same for standard error. */
  readonly stderr: Writable;
  /** The terminal's size, each time that the caller tells it. */
  readonly sizes: AsyncIterable<{ readonly columns: number; readonly rows: number }>;
}

/** A request to run a command in a container. */
export interface ExecRequest extends AttachRequest {
  /** The program and its arguments. */
  readonly command: readonly string[];
}

/** How a process ends. A handler that returns nothing exits with 0. */
export interface ProcessResult {
  /** Output to send, after whatever the handler wrote to the stream of the same name. Default: none. */
  readonly stdout?: string | Uint8Array | undefined;
  /** The same for standard error. */
  readonly stderr?: string | Uint8Array | undefined;
  /**
   * The exit code, from 0 to 255. `null` closes the connection with no status, as a node that dies does. Default: 0.
   */
  readonly exitCode?: number | null | undefined;
  /** Why the process could not be run, such as "executable file not found". It replaces the exit code. */
  readonly error?: string | undefined;
}

/** A request for a container's log. */
export interface LogsRequest extends PodRequest {
  /** The container's name. */
  readonly container: string;
  /** Whether the caller wants the log of the container's last life. */
  readonly previous: boolean;
}

/** A line without its line break, as a string or as `{ time, text }`. */
export type LogLine = string | { readonly time: Date; readonly text: string };

/** The whole log. The kubelet picks from it what the caller asked for. */
export interface ContainerLog {
  /** What has been logged so far. A line with no time dates from the sandbox's start. Default: none. */
  readonly lines?: readonly LogLine[] | undefined;
  /** What a caller that follows gets next. Its end ends the stream. Default: silence until the Pod ends. */
  readonly later?: AsyncIterable<LogLine> | undefined;
}

/** One connection to a Pod's port. */
export interface PortForwardRequest extends PodRequest {
  /** The Pod's port. */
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
