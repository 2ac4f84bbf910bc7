import type { Config } from "../config/config.js";
import type { Clock } from "../core/clock.js";
import type { Instruments } from "../core/instruments.js";
import type { Kind } from "../core/kind.js";
import type { Logger } from "../core/logger.js";
import type { Ref } from "../core/object.js";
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
  WatchOptions,
  WriteOptions,
} from "./options.js";
import { rawRequest } from "./verbs/raw-request.js";
import { get, list, pages } from "./verbs/reads.js";
import type { Applied, Input, Listed, Page, Patch, Result, WatchEvent } from "./shapes.js";
import { watch } from "./verbs/watch.js";
import { patch, writeObject } from "./verbs/writes.js";

export { ConnectionError } from "./call/connection-error.js";
export type { Discovery };
export type * from "./options.js";
export type { JsonPatchOperation, Page, Patch, ServedResource, WatchEvent } from "./shapes.js";

type Subresource = string | undefined;

/** The key under which `derive` hands the constructor a finished state. */
const derived = Symbol("derived");
type Construction = ClientOptions & { readonly [derived]?: { caller: Caller; ownsIdentity: boolean } };

/**
 * Reads and writes objects on the API server, with no cache. Results are the wire's JSON, and yours to change.
 * A call on one namespaced object that names no namespace uses the configuration's.
 */
export class Client {
  readonly #caller: Caller;
  readonly #ownsIdentity: boolean;

  constructor(options: ClientOptions = {}) {
    const state = (options as Construction | null)?.[derived];
    this.#caller = state?.caller ?? rootCaller(options);
    this.#ownsIdentity = state?.ownsIdentity ?? true;
  }

  /** Finds out what the server serves. */
  get discovery(): Discovery {
    return this.#caller.discovery;
  }

  /** The object, or `undefined` if there is none. */
  get<K extends Kind, Sub extends Subresource = undefined, MetadataOnly extends boolean = false>(
    kind: K,
    ref: Ref | string,
    options: GetOptions<Sub, MetadataOnly> = {},
  ): Promise<Result<K, Sub, MetadataOnly> | undefined> {
    return typed(get(this.#caller, kind, ref, options));
  }

  /** All the objects that match, as they were at one moment. */
  list<K extends Kind, MetadataOnly extends boolean = false>(
    kind: K,
    options: ListOptions<MetadataOnly> = {},
  ): Promise<Listed<K, MetadataOnly>[]> {
    return typed(list(this.#caller, kind, options));
  }

  /** The same as `list`, fetched a page at a time. It throws a 410 if you take minutes between pages. */
  pages<K extends Kind, MetadataOnly extends boolean = false>(
    kind: K,
    options: PagesOptions<MetadataOnly> = {},
  ): AsyncIterable<Page<Listed<K, MetadataOnly>>> {
    return pages(this.#caller, kind, options) as AsyncIterable<Page<Listed<K, MetadataOnly>>>;
  }

  /** One stream of changes, which ends or throws when the server's does. For one that heals, use an informer. */
  watch<K extends Kind, MetadataOnly extends boolean = false>(
    kind: K,
    options: WatchOptions<MetadataOnly> = {},
  ): AsyncIterable<WatchEvent<Listed<K, MetadataOnly>>> {
    return watch(this.#caller, kind, options) as AsyncIterable<WatchEvent<Listed<K, MetadataOnly>>>;
  }

  /** Throws a ConflictError with the reason `AlreadyExists` if the name is taken. */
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

  /** Server-side apply. It needs a `fieldManager`, here or on the client. */
  apply<K extends Kind, Sub extends Subresource = undefined>(
    kind: K,
    object: NoInfer<Applied<K, Sub>>,
    options: ApplyOptions<Sub> = {},
  ): Promise<Result<K, Sub>> {
    return typed(writeObject(this.#caller, "apply", kind, object, options));
  }

  /**
   * Reads the object, lets `change` edit it in place, and writes it back if it differs.
   * After a conflict it starts again from a new read, so `change` may run up to ten times.
   */
  modify<K extends Kind, Sub extends Subresource = undefined>(
    kind: K,
    ref: Ref | string,
    change: (object: NoInfer<Result<K, Sub>>) => unknown,
    options: WriteOptions<Sub> = {},
  ): Promise<Result<K, Sub>> {
    return typed(modify(this.#caller, kind, ref, change, options));
  }

  /** Resolves to false if the object was already absent. Finalizers may keep it for a while after. */
  delete(kind: Kind, ref: Ref | string, options: DeleteOptions = {}): Promise<boolean> {
    return deleteOne(this.#caller, kind, ref, options);
  }

  /** Deletes every object that matches, in one namespace. */
  deleteAll(kind: Kind, options: DeleteAllOptions = {}): Promise<void> {
    return deleteAll(this.#caller, kind, options);
  }

  /** Any other request, such as one for a Pod's log. A status outside 2xx is thrown as an ApiError. */
  request(path: string, options: RequestOptions = {}): Promise<Response> {
    return rawRequest(this.#caller, path, options);
  }

  /** Aborts every call and closes the connections. On a client that keelson lends you, it does nothing. */
  close(): Promise<void> {
    if (this.#ownsIdentity) this.#caller.identity.close();
    return Promise.resolve();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  get logger(): Logger {
    return this.#caller.logger;
  }

  /** @internal */
  get clock(): Clock {
    return this.#caller.clock;
  }

  /** @internal */
  get instruments(): Instruments {
    return this.#caller.instruments;
  }

  /** @internal */
  async config(): Promise<Config> {
    return (await this.#caller.identity.link()).config;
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
}

/** The kind's type is the caller's word for what the server holds. Nothing checks it at run time. */
function typed<T>(result: Promise<unknown>): Promise<T> {
  return result as Promise<T>;
}
