import { readFile } from "node:fs/promises";
import type { Field } from "../config/field.js";
import { parseYamlStream } from "../config/yaml.js";
import { toError, UsageError } from "../core/errors.js";
import { isRecord, type JsonObject } from "../core/json.js";
import type { ObjectMeta } from "../core/object.js";

export interface Manifest extends JsonObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: ObjectMeta;
}

/** The objects in a file, or in a text that has a line break. Lists are opened. */
export async function readManifests(where: string, source: string | URL): Promise<Manifest[]> {
  if (typeof source !== "string" && !(source instanceof URL)) {
    throw new UsageError(`${where}: give a path, a file URL, or YAML text of several lines.`);
  }
  const text = isText(source) ? String(source) : await readText(where, source);
  const manifests = (await parseYamlStream(text, describeSource(source))).flatMap(manifestsIn);
  if (manifests.length === 0) throw new UsageError(`${where}: ${describeSource(source)} holds no objects.`);
  return manifests;
}

export function describeSource(source: string | URL): string {
  return isText(source) ? "The YAML text" : String(source);
}

function isText(source: string | URL): boolean {
  return typeof source === "string" && source.includes("\n");
}

function readText(where: string, path: string | URL): Promise<string> {
  return readFile(path, "utf8").catch((cause: unknown) => {
    const remedy = "Name one file. A relative path starts from the working directory.";
    throw new UsageError(`${where}: cannot read ${String(path)} (${toError(cause).message}). ${remedy}`, {
      cause,
    });
  });
}

function manifestsIn({ value, place }: Field): Manifest[] {
  if (value === undefined) return [];
  const items: unknown[] = isRecord(value) && value.kind === "List" ? [value.items ?? []].flat() : [value];
  return items.map((item) => {
    if (isManifest(item)) return item;
    throw new UsageError(`${place}: each object needs apiVersion, kind and metadata.`);
  });
}

function isManifest(item: unknown): item is Manifest {
  return (
    isRecord(item) &&
    typeof item.apiVersion === "string" &&
    typeof item.kind === "string" &&
    isRecord(item.metadata)
  );
}
