import type { Readable, Writable } from "node:stream";
import type { CallOptions } from "../../core/options.js";

interface ContainerOptions extends CallOptions {
  /** The container's name. Default: the Pod's only container. If it has several, the server refuses and lists them. */
  readonly container?: string | undefined;
}

/** The options of `client.exec`. */
export interface ExecOptions extends ContainerOptions {
  /**
   * The command's whole input, which is then ended. It needs Kubernetes 1.30, since an older server cannot end the
   * input, and the call is refused there before the command starts. Default: it has none.
   */
  readonly stdin?: string | Uint8Array | undefined;
  /** The most that stdout and stderr may hold together. Past it, the call throws a RangeError. Default: 16 MiB. */
  readonly maxOutputBytes?: number | undefined;
}

/** What came of `client.exec`. */
export interface ExecResult {
  /** The command's standard output, as text. */
  readonly stdout: string;
  /** The command's standard error, as text. */
  readonly stderr: string;
  /** The command's exit code. */
  readonly exitCode: number;
}

/** The options of `client.spawn` and `client.attach`. */
export interface ProcessOptions extends ContainerOptions {
  /**
   * Opens the process's input. It needs Kubernetes 1.30. Default: false.
   */
  readonly stdin?: boolean | undefined;
  /** Gives the process a terminal, whose output all comes on `stdout`. Default: false. */
  readonly tty?: boolean | undefined;
}

/** A process in a container. If the connection fails, so do `exitCode` and all three streams. */
export interface PodProcess extends AsyncDisposable {
  /**
   * The process's input, which needs the option `stdin: true`. Ending it ends that input. If you destroy it, or the
   * source that you pipe to it with `pipeline` fails, the connection is closed. If the process exits before you have
   * ended it, this stream fails and `exitCode` resolves as usual.
   */
  readonly stdin: Writable;
  /**
   * The process's standard output, as bytes. An output that nobody has begun to read keeps 1 MiB. Five seconds after
   * it fills, it fails and is discarded.
   */
  readonly stdout: Readable;
  /** The process's standard error, which is kept in the same way. With `tty: true`, everything comes on `stdout`. */
  readonly stderr: Readable;
  /** Resolves when the process has ended and all of its output has arrived. */
  readonly exitCode: Promise<number>;
  /** Sets the terminal's size. It needs the option `tty: true`. */
  resize(size: { readonly columns: number; readonly rows: number }): void;
  /** Closes the connection. Kubernetes does not stop the process for that. */
  close(): Promise<void>;
}

/** The options of `client.portForward`. */
export interface PortForwardOptions extends CallOptions {
  /** The port to listen on. Default: a free one. */
  readonly localPort?: number | undefined;
}

/** A listener on loopback whose connections lead to a Pod's port. */
export interface PortForward extends AsyncDisposable {
  /** The loopback address to connect to. */
  readonly host: string;
  /** The local port to connect to. */
  readonly port: number;
  /** Stops listening, and closes every connection. */
  close(): Promise<void>;
}

/** The options of `client.logs`. */
export interface LogsOptions extends ContainerOptions {
  /** Goes on until the container ends. It needs the permission to get the Pod too. Default: false. */
  readonly follow?: boolean | undefined;
  /** Reads the log of the container that ran before the last restart. Default: false. */
  readonly previous?: boolean | undefined;
  /** Starts this many lines before the end. Default: at the beginning. */
  readonly tailLines?: number | undefined;
  /** Leaves out what is older than this, rounded down to a second. Default: nothing is left out. */
  readonly since?: Date | undefined;
  /** Starts each line with the time at which it was written, and a space. Default: false. */
  readonly timestamps?: boolean | undefined;
}
