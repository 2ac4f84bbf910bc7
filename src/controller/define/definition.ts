import type { ServiceAccountOptions } from "../../client/client.js";
import { UsageError } from "../../core/errors.js";
import type { Kind } from "../../core/kind.js";
import { isQualifiedName } from "../../core/labels.js";
import type { KubeObject, Ref } from "../../core/object.js";
import {
  checkBoolean,
  checkFunction,
  checkNumber,
  checkOptions,
  checkSyncFunction,
} from "../../core/options.js";
import { checkPermissions, type Permission } from "../../core/permissions.js";
import type { RetryOptions } from "../loop/retries.js";
import { type AwayOptions, declareAway } from "./away.js";
import type { Context, RunContext, Seen } from "./context.js";
import {
  type Declaration,
  declare,
  declareAll,
  type Entries,
  type Entry,
  hasSelectors,
  type IfFlagged,
  type ReadEntry,
  type WatchEntry,
} from "./declaration.js";
import { checkExternals, type External } from "./external.js";
import { schemaForDefaults, seeingDefaults } from "./with-defaults.js";

/** A controller's finalizer, which holds a deleted object until its cleanup has succeeded. */
export interface Finalizer<T = KubeObject, C = Context> {
  /** The finalizer's name, such as `example.com/dns`. It is stored on the objects, so do not change it. */
  readonly name: string;
  /**
   * Which objects get the finalizer. One that stops matching is cleaned up and released while it lives, so a
   * policy such as "keep the data" belongs inside `cleanup` and never here. Default: all.
   */
  readonly when?: ((object: T) => boolean) | undefined;
  /**
   * Undoes what the object stood for. The finalizer stays while this throws or calls `requeueAfter`. It may run more
   * than once. It is also called for a deleted object whose spec breaks its schema.
   */
  readonly cleanup: (object: T, ctx: C) => unknown;
}

export interface ControllerSettings {
  /**
   * The controller's name, which is unique within a manager and has at most 253 characters. It is part of the labels
   * and field managers that are left in the cluster, so do not change it.
   */
  readonly name: string;
  /**
   * Outside triggers. Each ref that one yields wakes that `for` object. One that throws stops the controller.
   * Default: none.
   */
  readonly sources?: readonly ((signal: AbortSignal) => AsyncIterable<Ref>)[] | undefined;
  /**
   * Goes on calling `reconcile` while another party's finalizer holds a deleted object. It cannot be used with
   * `finalizer`. Default: false.
   */
  readonly reconcileTerminating?: boolean | undefined;
  /**
   * How many objects are reconciled at once. One object never runs twice at once. When all four ranks of waiting
   * objects are full (changes, timers, retries, and starts or resyncs), they get a half, a quarter, an eighth and an
   * eighth of the turns. Within a rank, namespaces with at most 32 changes waiting get three turns in four. With at
   * least four workers and objects in several namespaces, one namespace never gets every worker. Default: the
   * manager's, or 8.
   */
  readonly workers?: number | undefined;
  /**
   * Aborts `ctx.signal` of a run that takes longer. The object cannot run again until the run returns. 0 is no limit.
   * Default: 5 minutes.
   */
  readonly timeoutMs?: number | undefined;
  /**
   * The delays between the retries of a failing object. Up to a tenth is added to each delay at random, within these
   * bounds. A conflict that follows a successful run is retried after 5 ms whatever the bounds. Default: from 5 ms to
   * about 17 minutes.
   */
  readonly retry?: RetryOptions | undefined;
  /**
   * The most runs that one replica starts in a second, which may be a fraction. Runs are spaced evenly, whatever woke
   * them. A waiting object holds no worker, and the wait does not count towards `timeoutMs`. Default: no limit.
   */
  readonly runsPerSecond?: number | undefined;
  /**
   * Leaves an object alone, cleanup included, while it has the annotation `keelson.dev/paused: "true"`. Retries and
   * timers stop, and no generation is observed. The object runs as soon as the annotation is removed or has another
   * value, whatever the filter says. Default: false.
   */
  readonly pausable?: boolean | undefined;
  /** Lets `keelson plan` run it. Its code must then change nothing outside the cluster while `ctx.isPlan`. Default: false. */
  readonly plannable?: boolean | undefined;
  /** Makes its requests as this account. Cached reads stay under the manager's identity. Default: the manager's. */
  readonly serviceAccount?: ServiceAccountOptions | string | undefined;
  /**
   * Its own limit, in requests a second. Default: a tenth of the manager's plus one, or none if the manager has none.
   */
  readonly qps?: number | undefined;
  /** How many requests may exceed `qps` at once. Default: a tenth of the manager's plus one. */
  readonly burst?: number | undefined;
  /** If false, it runs only when the manager's `enabled` names it. Default: true. */
  readonly enabledByDefault?: boolean | undefined;
  /**
   * This is asked once before the controller starts. False declines, and a throw fails the start. Default: it starts.
   */
  readonly shouldStart?: ((context: StartContext) => boolean | Promise<boolean>) | undefined;
  /** Where its objects are: in the manager's own cluster, or in each cluster of the fleet. Default: `"home"`. */
  readonly runsIn?: "home" | "fleet" | undefined;
  /** With sharding, runs on one replica only. Default: false. */
  readonly singleton?: boolean | undefined;
  /** What it does through `ctx.client`, for `keelson manifests`. The rest is derived. Default: none. */
  readonly permissions?: readonly Permission[] | undefined;
}

/** The `client`, `log` and `signal` of a `RunContext`. */
type StartContext = Pick<RunContext, "client" | "log" | "signal">;

/** A definition, checked and in one shape. */
export interface Definition extends ControllerSettings {
  readonly subject: Declaration;
  readonly related: readonly Declaration[];
  /** Its entries in other clusters than its objects': those of `fleet`, or with `runsIn: "fleet"` those of `home`. */
  readonly away: readonly Declaration[];
  /** What it does through the clients of those clusters. */
  readonly awayPermissions: readonly Permission[];
  readonly finalizer?: Finalizer | undefined;
  readonly externals?: readonly External[] | undefined;
  readonly reconcile: (object: KubeObject, ctx: Context) => unknown;
}

/** A controller, from `defineController`. It holds no state, so any number of managers can run it. */
export class Controller {
  /** The name that it was defined with. */
  readonly name: string;
  // Private, so that no other object with a name has this type.
  readonly #definition: Definition;

  /** @internal */
  constructor(definition: Definition) {
    this.name = definition.name;
    this.#definition = definition;
  }

  /** @internal */
  get definition(): Definition {
    return this.#definition;
  }
}

// Kinds and `metadataOnly` flags are inferred apart, as one mapped type can infer only one thing an entry.
type EachEntry<Kinds, Flags> = { readonly [At in keyof Kinds]: Entry<Kinds[At], FlagAt<Flags, At>> };
type EachRead<Kinds, Flags> = { readonly [At in keyof Kinds]: ReadEntry<Kinds[At], FlagAt<Flags, At>> };
type EachWatch<Kinds, Flags> = { readonly [At in keyof Kinds]: WatchEntry<Kinds[At], FlagAt<Flags, At>> };
type FlagAt<Flags, At> = At extends keyof Flags ? Flags[At] : false;
/**
 * This type only lets the compiler infer an entry's `metadataOnly` flag, so no value fits it. It is joined to the
 * entry's type by a union, because in an intersection the entry's callbacks would lose their parameter types.
 */
type Flag<F> = { readonly metadataOnly?: F; readonly resource: never };
type EachFlag<Flags> = { readonly [At in keyof Flags]: Flag<Flags[At]> };
type Flagged<Kinds extends readonly unknown[], Flags> = {
  [At in keyof Kinds]: IfFlagged<FlagAt<Flags, At>, Kinds[At], never>;
}[number];
/** The same again, for `onDemand`. */
type EachDemand<Flags> = {
  readonly [At in keyof Flags]: { readonly onDemand?: Flags[At]; readonly resource: never };
};
type Unflagged<Kinds extends readonly unknown[], Flags> = {
  [At in keyof Kinds]: IfFlagged<FlagAt<Flags, At>, never, Kinds[At]>;
}[number];

type Behaviour<T, C> = {
  /**
   * Brings the world into line with one object. What it returns is awaited and ignored. Throw to retry with backoff,
   * or throw a `TerminalError` not to. By default it is not called for an object that is being deleted.
   *
   * A run's own write costs one more run if it went through `ctx.client`, lost its reply, changed the object's own
   * generation, or had no version though the run had read the object.
   * @shown (object, ctx: Context) => unknown
   */
  readonly reconcile: (object: T, ctx: C) => unknown;
  /**
   * Holds a deleted object until its `cleanup` has succeeded. Default: none.
   * @shown Finalizer
   */
  readonly finalizer?: Finalizer<T, C> | undefined;
  /**
   * The kinds of its children outside the cluster, from `defineExternal`. They cannot be combined with `labels` or
   * `fields` on `for`. Default: none.
   * @shown External[]
   */
  readonly externals?: readonly External<T>[] | undefined;
};

/**
 * Describes a controller, for `manager.add` or `manager.engine.start`. It starts nothing.
 *
 * A run can use only the kinds that are declared here. Each is an entry: a bare kind, or `{ resource: Kind }` with
 * options.
 *
 * If a kind has several entries, each read is answered by the first that covers the namespace, preferring one without
 * selectors. If a kind is owned with `labels` and also read `onDemand`, `ctx.get` finds any object, while `ctx.list`
 * sees only what the entry in `owns` holds.
 *
 * An `onDemand` entry cannot have `indexes` or be opened as an informer. Entries with the same options share their
 * watches, and a failed run keeps the names of earlier runs until one succeeds. Each request names one object, so a
 * Role of your own can use `resourceNames`. Names that cannot be read leave the operator ready, but `/readyz` counts
 * them after 30 seconds, and each kind logs one warning a minute.
 *
 * Over HTTP/2, on-demand watches take one connection for every 100 on a default API server. Over HTTP/1.1, each takes a
 * connection and is renewed every 20 seconds while its object does not change. Every name is fetched again after an
 * outage, and a standby fetches none until it gains the Lease. Those fetches count against the manager's rate limit.
 *
 * Kubernetes cannot collect a child whose owner reference names a version that is no longer served. After each run,
 * keelson therefore moves this controller's references, and any that name an unserved version, to the version in `for`.
 * Let the operator run once on a new version before you stop serving the old one.
 */
export function defineController<
  For extends Kind,
  const ForFlag = false,
  Owns extends readonly Kind[] | [] = [],
  const OwnsFlags = [],
  Reads extends readonly Kind[] | [] = [],
  const ReadsFlags = [],
  Watches extends readonly Kind[] | [] = [],
  const WatchesFlags = [],
  Edits extends readonly Kind[] | [] = [],
  const EditsFlags = [],
  const Demands = [],
  FarOwns extends readonly Kind[] | [] = [],
  const FarOwnsFlags = [],
  FarReads extends readonly Kind[] | [] = [],
  const FarReadsFlags = [],
>(
  options: ControllerSettings & {
    /**
     * The kind that is reconciled.
     * @shown Kind | { resource: Kind } & EntryOptions
     */
    readonly for: Entry<For, ForFlag> | Flag<ForFlag>;
    /**
     * The kinds of its children. A change to a child wakes its owner. Default: none.
     * @shown (Kind | { resource: Kind } & EntryOptions)[]
     */
    readonly owns?: EachEntry<Owns, OwnsFlags> | EachFlag<OwnsFlags>;
    /**
     * Kinds that runs read. A change wakes the runs that read the object, or looked for it. With `onDemand: true`, an
     * entry holds only the objects that runs ask for by name, with one watch each, and cannot be listed. Default:
     * none.
     * @shown (Kind | { resource: Kind; onDemand?: boolean } & EntryOptions)[]
     */
    readonly reads?: EachRead<Reads, ReadsFlags> | EachFlag<ReadsFlags> | EachDemand<Demands>;
    /**
     * Kinds that runs read and patch, but do not own. A change wakes runs as it does for `reads`. An entry takes the
     * same options, except `onDemand`, and its causes have the relation `reads`. Default: none.
     * @shown (Kind | { resource: Kind } & EntryOptions)[]
     */
    readonly edits?: EachEntry<Edits, EditsFlags> | EachFlag<EditsFlags>;
    /**
     * Kinds whose changes wake the objects that `map` names. `map` is asked about the old and the new state, and a
     * name alone is in the same namespace. Default: none.
     * @shown ({ resource: Kind; map: (object) => Ref | Ref[] | undefined } & EntryOptions)[]
     */
    readonly watches?: EachWatch<Watches, WatchesFlags> | EachFlag<WatchesFlags>;
    /** The kinds that runs own and read in the clusters that `ctx.clusters` and `ctx.cluster` give. Default: none. */
    readonly fleet?: {
      /**
       * The kinds of its children there. Default: none.
       * @shown (Kind | { resource: Kind } & EntryOptions)[]
       */
      readonly owns?: EachEntry<FarOwns, FarOwnsFlags> | EachFlag<FarOwnsFlags>;
      /**
       * The kinds that runs read there. Default: none.
       * @shown (Kind | { resource: Kind } & EntryOptions)[]
       */
      readonly reads?: EachRead<FarReads, FarReadsFlags> | EachFlag<FarReadsFlags>;
      /** What it does through those clusters' `client`, for `keelson manifests`. Default: none. */
      readonly permissions?: readonly Permission[] | undefined;
    };
    /** With `runsIn: "fleet"`, what runs use of the manager's own cluster. Default: none. */
    readonly home?: {
      /**
       * The kinds that runs read through `ctx.home`. Default: none.
       * @shown (Kind | { resource: Kind } & EntryOptions)[]
       */
      readonly reads?: EachRead<FarReads, FarReadsFlags> | EachFlag<FarReadsFlags>;
      /** What it does through `ctx.home.client`, for `keelson manifests`. Default: none. */
      readonly permissions?: readonly Permission[] | undefined;
    };
  } & NoInfer<
      Behaviour<
        Seen<For, IfFlagged<ForFlag, For, never>>,
        Context<
          For,
          Owns[number],
          Unflagged<Reads, Demands> | Watches[number],
          | IfFlagged<ForFlag, For, never>
          | Flagged<Owns, OwnsFlags>
          | Flagged<Reads, ReadsFlags>
          | Flagged<Watches, WatchesFlags>
          | Flagged<Edits, EditsFlags>,
          Edits[number],
          Flagged<Reads, Demands>,
          FarOwns[number],
          FarReads[number],
          Flagged<FarOwns, FarOwnsFlags> | Flagged<FarReads, FarReadsFlags>
        >
      >
    >,
): Controller;
export function defineController(untyped: object): Controller {
  checkOptions("defineController", untyped, optionNames);
  const options = untyped as Omit<Definition, "subject" | "related"> &
    Entries &
    AwayOptions & { for: unknown };
  const { for: subjectEntry, owns, reads, edits, watches, fleet, home, ...rest } = options;
  checkSettings(rest);
  checkFunction(`Controller "${rest.name}"`, "reconcile", rest.reconcile);
  const subject = declare(rest.name, "for", subjectEntry);
  if (rest.finalizer && rest.reconcileTerminating) {
    throw new UsageError(
      `Controller "${rest.name}": reconcileTerminating would undo the finalizer's cleanup. Use one or the other.`,
    );
  }
  if (rest.finalizer) checkFinalizer(`Controller "${rest.name}", finalizer`, rest.finalizer, subject);
  if (rest.externals !== undefined) checkExternals(`Controller "${rest.name}"`, rest.externals);
  if (rest.externals?.length && hasSelectors(subject)) {
    throw new UsageError(
      `Controller "${rest.name}": externals need a finalizer, which an object that left the labels or fields of "for" ` +
        `would keep for ever. Remove those selectors, and choose objects in reconcile.`,
    );
  }
  const schema = schemaForDefaults(subject.kind, subject.informer);
  if (schema && rest.finalizer?.when) {
    const { name, cleanup, when } = rest.finalizer;
    rest.finalizer = { name, cleanup, when: seeingDefaults(schema, when) };
  }
  return new Controller({
    ...rest,
    ...declareAway(rest, subject, { fleet, home }),
    subject,
    related: declareAll(rest.name, { owns, reads, edits, watches }),
  });
}

const optionNames = [
  "name",
  "for",
  "owns",
  "reads",
  "edits",
  "watches",
  "sources",
  "reconcile",
  "finalizer",
  "externals",
  "fleet",
  "home",
  "runsIn",
  "reconcileTerminating",
  "workers",
  "timeoutMs",
  "retry",
  "runsPerSecond",
  "pausable",
  "plannable",
  "serviceAccount",
  "qps",
  "burst",
  "enabledByDefault",
  "shouldStart",
  "singleton",
  "permissions",
];

function checkSettings(settings: ControllerSettings): void {
  const name: unknown = settings.name;
  if (typeof name !== "string" || !/^[A-Za-z0-9][\w./:-]{0,252}$/.test(name)) {
    throw new UsageError(
      `defineController: the name is ${JSON.stringify(name)}. Start it with a letter or digit, ` +
        `and use at most 253 of those and "_", ".", "/", ":" or "-".`,
    );
  }
  const where = `Controller "${name}"`;
  checkNumber(where, "workers", settings.workers, { min: 1, integer: true });
  checkNumber(where, "timeoutMs", settings.timeoutMs);
  checkNumber(where, "runsPerSecond", settings.runsPerSecond, { min: 0.001 });
  if (settings.retry !== undefined) checkRetry(`${where}, retry`, settings.retry);
  checkNumber(where, "qps", settings.qps);
  checkNumber(where, "burst", settings.burst, { min: 1, integer: true });
  for (const flag of [
    "reconcileTerminating",
    "pausable",
    "plannable",
    "enabledByDefault",
    "singleton",
  ] as const) {
    checkBoolean(where, flag, settings[flag]);
  }
  if (settings.shouldStart !== undefined) checkFunction(where, "shouldStart", settings.shouldStart);
  const sources: unknown = settings.sources ?? [];
  if (!Array.isArray(sources)) throw new UsageError(`${where}: sources must be an array of functions.`);
  for (const source of sources) checkFunction(where, "each source", source);
  if (settings.permissions !== undefined) checkPermissions(where, settings.permissions);
}

function checkRetry(where: string, retry: RetryOptions): void {
  checkOptions(where, retry, ["minMs", "maxMs"]);
  checkNumber(where, "minMs", retry.minMs, { min: 1 });
  checkNumber(where, "maxMs", retry.maxMs, { min: retry.minMs ?? 1 });
}

function checkFinalizer(where: string, finalizer: Finalizer, subject: Declaration): void {
  checkOptions(where, finalizer, ["name", "when", "cleanup"]);
  checkFunction(where, "cleanup", finalizer.cleanup);
  if (finalizer.when !== undefined) checkSyncFunction(where, "when", finalizer.when);
  const name: unknown = finalizer.name;
  if (typeof name !== "string" || !name.includes("/") || !isQualifiedName(name)) {
    throw new UsageError(
      `${where}: the name is ${JSON.stringify(name)}. Write it like "example.com/cleanup".`,
    );
  }
  if (hasSelectors(subject)) {
    throw new UsageError(
      `${where}: an object that leaves the labels or fields of "for" would keep its finalizer for ever. ` +
        `Remove those selectors, and choose objects with finalizer.when.`,
    );
  }
}
