// What a test writes to stand in for its containers.
import type { Duplex, Readable, Writable } from "node:stream";
import { checkFunction, checkOptions } from "../../core/options.js";

type Answer<Result> = Result | undefined | Promise<Result | undefined>;

/**
 * The functions with which a test answers in place of a Pod's containers. Each handler may be async. One that throws,
 * or that is needed and missing, fails the test. `settle` and `stop` do not wait for a handler to return. An
 * exploration's sandboxes share the handlers, so keep their state by `pod.namespace`.
 *
 * The sandbox gets a Node in the home cluster with the name of its namespace, which is deleted with its Pods at the
 * stop. `runPods` and `finishJobs` bind Pods to that Node, and so does `nodeName`. The API server refuses exec and
 * port forwarding for a Pod that has no Node. The taint `keelson.dev/sandbox` keeps DaemonSets off the Node, so only
 * one that tolerates every taint needs a cluster of its own. The kubelet listens on loopback, asks for no credentials,
 * and answers whatever the state of the container is.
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
   * The exit code, from 0 to 255. `null` closes the connection with no status, as a node that dies does. The caller
   * then gets a `ConnectionError`, but the API server reports a success to a caller that sends input, so use the relay
   * to break such an exec. Default: 0.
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
  /**
   * What a caller that follows gets next. Its end ends the stream. `client.logs` then calls the handler again while
   * the container runs, so give these lines fixed times, or they are repeated. Default: silence until the Pod ends.
   */
  readonly later?: AsyncIterable<LogLine> | undefined;
}

/** One connection to a Pod's port. */
export interface PortForwardRequest extends PodRequest {
  /** The Pod's port. */
  readonly port: number;
  /**
   * One connection, which outlives the handler. Destroy it with an error to give the caller that error.
   * `server.emit("connection", socket)` hands it to a Node server.
   */
  readonly socket: Duplex;
}

const handlerNames = ["exec", "attach", "logs", "portForward"] satisfies (keyof KubeletHandlers)[];

export function checkKubeletHandlers(where: string, handlers: KubeletHandlers): void {
  checkOptions(`${where}: kubelet`, handlers, handlerNames);
  for (const name of handlerNames) {
    if (handlers[name] !== undefined) checkFunction(where, `kubelet.${name}`, handlers[name]);
  }
}
