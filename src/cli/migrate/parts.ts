// An object cut up as server-side apply sees it, which its schema decides.
import { keyStep, type Path } from "../../controller/children/field-set.js";
import { draft, isRecord, type JsonObject, ownField } from "../../core/json.js";
import type { Structural } from "../../resource/keywords.js";

/** Something in an object that can have an owner. */
export interface Part {
  readonly path: Path;
  /** The same place, in names and indexes. */
  readonly place: readonly (string | number)[];
  readonly value: unknown;
  readonly schema: Structural | undefined;
  /** Whether it is owned whole: a scalar, an atomic list or map, a member of a set, or something empty. */
  readonly isLeaf: boolean;
}

/** The parts that a conversion may change, by `idOf` their paths. Of the metadata, those are labels and annotations. */
export function partsOf(object: JsonObject, schema: Structural | undefined): Map<string, Part> {
  const { apiVersion, kind, metadata, ...rest } = object;
  const { labels = {}, annotations = {} } = metadata as JsonObject;
  const parts = new Map<string, Part>();
  const visit = (part: Omit<Part, "isLeaf">) => {
    const inner = innerParts(part);
    parts.set(idOf(part.path), { ...part, isLeaf: inner.length === 0 });
    inner.forEach(visit);
  };
  visit({ path: [], place: [], value: { ...rest, metadata: { labels, annotations } }, schema });
  return parts;
}

export const idOf = (path: Path): string => JSON.stringify(path);

function innerParts({ path, place, value, schema }: Omit<Part, "isLeaf">): Omit<Part, "isLeaf">[] {
  const inner = (step: string, at: string | number, item: unknown, itemSchema: Structural | undefined) => ({
    path: [...path, step],
    place: [...place, at],
    value: item,
    schema: itemSchema,
  });
  if (path.at(-1)?.startsWith("v:")) return [];
  if (isRecord(value)) {
    if (schema?.["x-kubernetes-map-type"] === "atomic") return [];
    return Object.entries(value)
      .filter(([, item]) => item !== undefined)
      .map(([name, item]) =>
        inner(`f:${name}`, name, item, ownField(schema?.properties, name) ?? schema?.additionalProperties),
      );
  }
  const type = schema?.["x-kubernetes-list-type"];
  if (!Array.isArray(value) || (type !== "map" && type !== "set")) return [];
  const keys = schema?.["x-kubernetes-list-map-keys"] ?? [];
  const stepTo = (item: unknown) =>
    type === "map" && isRecord(item)
      ? keyStep(Object.fromEntries(keys.map((key) => [key, item[key]])))
      : `v:${JSON.stringify(item)}`;
  return value.map((item: unknown, at) => inner(stepTo(item), at, item, schema?.items));
}

/** A copy of an object with another value in one place, or with none. */
export function withValue(object: JsonObject, { place }: Part, value: unknown): JsonObject {
  const copy = draft(object);
  const parent = place.slice(0, -1).reduce<unknown>((node, at) => (node as JsonObject)[at], copy);
  const last = place.at(-1) ?? "";
  if (value !== undefined) (parent as JsonObject)[last] = value;
  else if (Array.isArray(parent)) parent.splice(Number(last), 1);
  else Reflect.deleteProperty(parent as JsonObject, last);
  return copy;
}
