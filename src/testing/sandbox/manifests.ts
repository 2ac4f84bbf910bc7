import { readFile } from "node:fs/promises";
import { parseYaml } from "../../config/yaml/parse-yaml.js";
import type { Field } from "../../config/field.js";
import { UsageError } from "../../core/errors.js";
import { isRecord, type JsonObject } from "../../core/json.js";
import type { ObjectMeta } from "../../core/object.js";

export interface Manifest extends JsonObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: ObjectMeta;
}

/** The objects in a file, or in a text that has a line break. Lists are opened. */
export async function readManifests(source: string | URL): Promise<Manifest[]> {
  if (typeof source !== "string" && !(source instanceof URL)) {
    throw new UsageError("load: give a path, a file URL, or YAML text of several lines.");
  }
  const isText = typeof source === "string" && source.includes("\n");
  const text = isText ? source : await readFile(source, "utf8");
  const manifests: Manifest[] = [];
  let linesBefore = 0;
  for (const document of text.split(/^(?=---\s)/m)) {
    // The padding makes an error's line number count from the top of the file.
    const padded = Buffer.from("\n".repeat(linesBefore) + document);
    manifests.push(...manifestsIn(await parseYaml(padded, isText ? "The YAML text" : String(source))));
    linesBefore += document.split("\n").length - 1;
  }
  if (manifests.length === 0) throw new UsageError("load: the YAML holds no objects.");
  return manifests;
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
