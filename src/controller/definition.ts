import type { ServiceAccountOptions } from "../client/client.js";
import { UsageError } from "../core/errors.js";
import type { Kind } from "../core/kind.js";
import { isQualifiedName } from "../core/labels.js";
import type { KubeObject, Ref } from "../core/object.js";
import {
  checkBoolean,
  checkFunction,
  checkNumber,
  checkOptions,
  checkSyncFunction,
} from "../core/options.js";
import { checkPermissions, type Permission } from "../core/permissions.js";
import type { Context, RunContext, Seen } from "./context.js";
import {
  type Declaration,
  declare,
  declareAll,
  type Entries,
  type Entry,
  hasSelectors,
  type IfFlagged,
  type WatchEntry,
} from "./declaration.js";

export interface Finalizer<T = KubeObject, C = Context> {
  /** Such as `example.com/dns`. */
  readonly name: string;
  /** Which objects get the finalizer. One that stops matching is cleaned up and released. Default: all. */
  readonly when?: ((object: T) => boolean) | undefined;
  /** The finalizer stays while this throws or calls `requeueAfter`. It may run more than once. */
  readonly cleanup: (object: T, ctx: C) => unknown;
}

/** In plain JavaScript, `when` may well return a label's value. */
export function isChosenFor({ when }: Finalizer, object: KubeObject): boolean {
  const answer: unknown = !when || when(object);
  return Boolean(answer);
}

export interface ControllerSettings {
  /** Unique within a manager. It is part of the labels and field managers that are left in the cluster. */
  readonly name: string;
  /** Outside triggers. Each ref that one yields wakes that `for` object. One that throws stops the controller. */
  readonly sources?: readonly ((signal: AbortSignal) => AsyncIterable<Ref>)[] | undefined;
  /** Goes on calling `reconcile` while another party's finalizer holds a deleted object. Default: false. */
  readonly reconcileTerminating?: boolean | undefined;
  /** How many objects are reconciled at once. Default: the manager's, or 8. */
  readonly workers?: number | undefined;
  /** Aborts `ctx.signal` of a run that takes longer. 0 is no limit. Default: 5 minutes. */
  readonly timeoutMs?: number | undefined;
  /** Makes its requests as this account. Cached reads stay under the manager's identity. */
  readonly serviceAccount?: ServiceAccountOptions | string | undefined;
  /** Its own limit, in requests a second. Default: a tenth of the manager's plus one, or none. */
  readonly qps?: number | undefined;
  /** How many requests may exceed `qps` at once. Default: a tenth of the manager's plus one. */
  readonly burst?: number | undefined;
  /** If false, it runs only when the manager's `enabled` names it. Default: true. */
  readonly enabledByDefault?: boolean | undefined;
  /** Asked once before it starts. False declines, and a throw fails the start. */
  readonly shouldStart?: ((context: StartContext) => boolean | Promise<boolean>) | undefined;
  /** With sharding, runs on one replica only. Default: false. */
  readonly singleton?: boolean | undefined;
  /** What it does through `ctx.client`, for `keelson manifests`. The rest is derived. Default: none. */
  readonly permissions?: readonly Permission[] | undefined;
}

type StartContext = Pick<RunContext, "client" | "log" | "signal">;

/** A definition, checked and in one shape. */
export interface Definition extends ControllerSettings {
  readonly subject: Declaration;
  readonly related: readonly Declaration[];
  readonly finalizer?: Finalizer | undefined;
  readonly reconcile: (object: KubeObject, ctx: Context) => unknown;
}

/** Describes a controller. It holds no state, so any number of managers can run it. */
export class Controller {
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
type EachWatch<Kinds, Flags> = { readonly [At in keyof Kinds]: WatchEntry<Kinds[At], FlagAt<Flags, At>> };
type FlagAt<Flags, At> = At extends keyof Flags ? Flags[At] : false;
/** It serves only to infer, so nothing fits it. In an intersection it would cost callbacks their types. */
type Flag<F> = { readonly metadataOnly?: F; readonly resource: never };
type EachFlag<Flags> = { readonly [At in keyof Flags]: Flag<Flags[At]> };
type Flagged<Kinds extends readonly unknown[], Flags> = {
  [At in keyof Kinds]: IfFlagged<FlagAt<Flags, At>, Kinds[At], never>;
}[number];

type Behaviour<T, C> = {
  /** Throw to retry with backoff, or throw `TerminalError` not to. By default it skips an object being deleted. */
  readonly reconcile: (object: T, ctx: C) => unknown;
  /** Holds a deleted object until its `cleanup` has succeeded. Default: none. */
  readonly finalizer?: Finalizer<T, C> | undefined;
};

/** Describes a controller, for `manager.add` or `manager.engine.start`. It starts nothing. */
export function defineController<
  For extends Kind,
  const ForFlag = false,
  Owns extends readonly Kind[] | [] = [],
  const OwnsFlags = [],
  Reads extends readonly Kind[] | [] = [],
  const ReadsFlags = [],
  Watches extends readonly Kind[] | [] = [],
  const WatchesFlags = [],
>(
  options: ControllerSettings & {
    /** The kind that is reconciled. */
    readonly for: Entry<For, ForFlag> | Flag<ForFlag>;
    /** The kinds of its children. A change to a child wakes its owner. */
    readonly owns?: EachEntry<Owns, OwnsFlags> | EachFlag<OwnsFlags>;
    /** Kinds that runs read. A change wakes the runs that read the object, or looked for it. */
    readonly reads?: EachEntry<Reads, ReadsFlags> | EachFlag<ReadsFlags>;
    /** Kinds whose changes wake the objects that `map` names. */
    readonly watches?: EachWatch<Watches, WatchesFlags> | EachFlag<WatchesFlags>;
  } & NoInfer<
      Behaviour<
        Seen<For, IfFlagged<ForFlag, For, never>>,
        Context<
          For,
          Owns[number],
          Reads[number] | Watches[number],
          | IfFlagged<ForFlag, For, never>
          | Flagged<Owns, OwnsFlags>
          | Flagged<Reads, ReadsFlags>
          | Flagged<Watches, WatchesFlags>
        >
      >
    >,
): Controller;
export function defineController(untyped: object): Controller {
  checkOptions("defineController", untyped, optionNames);
  const options = untyped as Omit<Definition, "subject" | "related"> & Entries & { for: unknown };
  const { for: subjectEntry, owns, reads, watches, ...rest } = options;
  checkSettings(rest);
  checkFunction(`Controller "${rest.name}"`, "reconcile", rest.reconcile);
  const subject = declare(rest.name, "for", subjectEntry);
  if (rest.finalizer && rest.reconcileTerminating) {
    throw new UsageError(
      `Controller "${rest.name}": reconcileTerminating would undo the finalizer's cleanup. Use one or the other.`,
    );
  }
  if (rest.finalizer) checkFinalizer(`Controller "${rest.name}", finalizer`, rest.finalizer, subject);
  return new Controller({ ...rest, subject, related: declareAll(rest.name, { owns, reads, watches }) });
}

const optionNames = [
  "name",
  "for",
  "owns",
  "reads",
  "watches",
  "sources",
  "reconcile",
  "finalizer",
  "reconcileTerminating",
  "workers",
  "timeoutMs",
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
  checkNumber(where, "qps", settings.qps);
  checkNumber(where, "burst", settings.burst, { min: 1, integer: true });
  for (const flag of ["reconcileTerminating", "enabledByDefault", "singleton"] as const) {
    checkBoolean(where, flag, settings[flag]);
  }
  if (settings.shouldStart !== undefined) checkFunction(where, "shouldStart", settings.shouldStart);
  const sources: unknown = settings.sources ?? [];
  if (!Array.isArray(sources)) throw new UsageError(`${where}: sources must be an array of functions.`);
  for (const source of sources) checkFunction(where, "each source", source);
  if (settings.permissions !== undefined) checkPermissions(where, settings.permissions);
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
