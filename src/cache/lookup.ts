import { UsageError } from "../core/errors.js";
import { type Ref, refOf } from "../core/object.js";
import type { Namespaces } from "./informer.js";

/** Anything else would find nothing, and so pass for an absent object. */
export function toRef(target: Ref | string): Ref {
  const ref = typeof target === "string" ? refOf(target) : (target as Partial<Ref> | undefined);
  if (typeof ref?.name === "string") return { namespace: ref.namespace, name: ref.name };
  throw new UsageError(
    `Name the object as { namespace, name }, "namespace/name" or "name". An object's metadata will do.`,
  );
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
