import { dirname, resolve } from "node:path";
import type { Field } from "../field.js";
import { mebibyte, readIfPresent } from "../files.js";
import { parseYaml } from "../yaml/parse-yaml.js";

/** A named cluster, user or context. */
export interface Entry {
  readonly body: Field;
  /** What its relative paths start from. */
  readonly folder: string;
}

export interface Kubeconfig {
  readonly currentContext: Field | undefined;
  readonly clusters: ReadonlyMap<string, Entry>;
  readonly users: ReadonlyMap<string, Entry>;
  readonly contexts: ReadonlyMap<string, Entry>;
}

export async function readKubeconfig(path: string): Promise<Kubeconfig | undefined> {
  const bytes = await readIfPresent(path, 16 * mebibyte);
  if (!bytes) return undefined;
  const root = await parseYaml(bytes, path);
  for (const [key, expected] of Object.entries({ kind: "Config", apiVersion: "v1" })) {
    const field = root.get(key);
    if ((field.text() ?? expected) !== expected)
      field.fail(`must be ${expected}. Is this file a kubeconfig?`);
  }
  const folder = resolve(dirname(path));
  const entries = (kind: string) =>
    new Map([...byName(root.get(`${kind}s`), kind)].map(([name, body]) => [name, { body, folder }]));
  const currentContext = root.get("current-context");
  return {
    currentContext: currentContext.text() ? currentContext : undefined,
    clusters: entries("cluster"),
    users: entries("user"),
    contexts: entries("context"),
  };
}

/** Reads a list of `{ name, [kind] }`. */
export function byName(list: Field, kind: string): Map<string, Field> {
  const bodies = new Map<string, Field>();
  for (const item of list.items()) {
    const name = item.get("name").text() ?? "";
    if (bodies.has(name)) item.fail(`is a second ${kind} named "${name}". Rename or remove one of them.`);
    bodies.set(name, item.get(kind));
  }
  return bodies;
}

/** The first file to define a name wins, with its whole entry. */
export function mergeKubeconfigs(files: readonly Kubeconfig[]): Kubeconfig {
  const merge = (list: "clusters" | "users" | "contexts") =>
    new Map(files.toReversed().flatMap((file) => [...file[list]]));
  return {
    currentContext: files.find((file) => file.currentContext)?.currentContext,
    clusters: merge("clusters"),
    users: merge("users"),
    contexts: merge("contexts"),
  };
}
