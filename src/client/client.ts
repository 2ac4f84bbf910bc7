import type { Duplex } from "node:stream";
import type { Config } from "../config/config.js";
import type { Env } from "../core/env.js";
import { UsageError } from "../core/errors.js";
import type { Kind } from "../core/kind.js";
import type { Ref } from "../core/object.js";
import type { CallOptions } from "../core/options.js";
import type { WriteObserver } from "../core/writes.js";
import type { Caller } from "./caller.js";
import { deleteAll, deleteOne } from "./verbs/deletes.js";
import type { Discovery } from "./discovery/discovery.js";
import { derivedCaller, rootCaller } from "./make-caller.js";
import { modify } from "./verbs/modify.js";
import type {
  ApplyOptions,
  ClientOptions,
  DeleteAllOptions,
  DeleteOptions,
  DeriveOptions,
  GetOptions,
  ListOptions,
  PagesOptions,
  RequestOptions,
  ServiceAccountOptions,
  WatchOptions,
  WriteOptions,
} from "./options.js";
import { rawRequest } from "./verbs/raw-request.js";
import { list, pages } from "./verbs/lists.js";
import { get } from "./verbs/reads.js";
import type { Applied, Input, Listed, Page, Patch, Result, WatchEvent } from "./shapes.js";
import type {
  ExecOptions,
  ExecResult,
  LogsOptions,
  PodProcess,
  PortForward,
  PortForwardOptions,
  ProcessOptions,
} from "./streams/shapes.js";
import { watch } from "./verbs/watch.js";
import { patch, writeObject } from "./verbs/writes.js";

export { ConnectionError } from "./call/connection-error.js";
export type { Discovery };
export type * from "./options.js";
export type { JsonPatchOperation, Page, Patch, ServedResource, WatchEvent } from "./shapes.js";
export type { ExecResult, PodProcess, PortForward } from "./streams/shapes.js";

/** The name of a subresource, such as `status` or `scale`, or `undefined` for the object itself. */
type Subresource = string | undefined;

/** The key under which `derive` hands the constructor a finished state. */
const derived = Symbol("derived");
type Construction = ClientOptions & { readonly [derived]?: { caller: Caller; ownsIdentity: boolean } };

/**
 * A client reads and writes objects on the API server, with no cache. Its results are plain JSON, and yours to change.
 * A call on one namespaced object that names no namespace uses the configuration's.
 *
 * A response may have up to 128 MiB, and one watch event 32 MiB. Past that, the call throws a `RangeError`.
 *
 * A namespace that is given for a cluster-scoped kind is ignored. A name or namespace that is empty, `.` or `..`, or
 * that contains `/` or `%`, is refused before any request. Timestamps are strings, and come back as they were stored.
 * The microsecond fields of Leases and Events need six fractional digits, so a `Date` or `toISOString()` text there is
 * padded.
 *
 * The client speaks HTTP/2 where the server offers it, and otherwise HTTP/1.1. It opens another connection when those
 * that it has are full, so the number of watches is not limited. It notices a dead HTTP/2 connection within 25 s. An
 * idle client does not keep the process alive.
 */
export class Client {
  readonly #caller: Caller;
  readonly #ownsIdentity: boolean;

  /** Makes a client. It connects at the first call. */
  constructor(options: ClientOptions = {}) {
    const state = (options as Construction | null)?.[derived];
    this.#caller = state?.caller ?? rootCaller(options);
    this.#ownsIdentity = state?.ownsIdentity ?? true;
  }

  /**
   * Finds out what the server serves. A kind that carries its `plural` and `scope`, as all in `keelson/kinds` do, needs
   * no discovery. An API group whose server is down affects only the calls that need that group.
   */
  get discovery(): Discovery {
    return this.#caller.discovery;
  }

  /** Gives the object, or `undefined` if there is none. */
  get<K extends Kind, Sub extends Subresource = undefined, MetadataOnly extends boolean = false>(
    kind: K,
    ref: Ref | string,
    options: GetOptions<Sub, MetadataOnly> = {},
  ): Promise<Result<K, Sub, MetadataOnly> | undefined> {
    return typed(get(this.#caller, kind, ref, options));
  }

  /** Gives all the objects that match, as they were at one moment. */
  list<K extends Kind, MetadataOnly extends boolean = false>(
    kind: K,
    options: ListOptions<MetadataOnly> = {},
  ): Promise<Listed<K, MetadataOnly>[]> {
    return typed(list(this.#caller, kind, options));
  }

  /** Gives the same objects as `list`, a page at a time. It throws a 410 if you take minutes between pages. */
  pages<K extends Kind, MetadataOnly extends boolean = false>(
    kind: K,
    options: PagesOptions<MetadataOnly> = {},
  ): AsyncIterable<Page<Listed<K, MetadataOnly>>> {
    return pages(this.#caller, kind, options) as AsyncIterable<Page<Listed<K, MetadataOnly>>>;
  }

  /**
   * Gives one stream of changes, which ends or throws when the server's does. For one that heals, use an informer.
   *
   * Without a `resourceVersion`, it throws a 504 if the server's own cache is too far behind. That is common with an
   * old etcd, such as the one that `startCluster` gets from conda-forge. Pass `resourceVersion: "0"` to start from what
   * that cache has.
   */
  watch<K extends Kind, MetadataOnly extends boolean = false>(
    kind: K,
    options: WatchOptions<MetadataOnly> = {},
  ): AsyncIterable<WatchEvent<Listed<K, MetadataOnly>>> {
    return watch(this.#caller, kind, options) as AsyncIterable<WatchEvent<Listed<K, MetadataOnly>>>;
  }

  /**
   * Creates the object, and gives it as it was stored. It throws a `ConflictError` with the reason `AlreadyExists` if
   * the name is taken.
   */
  create<K extends Kind, Sub extends Subresource = undefined>(
    kind: K,
    object: NoInfer<Input<K, Sub>>,
    options: WriteOptions<Sub> = {},
  ): Promise<Result<K, Sub>> {
    return typed(writeObject(this.#caller, "create", kind, object, options));
  }

  /** Replaces the object. It throws a ConflictError if the object's resourceVersion is no longer the latest. */
  update<K extends Kind, Sub extends Subresource = undefined>(
    kind: K,
    object: NoInfer<Input<K, Sub>>,
    options: WriteOptions<Sub> = {},
  ): Promise<Result<K, Sub>> {
    return typed(writeObject(this.#caller, "update", kind, object, options));
  }

  /** Sends one of `{ merge }`, `{ json }` and `{ strategic }`. Only built-in kinds take the last. */
  patch<K extends Kind, Sub extends Subresource = undefined>(
    kind: K,
    ref: Ref | string,
    change: NoInfer<Patch<K, Sub>>,
    options: WriteOptions<Sub> = {},
  ): Promise<Result<K, Sub>> {
    return typed(patch(this.#caller, kind, ref, change, options));
  }

  /** Sends a server-side apply. It needs a `fieldManager`, here or on the client. */
  apply<K extends Kind, Sub extends Subresource = undefined>(
    kind: K,
    object: NoInfer<Applied<K, Sub>>,
    options: ApplyOptions<Sub> = {},
  ): Promise<Result<K, Sub>> {
    return typed(writeObject(this.#caller, "apply", kind, object, options));
  }

  /**
   * Reads the object, lets `change` edit it in place, and writes it back if it differs. After a conflict it starts
   * again from a new read, so `change` may run up to ten times. If the object holds an integer above 2^53, the changes
   * are sent as a merge patch, which keeps the stored digits and needs the `patch` permission.
   */
  modify<K extends Kind, Sub extends Subresource = undefined>(
    kind: K,
    ref: Ref | string,
    change: (object: NoInfer<Result<K, Sub>>) => unknown,
    options: WriteOptions<Sub> = {},
  ): Promise<Result<K, Sub>> {
    return typed(modify(this.#caller, kind, ref, change, options));
  }

  /**
   * Deletes the object. Resolves to false if the object was already absent. Finalizers may keep it for a while after.
   */
  delete(kind: Kind, ref: Ref | string, options: DeleteOptions = {}): Promise<boolean> {
    return deleteOne(this.#caller, kind, ref, options);
  }

  /**
   * Deletes every object that matches, in one namespace. Without a selector, that is every object of the kind there.
   */
  deleteAll(kind: Kind, options: DeleteAllOptions = {}): Promise<void> {
    return deleteAll(this.#caller, kind, options);
  }

  /**
   * Runs a command in a Pod, with no shell, and collects its output. An exit code other than 0 is a result, not an
   * error. The command is never sent twice, so after a ConnectionError it may or may not have run. The permission is on
   * `pods/exec`.
   *
   * The outputs are decoded as UTF-8. The command has not run after a `NotFoundError`, a `ForbiddenError` or an
   * `ApiError` with code 400, which mean that the Pod is missing or has no node, the container is wrong, or access is
   * denied. Code 500 means that the node was out of reach or could not run the command, which then has usually not run.
   * After a `RangeError` for too much output, it has run. For a command with `stdin`, the API server reports success
   * when it loses the node.
   *
   * keelson keeps arguments, input and output out of its errors, logs, metrics and traces, and puts `[redacted]` where
   * the server quotes the command. Output that you put in your own errors is not masked. The client's `timeoutMs`
   * covers only the opening, so give the command a deadline with `signal`. On `ctx.client`, this call and all other
   * streams but `logs` check the Lease just before they connect.
   */
  async exec(ref: Ref | string, command: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const { exec } = await import("./streams/exec.js");
    return exec(this.#streamCaller(), ref, command, options);
  }

  /**
   * Starts a command in a Pod and gives its streams, for output that is large, binary or endless. The permission is on
   * `pods/exec`.
   *
   * Read or pipe `stdout`, and then await `exitCode`. If the connection fails, the streams fail too, so that a cut
   * output does not look complete. The exception is a process with `stdin`, for which a lost node can read as exit code
   * 0. A failure that you do not listen for does not crash the program.
   *
   * The two outputs share a connection, so a slow reader of one holds up the process and the other output. A dead
   * connection is noticed within 25 s. That takes up to five minutes after more than 32 KiB of input, which a ping
   * cannot overtake, and nothing is pinged while your own reader holds up the connection.
   */
  async spawn(
    ref: Ref | string,
    command: readonly string[],
    options: ProcessOptions = {},
  ): Promise<PodProcess> {
    const { spawn } = await import("./streams/exec.js");
    return spawn(this.#streamCaller(), ref, command, options);
  }

  /** Gives the streams of a container's main process. The permission is on `pods/attach`. */
  async attach(ref: Ref | string, options: ProcessOptions = {}): Promise<PodProcess> {
    const { attach } = await import("./streams/exec.js");
    return attach(this.#streamCaller(), ref, options);
  }

  /**
   * Opens one TCP connection to a Pod's port, through the API server. Unlike `portForward`, it opens no local port. The
   * permission is on `pods/portforward`.
   *
   * The stream fails with a `ConnectionError` if nothing listens on the port, or if you write after the Pod has closed,
   * in which case a reader first gets the rest of the Pod's data. The protocol cannot close one direction alone, so the
   * Pod does not see your `end()` at once. Its data keeps coming until it closes or has been silent for two seconds.
   */
  async connect(ref: Ref | string, port: number, options: CallOptions = {}): Promise<Duplex> {
    const { connect } = await import("./streams/port-forward.js");
    return connect(this.#streamCaller(), ref, port, options);
  }

  /**
   * Listens on loopback and carries each connection to a Pod's port, for a driver that wants a host and a port. The
   * permission is on `pods/portforward`.
   *
   * The listener keeps the program alive until it is closed. Each connection goes to whichever Pod has the name at that
   * moment. If it fails, the local connection is reset and the reason is logged as a warning.
   *
   * The call first sends one plain request, so that a missing Pod or a denial is thrown at once. The server answers
   * that request with a 400 when all is well, which shows in the metrics.
   */
  async portForward(ref: Ref | string, port: number, options: PortForwardOptions = {}): Promise<PortForward> {
    const { portForward } = await import("./streams/port-forward.js");
    return portForward(this.#streamCaller(), ref, port, options);
  }

  /**
   * Gives the lines of a container's log, without their newlines. With `follow`, it outlasts broken connections. The
   * permission is on `pods/log`. A line of over 32 MiB is a `RangeError`.
   *
   * `follow` covers one life of one container, so call again after a restart. The loop also ends if the Pod is deleted
   * or replaced, but throws a `NotFoundError` if the connection was broken then, since lines may be missing. A failure
   * of the first request is thrown at once, and so is a later 401 or 403. Other failures are retried for five minutes.
   *
   * Kubernetes gives a log no cursor, which leaves three gaps. Lines that the node rotates away while the connection is
   * broken are lost. If `tailLines` starts among lines with the same text and the same timestamp, the earlier ones may
   * appear after a reconnection. And the API server ends a reply normally when it loses the node, which looks like the
   * end of the log without `follow`, or if the Pod is deleted just then.
   */
  async *logs(ref: Ref | string, options: LogsOptions = {}): AsyncIterable<string> {
    const { logs } = await import("./streams/logs.js");
    yield* logs(this.#streamCaller(), ref, options);
  }

  /**
   * Sends any other request, such as one for a Service's proxy. A status outside 2xx is thrown as an `ApiError`. The
   * cache does not know of writes that are made this way, so a later read through `ctx` does not wait for them.
   */
  request(path: string, options: RequestOptions = {}): Promise<Response> {
    return rawRequest(this.#caller, path, options);
  }

  /** Aborts every call and closes the connections. On a client that keelson lends you, it does nothing. */
  close(): Promise<void> {
    if (this.#ownsIdentity) this.#caller.identity.close();
    return Promise.resolve();
  }

  /** Calls `close`, at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal Read once where a user hands over a client, as to a Cache or a Manager, and passed on from there. */
  get env(): Env {
    const { clock, logger, instruments } = this.#caller;
    return { clock, logger, instruments };
  }

  /** @internal */
  async config(): Promise<Config> {
    return (await this.#caller.identity.link()).config;
  }

  /**
   * @internal From now on, this client and those derived from it use another config for the same server. Requests
   * and watches that are under way finish as they began, and their connections close after them.
   */
  rotate(config: Config): void {
    const { login } = this.#caller;
    if (!login)
      throw new UsageError("client.rotate: this client is derived. Rotate the one that it came from.");
    login.rotate(config);
  }

  /** @internal The service accounts that open clients derived from the same root act as. */
  get serviceAccounts(): ServiceAccountOptions[] {
    return [...this.#caller.accounts];
  }

  /** @internal Sees the writes of the root client and of all that are derived from it. */
  observeWrites(observer: WriteObserver): () => void {
    const { observers } = this.#caller;
    const registration: WriteObserver = (write) => observer(write);
    observers.add(registration);
    return () => void observers.delete(registration);
  }

  /** @internal Only a client with its own `serviceAccount` has connections of its own to close. */
  derive(options: DeriveOptions): Client {
    const caller = derivedCaller(this.#caller, options);
    const construction: Construction = {
      [derived]: { caller, ownsIdentity: caller.identity !== this.#caller.identity },
    };
    return new Client(construction);
  }

  #streamCaller(): Caller {
    const { streamSignal, signals } = this.#caller;
    return streamSignal ? { ...this.#caller, signals: [...signals, streamSignal()] } : this.#caller;
  }
}

/** The kind's type is the caller's word for what the server holds. Nothing checks it at run time. */
function typed<T>(result: Promise<unknown>): Promise<T> {
  return result as Promise<T>;
}
