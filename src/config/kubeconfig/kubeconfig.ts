import { dirname, resolve } from "node:path";
import type { Field } from "../field.js";
import { decodeText, mebibyte, readIfPresent } from "../files.js";
import { parseYaml } from "../yaml.js";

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

export const maxKubeconfigBytes = 16 * mebibyte;

export async function readKubeconfig(path: string): Promise<Kubeconfig | undefined> {
  const bytes = await readIfPresent(path, maxKubeconfigBytes);
  return bytes && kubeconfigOf(await parseYaml(decodeText(bytes, path), path), resolve(dirname(path)));
}

/** With `hidesNames`, no error quotes the name of an entry. */
export function kubeconfigOf(root: Field, folder: string, { hidesNames = false } = {}): Kubeconfig {
  for (const [key, expected] of Object.entries({ kind: "Config", apiVersion: "v1" })) {
    const field = root.get(key);
    if ((field.text() ?? expected) !== expected)
      field.fail(`must be ${expected}. Is this file a kubeconfig?`);
  }
  const entries = (kind: string) =>
    new Map(
      [...byName(root.get(`${kind}s`), kind, hidesNames)].map(([name, body]) => [name, { body, folder }]),
    );
  const currentContext = root.get("current-context");
  return {
    currentContext: currentContext.text() ? currentContext : undefined,
    clusters: entries("cluster"),
    users: entries("user"),
    contexts: entries("context"),
  };
}

/** Reads a list of `{ name, [kind] }`. */
export function byName(list: Field, kind: string, hidesNames = false): Map<string, Field> {
  const bodies = new Map<string, Field>();
  for (const item of list.items()) {
    const name = item.get("name").text() ?? "";
    if (bodies.has(name)) {
      const named = hidesNames ? "of its name" : `named "${name}"`;
      item.fail(`is a second ${kind} ${named}. Rename or remove one of them.`);
    }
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
