import { UsageError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import { type Labels, parseLabels } from "../core/labels.js";
import type { Ref } from "../core/object.js";
import { checkOptions } from "../core/options.js";
import type { Namespaces } from "./informer.js";

/** Narrows an informer's namespaces at run time, as sharding by namespace does. */
export interface NamespaceGate {
  admits(namespace: string): boolean;
  /** Calls the listener when `admits` may have changed its answers. The result unsubscribes. */
  onChange(listener: () => void): () => void;
}

export function isNamespaceName(name: unknown): boolean {
  return typeof name === "string" && /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name);
}

export function checkNamespaces(where: string, namespaces: Namespaces | undefined): void {
  if (namespaces === undefined) return;
  if (isRecord(namespaces)) {
    checkOptions(`${where}: namespace`, namespaces, ["labels"]);
    if ((namespaces.labels as Labels | undefined) === undefined) {
      throw new UsageError(`${where}: choose namespaces with { labels }, or leave the option out for all.`);
    }
    parseLabels(namespaces.labels);
    return;
  }
  const names: unknown[] = [namespaces].flat();
  if (names.length === 0)
    throw new UsageError(`${where}: name at least one namespace, or leave it out for all.`);
  for (const name of names) {
    if (isNamespaceName(name)) continue;
    throw new UsageError(
      `${where}: ${JSON.stringify(name)} is not a namespace. Use lower-case letters, digits and "-", ` +
        `or leave the option out for all namespaces.`,
    );
  }
}

/** A name without a namespace will do where a handle watches only one. */
export function inOnlyNamespace(kind: string, name: string, namespaces: Namespaces | undefined): Ref {
  const [namespace, ...others] = [namespaces].flat();
  if (typeof namespace === "string" && others.length === 0) return { namespace, name };
  throw new UsageError(`${kind} is namespaced, so say in which namespace to find "${name}".`);
}

export function checkListedNamespace(namespace: unknown): void {
  if (namespace === undefined || (typeof namespace === "string" && namespace !== "")) return;
  throw new UsageError("informer.list: namespace must be one name. Leave it out for all.");
}
