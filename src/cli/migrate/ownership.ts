/*
 * Moves `metadata.managedFields` to the stored version.
 *
 * Each entry lists fields in the version that its manager wrote, and on every apply the server converts the object to
 * all those versions. Once one of them is gone, every apply fails. Dropping the entry would mend that, but then its
 * manager's next apply would leave its old fields behind, and nobody would get a conflict on them.
 *
 * So the entry is translated. To the server, a manager owns a field of the new version if changing that field changes
 * one of the manager's fields in the old version. The module has the conversion functions, so that is tried out here,
 * on copies, for each field that differs between the versions.
 */
import {
  ancestorsOf,
  FieldSet,
  namedPath,
  type Path,
  startsWith,
} from "../../controller/children/field-set.js";
import { toError, UsageError } from "../../core/errors.js";
import { isRecord, jsonEqual, type JsonObject } from "../../core/json.js";
import type { KubeObject, ManagedFieldsEntry } from "../../core/object.js";
import type { Migration } from "./migration.js";
import { idOf, type Part, partsOf, withValue } from "./parts.js";
import { isOurs } from "./write.js";

type Parts = ReadonlyMap<string, Part>;
type Translation = (fields: FieldSet) => FieldSet;

/** Whether an entry names an old version, or is the migration's own. */
export function needsMoving(migration: Migration, { metadata }: KubeObject): boolean {
  const { managedFields = [] } = metadata;
  const isPlaceholder = managedFields.length === 1 && jsonEqual(managedFields[0]?.fieldsV1, placeholder);
  return managedFields.some(
    (entry) => migration.isOld(entry.apiVersion) || (isOurs(entry) && !isPlaceholder),
  );
}

/** With no entry at all the server stops tracking an object, and its next apply gives every field to a stranger. */
const placeholder = new FieldSet([namedPath("metadata", "name")]).toFieldsV1();

/** The object's entries, with none left in an old version. */
export async function movedOwnership(
  migration: Migration,
  object: KubeObject,
): Promise<ManagedFieldsEntry[]> {
  const { managedFields = [], ...metadata } = object.metadata;
  const translations = new Map<string, Translation>();
  const moved: ManagedFieldsEntry[] = [];
  const { apiVersion } = migration.resource;
  for (const entry of managedFields.filter((each) => !isOurs(each))) {
    const old = entry.apiVersion;
    if (!migration.isOld(old)) {
      moved.push(entry);
      continue;
    }
    const translate =
      translations.get(old) ?? (await translationFrom(migration, old, { ...object, metadata }));
    translations.set(old, translate);
    moved.push({
      ...entry,
      apiVersion,
      fieldsV1: translate(FieldSet.fromFieldsV1(entry.fieldsV1)).toFieldsV1(),
    });
  }
  const entries = joined(moved);
  return entries.length > 0 ? entries : [{ ...managedFields[0], apiVersion, fieldsV1: placeholder }];
}

/** Joins the entries that the server would take for one, since it keeps only the last. Empty ones are left out. */
export function joined(entries: readonly ManagedFieldsEntry[]): ManagedFieldsEntry[] {
  const byWriter = new Map<string, ManagedFieldsEntry>();
  for (const entry of entries) {
    const { manager, operation, subresource, apiVersion } = entry;
    const key = JSON.stringify([manager, operation, subresource, operation === "Update" && apiVersion]);
    const other = byWriter.get(key);
    if (!other) {
      byWriter.set(key, entry);
      continue;
    }
    const paths = [other, entry].flatMap(({ fieldsV1 }) => FieldSet.fromFieldsV1(fieldsV1).paths());
    const later = (other.time ?? "") > (entry.time ?? "") ? other : entry;
    byWriter.set(key, { ...later, fieldsV1: new FieldSet(paths).toFieldsV1() });
  }
  return [...byWriter.values()].filter(({ fieldsV1 = {} }) => Object.keys(fieldsV1).length > 0);
}

async function translationFrom(migration: Migration, old: string, object: JsonObject): Promise<Translation> {
  const { apiVersion, convert } = migration.resource;
  const [schema, oldSchema] = [migration.schemaAt(apiVersion), migration.schemaAt(old)];
  // A version that has been removed cannot be converted to, so only the fields that kept their names keep their owners.
  const inOld = async (each: JsonObject) =>
    partsOf(convert && oldSchema ? await convert(each, old) : each, oldSchema ?? schema);
  const now = partsOf(object, schema);
  const before = await inOld(object).catch((cause: unknown) => {
    throw new UsageError(`It cannot be converted to ${old}: ${toError(cause).message}`, { cause });
  });

  const sources = new Map<Part, Path[]>();
  for (const [id, part] of now) {
    const twin = before.get(id);
    if (!part.isLeaf || (twin && jsonEqual(twin.value, part.value))) continue;
    sources.set(part, await sourcesOf(part, now, before, (value) => inOld(withValue(object, part, value))));
  }

  return (fields) => {
    const paths = fields
      .paths()
      .filter((path) => isPlainMetadata(path) || now.get(idOf(path))?.isLeaf === false);
    for (const part of now.values()) {
      if (!part.isLeaf) continue;
      const from = sources.get(part);
      if (!from) paths.push(...(fields.at(part.path)?.paths(part.path) ?? []));
      // Whoever owns a field of a list's item owns the item too.
      else if (from.some((path) => fields.at(path)))
        paths.push(part.path, ...ancestorsOf(part.path).filter(isItem));
    }
    return new FieldSet(paths);
  };
}

/** The fields of the old version that change when this one does. */
async function sourcesOf(
  part: Part,
  now: Parts,
  before: Parts,
  inOldWith: (value: unknown) => Promise<Parts>,
): Promise<Path[]> {
  let wasRefused = false;
  for (const values of trialsFor(part)) {
    const changed: Path[] = [];
    for (const value of values) {
      // A conversion may well throw for a value that its schema would not allow.
      const after = await inOldWith(value).catch(() => undefined);
      if (after) changed.push(...changedLeaves(before, after), ...changedLeaves(after, before));
      else wasRefused = true;
    }
    if (changed.length > 0) return changed;
  }
  const hasMovedHere = ([id, { value }]: [string, Part]) =>
    wasRefused && !now.has(id) && jsonEqual(value, part.value);
  return [part.path, ...[...before].filter(hasMovedHere).map(([, { path }]) => path)];
}

/** Other values for a field, in rounds. Removing it comes last, because that can take its neighbours along. */
function trialsFor({ value, schema }: Part): unknown[][] {
  const members = (schema?.enum ?? []).filter((member) => member !== value);
  return [members, variantsOf(value), [undefined]];
}

function variantsOf(value: unknown): unknown[] {
  if (typeof value === "boolean") return [!value];
  if (typeof value === "number") return [value + 1, value * 2];
  // A text may be parsed, so both its ends change, and then its numbers alone.
  if (typeof value === "string")
    return [`x${value}x`, value.replace(/\d+/g, (digits) => `${Number(digits) + 1}`)];
  if (Array.isArray(value)) return value.length > 0 ? [[]] : [];
  return isRecord(value) ? [{}] : [];
}

function changedLeaves(from: Parts, to: Parts): Path[] {
  return [...from]
    .filter(([id, { isLeaf, value }]) => isLeaf && !isEmptyMap(value) && !jsonEqual(value, to.get(id)?.value))
    .map(([, { path }]) => path);
}

/** A map that has become empty would otherwise stand for all that was in it. */
function isEmptyMap(value: unknown): boolean {
  return isRecord(value) && Object.keys(value).length === 0;
}

function isItem(path: Path): boolean {
  return path.at(-1)?.startsWith("k:") ?? false;
}

/** Whether a path is in the metadata that no conversion can change. */
function isPlainMetadata(path: Path): boolean {
  const isMark = ["labels", "annotations"].some((name) => startsWith(path, namedPath("metadata", name)));
  return path[0] === "f:metadata" && !isMark;
}
