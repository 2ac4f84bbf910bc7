import type { ConfigSource } from "../config/config.js";
import type { Clock } from "../core/clock.js";
import type { Fields } from "../core/fields.js";
import type { Instruments } from "../core/instruments.js";
import type { Labels } from "../core/labels.js";
import type { Logger } from "../core/logger.js";
import type { CallOptions } from "../core/options.js";
import type { KubeObject } from "../core/object.js";
import type { WriteObserver } from "../core/writes.js";

export interface ClientOptions {
  /** Default: what `loadConfig()` finds, at the first call. */
  readonly config?: ConfigSource | undefined;
  /** Requests a second, which may be a fraction. Watches and discovery are exempt. Default: 0, no limit. */
  readonly qps?: number | undefined;
  /** How many requests may go at once after a quiet spell. Default: `qps`, rounded up. */
  readonly burst?: number | undefined;
  /** The deadline for each attempt. For a watch or a stream it ends when the headers come. Default: 60,000. */
  readonly timeoutMs?: number | undefined;
  /** Default: `keelson/node-` and the Node.js version. */
  readonly userAgent?: string | undefined;
  /** For writes that name none. Default: the server takes the user agent up to its first slash. */
  readonly fieldManager?: string | undefined;
  /** Receives the server's warnings. Default: standard error. */
  readonly logger?: Logger | undefined;
  /** @internal */
  readonly clock?: Clock | undefined;
  /** @internal */
  readonly instruments?: Instruments | undefined;
  /** @internal The id of the fleet's member that it connects to. */
  readonly member?: string | undefined;
}

export interface ServiceAccountOptions {
  /** The ServiceAccount's name. */
  readonly name: string;
  /** Default: the configuration's namespace. */
  readonly namespace?: string | undefined;
  /** Create the account when it is missing. Default: false. */
  readonly create?: boolean | undefined;
}

export interface DeriveOptions {
  readonly serviceAccount?: string | ServiceAccountOptions | undefined;
  /** Gives the client a limit of its own in place of its parent's. 0 is no limit. */
  readonly qps?: number | undefined;
  readonly burst?: number | undefined;
  /** Added to the parent's. */
  readonly userAgent?: string | undefined;
  readonly fieldManager?: string | undefined;
  /** Aborts all of the client's calls. */
  readonly signal?: AbortSignal | undefined;
  /** Gives a signal that ends the client's streams to Pods and no other call. It is asked for only if there is one. */
  readonly streamSignal?: (() => AbortSignal) | undefined;
  /** Called just before each attempt to send a write, or to open a stream into a Pod. It throws to refuse that. */
  readonly guard?: (() => void) | undefined;
  readonly author?: object | undefined;
  readonly onWrite?: WriteObserver | undefined;
  /** @internal Called with each Secret that a get or a list gives. */
  readonly onSecret?: ((secret: KubeObject) => void) | undefined;
}

export interface GetOptions<Sub = string | undefined, MetadataOnly = boolean> extends CallOptions {
  /** Such as `status` or `scale`. */
  readonly subresource?: Sub | undefined;
  /** Fetch only `apiVersion`, `kind` and `metadata`. Default: false. */
  readonly metadataOnly?: MetadataOnly | undefined;
}

export interface SelectOptions extends CallOptions {
  /** Default: all namespaces for a read, and the configuration's namespace for `deleteAll`. */
  readonly namespace?: string | undefined;
  /** A label selector. Default: every object. */
  readonly labels?: Labels | undefined;
  /** A field selector, such as `{ "spec.nodeName": "a" }`. Default: every object. */
  readonly fields?: Fields | undefined;
}

/** @internal The option that lets the objects of a list without `managedFields` be frozen, and share equal parts. */
export const sharingParts = Symbol("sharingParts");

export interface ListOptions<MetadataOnly = boolean> extends SelectOptions {
  /** @internal */
  readonly [sharingParts]?: boolean | undefined;
  /** @internal `false` lets the client leave them unparsed. */
  readonly managedFields?: boolean | undefined;
  /** Fetch only `apiVersion`, `kind` and `metadata`. Default: false. */
  readonly metadataOnly?: MetadataOnly | undefined;
}

export interface PagesOptions<MetadataOnly = boolean> extends ListOptions<MetadataOnly> {
  /** The most objects on a page. Default: 500. */
  readonly limit?: number | undefined;
  /**
   * @internal With this, a list that expires starts again instead of throwing. It must drop the pages so far. Only the
   * last of those that follow is sure to have the list's version.
   */
  readonly onRestart?: (() => unknown) | undefined;
}

export interface WatchOptions<MetadataOnly = boolean> extends ListOptions<MetadataOnly> {
  /** Give the changes after this version. Default: an ADDED for each existing object, then the changes. */
  readonly resourceVersion?: string | undefined;
  /** Give the existing objects first, and then a BOOKMARK that marks their end. Default: false. */
  readonly sendInitialEvents?: boolean | undefined;
  /** When the server should end the stream, rounded up to seconds. Default: its own choice, 30 to 60 minutes. */
  readonly timeoutMs?: number | undefined;
  /** Ask for BOOKMARK events, which carry only a resource version. Default: false. */
  readonly bookmarks?: boolean | undefined;
  /** @internal */
  readonly onOpen?: ((stream: { readonly pinged: boolean }) => void) | undefined;
}

export interface WriteOptions<Sub = string | undefined> extends CallOptions {
  /** Such as `status`, `scale` or `eviction`. */
  readonly subresource?: Sub | undefined;
  /** Default: the client's. */
  readonly fieldManager?: string | undefined;
  /** Have the server check the write and store nothing. Default: false. */
  readonly dryRun?: boolean | undefined;
  /** What the server does about unknown and repeated fields. Default: `Strict`, which refuses the write. */
  readonly fieldValidation?: "Strict" | "Warn" | "Ignore" | undefined;
}

export interface ApplyOptions<Sub = string | undefined> extends WriteOptions<Sub> {
  /** Take over fields that other managers own. Default: false, which makes that a ConflictError. */
  readonly force?: boolean | undefined;
}

interface DeletionOptions extends CallOptions {
  /** What becomes of dependents. Default: the kind's own, which is `Background` for most. */
  readonly propagationPolicy?: "Background" | "Foreground" | "Orphan" | undefined;
  /** As in the API's DeleteOptions: whole seconds, and 0 deletes at once. Default: the object's own. */
  readonly gracePeriodSeconds?: number | undefined;
  /** Have the server check the deletion and delete nothing. Default: false. */
  readonly dryRun?: boolean | undefined;
}

export interface DeleteOptions extends DeletionOptions {
  /** Unless these match, the call throws a ConflictError. */
  readonly preconditions?:
    { readonly uid?: string | undefined; readonly resourceVersion?: string | undefined } | undefined;
}

export interface DeleteAllOptions extends DeletionOptions, SelectOptions {}

export interface RequestOptions extends CallOptions {
  /** Default: GET. */
  readonly method?: string | undefined;
  /** A list repeats its parameter, and `undefined` leaves it out. */
  readonly query?:
    Readonly<Record<string, string | number | boolean | readonly string[] | undefined>> | undefined;
  /** Added to the client's own. They cannot replace its credentials. */
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** A string or bytes go as they are, and anything else as JSON. */
  readonly body?: unknown;
  /** Resolve when the headers come, and put no deadline or size limit on the body. Default: false. */
  readonly stream?: boolean | undefined;
}
