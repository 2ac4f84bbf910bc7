import { checkInformerOptions } from "../../cache/cache.js";
import { type IndexFunction, informerOptionNames, type InformerOptions } from "../../cache/informer.js";
import type { Relation } from "../../core/cause.js";
import { UsageError } from "../../core/errors.js";
import { parseFields } from "../../core/fields.js";
import { isRecord } from "../../core/json.js";
import { checkKind, isKind, type Kind, type MetadataOf, type ObjectOf } from "../../core/kind.js";
import { parseLabels } from "../../core/labels.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { checkBoolean, checkNumber, checkOptions, checkSyncFunction } from "../../core/options.js";
import type { Filter } from "./filters.js";
import { filterSeeingDefaults, schemaForDefaults, seeingDefaults } from "./with-defaults.js";

/** `Flag` is what an entry says for `metadataOnly`, and is `unknown` if it says nothing. */
export type IfFlagged<Flag, Then, Else> = unknown extends Flag ? Else : true extends Flag ? Then : Else;
type ReadOf<K, Flag> = K extends Kind ? IfFlagged<Flag, MetadataOf<K>, ObjectOf<K>> : KubeObject;

/**
 * The options of an entry, which is a kind that a controller declares. Write `{ resource: Kind, ...options }` in
 * place of the bare kind.
 *
 * To `ctx`, an object outside an entry's selectors does not exist, so give children matching labels. With
 * `metadataOnly` or `transform`, `ctx.update` is refused, and a `transform` must keep the `keelson.dev/` labels of
 * children.
 */
export interface EntryOptions<T = KubeObject> extends InformerOptions<T> {
  /**
   * An event wakes a run only if this passes it, or one of these does. Deletions always pass. An object that exists at
   * the start counts as an add. Only a filter on `reads` hides a change from a run that read the object. Default: every
   * event passes.
   */
  readonly filter?: Filter<T> | readonly Filter<T>[] | undefined;
  /** Index functions by name, for `ctx.list(Kind, { index: { name, value } })`. Default: none. */
  readonly indexes?: Readonly<Record<string, IndexFunction<T>>> | undefined;
  /** Waits this long before the run, so that a burst of changes costs one. Default: 0. */
  readonly delayMs?: number | undefined;
  /**
   * Lets the controller run whether or not the server has this kind, and `ctx.serves` tells which. The `for` kind
   * cannot be optional. Default: false.
   */
  readonly optional?: boolean | undefined;
}

interface ReadOptions<T = KubeObject> extends EntryOptions<T> {
  /** Holds only the objects that runs ask for by name, with one watch each. They cannot be listed. Default: false. */
  readonly onDemand?: boolean | undefined;
}

type Mapped = Ref | readonly Ref[] | undefined;

export interface MapOptions<T = KubeObject> extends EntryOptions<T> {
  /** The `for` objects to wake. It is called for the old and the new state. A name alone is in the same namespace. */
  readonly map: (object: T) => Mapped;
}

/** A kind that a controller declares, with or without options. */
export type Entry<K = Kind, Flag = false> = K | ({ readonly resource: K } & EntryOptions<ReadOf<K, Flag>>);
export type ReadEntry<K = Kind, Flag = false> = K | ({ readonly resource: K } & ReadOptions<ReadOf<K, Flag>>);
export type WatchEntry<K = Kind, Flag = false> = { readonly resource: K } & MapOptions<ReadOf<K, Flag>>;

export interface Entries {
  /**
   * More kinds of children.
   * @shown (Kind | { resource: Kind } & EntryOptions)[]
   */
  readonly owns?: readonly Entry[] | undefined;
  /**
   * More kinds to read.
   * @shown (Kind | { resource: Kind; onDemand?: boolean } & EntryOptions)[]
   */
  readonly reads?: readonly ReadEntry[] | undefined;
  /**
   * More kinds to read and patch.
   * @shown (Kind | { resource: Kind } & EntryOptions)[]
   */
  readonly edits?: readonly Entry[] | undefined;
  readonly watches?: readonly WatchEntry[] | undefined;
}

/** An entry, checked and in one shape. */
export interface Declaration {
  readonly relation: Relation;
  readonly kind: Kind;
  readonly informer: InformerOptions;
  readonly filters: readonly Filter[];
  readonly indexes: Readonly<Record<string, IndexFunction>>;
  readonly map: MapOptions["map"] | undefined;
  readonly delayMs: number;
  readonly isOptional: boolean;
  /** Whether it is in `edits`. Such an entry wakes runs just as one in `reads` does, so that is its relation. */
  readonly isEdited: boolean;
  readonly isOnDemand: boolean;
}

export function declare(controller: string, list: Relation | "edits", entry: unknown): Declaration {
  const where = `Controller "${controller}", ${list}`;
  const relation = list === "edits" ? "reads" : list;
  const hasOptions = isRecord(entry) && !isKind(entry);
  const options = (hasOptions ? entry : { resource: entry }) as { resource: unknown } & Partial<
    MapOptions & ReadOptions
  >;
  const watchOnly = relation === "watches" ? ["map"] : [];
  checkOptions(where, options, [
    "resource",
    "filter",
    "indexes",
    "delayMs",
    "optional",
    "onDemand",
    ...watchOnly,
    ...informerOptionNames,
  ]);

  const {
    resource: kind,
    filter = [],
    indexes = {},
    map,
    delayMs = 0,
    optional,
    onDemand,
    ...informer
  } = options;
  checkKind(where, kind);
  if (relation === "watches" && typeof map !== "function") {
    throw new UsageError(
      `${where}: ${kind.kind} needs a map function. To follow only what runs read, use reads.`,
    );
  }
  if (map) checkSyncFunction(where, "map", map);
  const filters = [filter].flat();
  for (const each of filters) checkSyncFunction(where, "filter", each);
  for (const [name, valuesOf] of Object.entries(indexes))
    checkSyncFunction(where, `the index "${name}"`, valuesOf);
  checkNumber(where, "delayMs", delayMs);
  checkBoolean(where, "optional", optional);
  if (optional && relation === "for") {
    throw new UsageError(
      `${where}: the kind that is reconciled cannot be optional. To run a controller only where its kind is served, use shouldStart.`,
    );
  }
  checkBoolean(where, "onDemand", onDemand);
  if (onDemand && list !== "reads") {
    throw new UsageError(
      `${where}: only an entry in reads can be onDemand. To cache less here, use labels or metadataOnly.`,
    );
  }
  if (onDemand && Object.keys(indexes).length > 0) {
    throw new UsageError(
      `${where}: an onDemand entry cannot be listed, so it has no use for indexes. Remove one or the other.`,
    );
  }
  checkInformerOptions(where, informer);
  const schema = schemaForDefaults(kind, informer);
  return {
    relation,
    kind,
    informer,
    filters: filters.map((each) => filterSeeingDefaults(schema, each)),
    indexes: Object.fromEntries(
      Object.entries(indexes).map(([name, valuesOf]) => [name, seeingDefaults(schema, valuesOf)]),
    ),
    map: map && seeingDefaults(schema, map),
    delayMs,
    isOptional: optional ?? false,
    isEdited: list === "edits",
    isOnDemand: onDemand ?? false,
  };
}

export function declareAll(controller: string, entries: Entries): Declaration[] {
  return (["owns", "reads", "edits", "watches"] as const).flatMap((relation) => {
    const list: unknown = entries[relation] ?? [];
    if (!Array.isArray(list))
      throw new UsageError(`Controller "${controller}": ${relation} must be an array.`);
    return list.map((entry) => declare(controller, relation, entry));
  });
}

export function hasSelectors({ informer }: Declaration): boolean {
  return parseLabels(informer.labels).length + parseFields(informer.fields).length > 0;
}
