import type { Readable, Writable } from "node:stream";
import type { CallOptions } from "../../core/options.js";

interface ContainerOptions extends CallOptions {
  /** Default: the Pod's only container. If it has several, the server refuses and lists them. */
  readonly container?: string | undefined;
}

export interface ExecOptions extends ContainerOptions {
  /** The command's whole input, which is then ended. Default: it has none. */
  readonly stdin?: string | Uint8Array | undefined;
  /** The most that stdout and stderr may hold together. Past it, the call throws a RangeError. Default: 16 MiB. */
  readonly maxOutputBytes?: number | undefined;
}

export interface ExecResult {
  readonly stdout: string;
  readonly stderr: string;
  readonly exitCode: number;
}

export interface ProcessOptions extends ContainerOptions {
  /** Open the process's input. Default: false. */
  readonly stdin?: boolean | undefined;
  /** Give the process a terminal, whose output all comes on stdout. Default: false. */
  readonly tty?: boolean | undefined;
}

/** A process in a container. If the connection fails, so do `exitCode` and all three streams. */
export interface PodProcess extends AsyncDisposable {
  /** Needs the option `stdin: true`. Ending it ends the process's input. */
  readonly stdin: Writable;
  /** An output that nobody has begun to read keeps 1 MiB. Five seconds after it fills, it fails and is discarded. */
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Resolves when the process has ended and all of its output has arrived. */
  readonly exitCode: Promise<number>;
  /** Sets the terminal's size. It needs the option `tty: true`. */
  resize(size: { readonly columns: number; readonly rows: number }): void;
  /** Closes the connection. Kubernetes does not stop the process for that. */
  close(): Promise<void>;
}

export interface PortForwardOptions extends CallOptions {
  /** The port to listen on. Default: a free one. */
  readonly localPort?: number | undefined;
}

/** A listener on loopback whose connections lead to a Pod's port. */
export interface PortForward extends AsyncDisposable {
  readonly host: string;
  readonly port: number;
  /** Stops listening, and closes every connection. */
  close(): Promise<void>;
}

export interface LogOptions extends ContainerOptions {
  /** Go on until the container ends. It needs the permission to get the Pod too. Default: false. */
  readonly follow?: boolean | undefined;
  /** Read the log of the container that ran before the last restart. Default: false. */
  readonly previous?: boolean | undefined;
  /** Start this many lines before the end. Default: at the beginning. */
  readonly tailLines?: number | undefined;
  /** Leave out what is older than this, rounded down to a second. Default: nothing is left out. */
  readonly since?: Date | undefined;
  /** Start each line with the time at which it was written, and a space. Default: false. */
  readonly timestamps?: boolean | undefined;
}
