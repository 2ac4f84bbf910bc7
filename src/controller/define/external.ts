import type { Client } from "../../client/client.js";
import { UsageError } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import type { KubeObject } from "../../core/object.js";
import { checkFunction, checkNumber, checkOptions } from "../../core/options.js";

/** What each of an external's functions is given, beside the owner. */
export interface ExternalContext {
  /** A random UUID that stands for this one external. It is stored before `create` is called, and is the same in a retry. */
  readonly token: string;
  /** The `key` that `ctx.external` was given, or `""`. */
  readonly key: string;
  /** Whether the id came from `adopt`, so that the external does not have the token. */
  readonly adopted: boolean;
  /** Aborts with the run. */
  readonly signal: AbortSignal;
  /** The run's client, as for reading the service's credentials. */
  readonly client: Client;
  /** The run's logger. */
  readonly log: Logger;
}

/** An `ExternalContext` that also has the external's `id`. */
type WithId = ExternalContext & { readonly id: string };
/** A value, or a promise of one. */
type Maybe<T> = T | PromiseLike<T>;

/** The options of `defineExternal`. */
export interface ExternalOptions<Owner = KubeObject> {
  /** The name, which is unique within a controller. It is stored on the owners, so do not change it. */
  readonly name: string;
  /**
   * Makes the external and gives its id, of at most 2,048 characters. It must put `token` on the external in the same
   * request, as a tag, a name or an idempotency key. Any throw means that the external may have been made.
   */
  readonly create: (owner: Owner, context: ExternalContext) => Maybe<string>;
  /** Gives the id of the external that has the token, or nothing if there is none, or it is gone. It throws if it cannot tell. */
  readonly find: (owner: Owner, context: ExternalContext) => Maybe<string | undefined | null>;
  /**
   * Deletes the external, or starts to. It is called again while `find` still gives the external, so it must succeed
   * for one that is going or gone. keelson repeats both calls at growing intervals of up to a minute. An adopted
   * external has no token for `find`, so throw a `RetryError` until that one has gone.
   */
  readonly delete: (owner: Owner, context: WithId) => unknown;
  /**
   * Whether to leave the external in place. It is asked only when the external would be deleted. The Event
   * `ExternalRetained` gives the id, by which another owner can adopt it. An external that is retained in a prune is
   * never deleted, unless a run asks for its key again. Default: never.
   */
  readonly retain?: ((owner: Owner, context: ExternalContext) => Maybe<boolean | undefined>) | undefined;
  /**
   * Whether an id is this owner's to use and to delete. It is asked about every id that this process's `create` did not
   * give, once before use and again before deletion, because users can edit the record on the owner. Give `true` for an
   * id that does not exist. A refused id is a terminal error in `ctx.external`, and a deletion skips it with the
   * Warning `ExternalNotOurs`. Default: every id is accepted.
   */
  readonly verify?: ((owner: Owner, context: WithId) => Maybe<boolean>) | undefined;
  /**
   * The longest that the service may take to show a new external, from the end of `create`. After a restart or a
   * failover, it counts from when the new process first sees the token. It must cover a request that the service
   * continues after its caller has gone. A duplicate has the same token, and is deleted together with the first.
   * Default: 30 seconds.
   */
  readonly lagMs?: number | undefined;
}

/**
 * The definition of an external, from `defineExternal`. It holds no state, so any number of controllers can use
 * it.
 */
export class External<Owner = never> {
  /** The name that it was defined with. */
  readonly name: string;
  /** It is never set. It lets the compiler check that a controller's objects are what the functions expect. */
  declare protected readonly accepts?: (owner: Owner) => void;
  /** @internal */
  readonly options: ExternalOptions;

  /** @internal */
  constructor(options: ExternalOptions) {
    this.name = options.name;
    this.options = options;
  }
}

/**
 * Describes a child outside the cluster, for a controller's `externals` and for `ctx.external`. To have the owner
 * typed, name its type, as in `defineExternal<ObjectOf<typeof Database>>(…)`.
 *
 * An error from one of the functions ends the run like any other, so a `RetryError` can pass on a rate limit's delay.
 * Creating an external costs two writes to its owner, and later calls of `ctx.external` send no request to Kubernetes.
 *
 * A deleted owner's externals go after its `cleanup` and after its children in other namespaces. keelson tries the
 * newest first, but does not wait for one before it tries the next. It waits for an external whose creation has an
 * unknown outcome, so that nothing is left behind.
 *
 * The record on the owner names that owner by kind, namespace and name, so a copy under another name starts afresh. To
 * make an owner give up externals without deleting them, remove their items from the record's `things`. A damaged
 * record is a terminal error, and nothing is created or deleted until somebody repairs it.
 */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- Nothing in the call says what the owner is.
export function defineExternal<Owner = any>(options: ExternalOptions<Owner>): External<Owner> {
  checkOptions("defineExternal", options, ["name", "create", "find", "delete", "retain", "verify", "lagMs"]);
  const name: unknown = options.name;
  if (typeof name !== "string" || !/^[A-Za-z0-9][\w.-]{0,62}$/.test(name)) {
    throw new UsageError(
      `defineExternal: the name is ${JSON.stringify(name)}. Start it with a letter or digit, ` +
        `and use at most 63 of those and "_", "." or "-".`,
    );
  }
  const where = `External "${name}"`;
  for (const call of ["create", "find", "delete"] as const) checkFunction(where, call, options[call]);
  for (const call of ["retain", "verify"] as const)
    if (options[call] !== undefined) checkFunction(where, call, options[call]);
  checkNumber(where, "lagMs", options.lagMs);
  return new External({ ...(options as unknown as ExternalOptions) });
}

export function checkExternals(where: string, externals: unknown): void {
  if (!Array.isArray(externals) || !externals.every((each) => each instanceof External))
    throw new UsageError(`${where}: externals must be an array of what defineExternal gives.`);
  const names = externals.map(({ name }) => name);
  const repeated = names.find((name, at) => names.indexOf(name) !== at);
  if (repeated)
    throw new UsageError(`${where}: two externals are named "${repeated}". Give each a name of its own.`);
}
