import type { Client } from "../client/client.js";
import type { Kind, ObjectOf } from "../core/kind.js";
import type { Logger } from "../core/logger.js";
import type { ObjectMeta } from "../core/object.js";
import type { Scale } from "../kinds/autoscaling.js";

/** One of `"CREATE"`, `"UPDATE"`, `"DELETE"` and `"CONNECT"`. */
export type Operation = "CREATE" | "UPDATE" | "DELETE" | "CONNECT";

/** An object that is being created may have no name or UID yet. */
type Unstored<T> = { readonly [Field in keyof T]: Field extends "metadata" ? ObjectMeta : T[Field] };

/** The object under review. Most subresources have a kind of their own, such as Eviction or PodExecOptions. */
export type Reviewed<K extends Kind, Sub = undefined> = Sub extends
  undefined | "status" | "ephemeralcontainers" | "resize" | "approval" | "finalize"
  ? Unstored<ObjectOf<K>>
  : Sub extends "scale"
    ? Scale
    : Readonly<Record<string, unknown>>;

/** What a validator or a mutator is given, beside the object. */
export interface AdmissionContext<Subject = unknown> {
  /** What the request does. */
  readonly operation: Operation;
  /** The stored object, for an UPDATE or a DELETE. */
  readonly oldObject: Subject | undefined;
  /** The object's name, which is absent while the server has yet to generate it. */
  readonly name: string | undefined;
  /** The object's namespace, which is absent for a cluster-scoped object. */
  readonly namespace: string | undefined;
  /** Who made the request. */
  readonly user: {
    readonly username: string;
    readonly uid?: string | undefined;
    readonly groups: readonly string[];
    readonly extra?: Readonly<Record<string, readonly string[]>> | undefined;
  };
  /** Whether nothing will be stored. If so, change nothing elsewhere either. */
  readonly dryRun: boolean;
  /** An uncached client. Using it throws if the server was given no client. */
  readonly client: Client;
  /** The logger to write to. */
  readonly log: Logger;
  /** Aborts when the API server stops waiting. */
  readonly signal: AbortSignal;
  /** Refuses the request. It does not throw, so call it once for each problem and the user sees them all. */
  readonly deny: (message: string) => void;
  /** Shows the user a warning, whether or not the request is allowed. */
  readonly warn: (message: string) => void;
}
