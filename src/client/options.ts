import type { ConfigSource } from "../config/config.js";
import type { Clock } from "../core/clock.js";
import type { Fields } from "../core/fields.js";
import type { Instruments } from "../core/instruments.js";
import type { Labels } from "../core/labels.js";
import type { Logger } from "../core/logger.js";
import type { CallOptions } from "../core/options.js";
import type { KubeObject } from "../core/object.js";
import type { WriteObserver } from "../core/writes.js";

/** The options of `new Client`. */
export interface ClientOptions {
  /** The cluster and the credentials. Default: what `loadConfig()` finds, at the first call. */
  readonly config?: ConfigSource | undefined;
  /**
   * The most requests in a second, which may be a fraction. Watches and discovery are exempt. Default: 0, which is no
   * limit.
   */
  readonly qps?: number | undefined;
  /** How many requests may go at once after a quiet spell. Default: `qps`, rounded up. */
  readonly burst?: number | undefined;
  /** The deadline for each attempt. For a watch or a stream it ends when the headers come. Default: 60,000. */
  readonly timeoutMs?: number | undefined;
  /** The User-Agent header. Default: `keelson/node-` and the Node.js version. */
  readonly userAgent?: string | undefined;
  /** The field manager of writes that name none. Default: the user agent, up to its first slash. */
  readonly fieldManager?: string | undefined;
  /** Receives the server's warnings, each one once. Default: standard error. */
  readonly logger?: Logger | undefined;
  /** @internal */
  readonly clock?: Clock | undefined;
  /** @internal */
  readonly instruments?: Instruments | undefined;
  /** @internal The id of the fleet's member that it connects to. */
  readonly member?: string | undefined;
}

/**
 * The ServiceAccount as which a controller makes its requests. A string in its place is the name alone.
 *
 * The manager needs `create` on `serviceaccounts/token`, and with `create: true` on `serviceaccounts`. Limit the right
 * to tokens with `resourceNames`, or the manager can act as any account in that namespace. The manager also lists and
 * watches all that the controller declares. Besides the rights for its writes, the account needs `get` on the `for`
 * kind, and `get` and `list` on the kinds that it owns.
 *
 * The controller gets its own connections, without the manager's token, client certificate or impersonation, and they
 * must be HTTPS. The `client` of `shouldStart` uses them too. Its user agent ends in `/CONTROLLER/serviceaccount:NAME`,
 * so audit logs tell controllers apart.
 *
 * Tokens come from the TokenRequest API, last an hour, and are never stored in a Secret. One is renewed on use after
 * 80% of its life, and after a 401. If that fails, the old token stays in use. If no token can be had, the run fails
 * with the reason and is retried.
 */
export interface ServiceAccountOptions {
  /** The ServiceAccount's name. */
  readonly name: string;
  /** Where the account lives. The namespace is never created. Default: the configuration's namespace. */
  readonly namespace?: string | undefined;
  /** Creates the account when it is missing. It is given no roles. Default: false. */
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

/** The options of `client.get`. */
export interface GetOptions<Sub = string | undefined, MetadataOnly = boolean> extends CallOptions {
  /** Reads this subresource, such as `status` or `scale`. Default: the object itself. */
  readonly subresource?: Sub | undefined;
  /** Fetches only `apiVersion`, `kind` and `metadata`. Default: false. */
  readonly metadataOnly?: MetadataOnly | undefined;
}

export interface SelectOptions extends CallOptions {
  /**
   * The namespace to look in. Default: all namespaces for a read, and the configuration's namespace for `deleteAll`.
   */
  readonly namespace?: string | undefined;
  /** A label selector. Default: every object. */
  readonly labels?: Labels | undefined;
  /** A field selector, such as `{ "spec.nodeName": "a" }`. Default: every object. */
  readonly fields?: Fields | undefined;
}

/** @internal The option that lets the objects of a list without `managedFields` be frozen, and share equal parts. */
export const sharingParts = Symbol("sharingParts");

/** The options of `client.list`. */
export interface ListOptions<MetadataOnly = boolean> extends SelectOptions {
  /** @internal */
  readonly [sharingParts]?: boolean | undefined;
  /** @internal `false` lets the client leave them unparsed. */
  readonly managedFields?: boolean | undefined;
  /** Fetches only `apiVersion`, `kind` and `metadata`. Default: false. */
  readonly metadataOnly?: MetadataOnly | undefined;
}

/** The options of `client.pages`. */
export interface PagesOptions<MetadataOnly = boolean> extends ListOptions<MetadataOnly> {
  /** The most objects on a page. Default: 500. */
  readonly limit?: number | undefined;
  /**
   * @internal With this, a list that expires starts again instead of throwing. It must drop the pages so far. Only the
   * last of those that follow is sure to have the list's version.
   */
  readonly onRestart?: (() => unknown) | undefined;
}

/** The options of `client.watch`. */
export interface WatchOptions<MetadataOnly = boolean> extends ListOptions<MetadataOnly> {
  /** Gives the changes after this version. Default: an ADDED for each existing object, and then the changes. */
  readonly resourceVersion?: string | undefined;
  /** Gives the existing objects first, and then a BOOKMARK that marks their end. Default: false. */
  readonly sendInitialEvents?: boolean | undefined;
  /** When the server should end the stream, rounded up to seconds. Default: its own choice, 30 to 60 minutes. */
  readonly timeoutMs?: number | undefined;
  /** Asks for BOOKMARK events, which carry only a resource version. Default: false. */
  readonly bookmarks?: boolean | undefined;
  /** @internal */
  readonly onOpen?: ((stream: { readonly pinged: boolean }) => void) | undefined;
}

/** The options of the client's `create`, `update`, `patch` and `modify`. */
export interface WriteOptions<Sub = string | undefined> extends CallOptions {
  /**
   * Writes this subresource, such as `status`, `scale` or `eviction`. The body's `metadata` names the object. `status`,
   * `resize`, `ephemeralcontainers`, `approval` and `finalize` have the type of their kind, `scale` is a Scale, and the
   * rest are plain JSON. Default: the object itself.
   */
  readonly subresource?: Sub | undefined;
  /** The name under which the server records the fields that are written. Default: the client's. */
  readonly fieldManager?: string | undefined;
  /** Has the server check the write and store nothing. Default: false. */
  readonly dryRun?: boolean | undefined;
  /** What the server does about unknown and repeated fields. Default: `Strict`, which refuses the write. */
  readonly fieldValidation?: "Strict" | "Warn" | "Ignore" | undefined;
}

/** The options of `client.apply`. */
export interface ApplyOptions<Sub = string | undefined> extends WriteOptions<Sub> {
  /** Takes over fields that other managers own. Default: false, which makes that a `ConflictError`. */
  readonly force?: boolean | undefined;
}

interface DeletionOptions extends CallOptions {
  /** What becomes of dependents. Default: the kind's own, which is `Background` for most. */
  readonly propagationPolicy?: "Background" | "Foreground" | "Orphan" | undefined;
  /** How long the object has to end, in whole seconds. With 0 it is deleted at once. Default: the object's own. */
  readonly gracePeriodSeconds?: number | undefined;
  /** Has the server check the deletion and delete nothing. Default: false. */
  readonly dryRun?: boolean | undefined;
}

/** The options of `client.delete`. */
export interface DeleteOptions extends DeletionOptions {
  /** Unless these match, the call throws a ConflictError. */
  readonly preconditions?:
    { readonly uid?: string | undefined; readonly resourceVersion?: string | undefined } | undefined;
}

/** The options of `client.deleteAll`. */
export interface DeleteAllOptions extends DeletionOptions, SelectOptions {}

/** The options of `client.request`. */
export interface RequestOptions extends CallOptions {
  /** The HTTP method. Default: GET. */
  readonly method?: string | undefined;
  /** The query's parameters. A list repeats its parameter, and `undefined` leaves it out. */
  readonly query?:
    Readonly<Record<string, string | number | boolean | readonly string[] | undefined>> | undefined;
  /** Headers to add to the client's own. They cannot replace its credentials. */
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** The request's body. A string or bytes go as they are, and anything else as JSON. */
  readonly body?: unknown;
  /** Resolves when the headers come, and puts no deadline or size limit on the body. Default: false. */
  readonly stream?: boolean | undefined;
}
