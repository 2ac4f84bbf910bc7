/*
 * The ways in which an object is named, and the parsers for what users pass as a name.
 *
 * The parsers differ on purpose, because each difference is released behaviour:
 *
 * | Caller               | A string is        | Why                                                         |
 * | -------------------- | ------------------ | ----------------------------------------------------------- |
 * | The client and `ctx` | a name             | A user's text with a slash must not reach another namespace |
 * | Informers, handlers  | a `namespace/name` | That is the key which they hand out                         |
 * | A `map` or a source  | refused            | It could be either                                          |
 */
import type { ObjectRef } from "./cause.js";
import { UsageError } from "./errors.js";
import { isRecord } from "./json.js";
import { groupKindOf, type Kind } from "./kind.js";
import type { KubeObject, Ref } from "./object.js";

/** An object's key: `namespace/name`, or `name` for a cluster-scoped object. */
export function keyOf({ namespace, name }: Ref): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function refOf(key: string): Ref {
  const slash = key.indexOf("/");
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

export function objectRefOf({ apiVersion, kind, metadata: { namespace, name } }: KubeObject): ObjectRef {
  return { apiVersion, kind, ...(namespace && { namespace }), name };
}

/** Names an object among those of all kinds, as in `Deployment.apps default/web`. */
export function idOf(ref: ObjectRef): string {
  return `${groupKindOf(ref)} ${keyOf(ref)}${ref.cluster ? ` in ${ref.cluster}` : ""}`;
}

/** The namespace and name alone, or `undefined` if the value has no name. An object's metadata will do. */
function parseRef(given: unknown): Ref | undefined {
  if (!isRecord(given) || typeof given.name !== "string") return undefined;
  return { namespace: given.namespace as Ref["namespace"], name: given.name };
}

/** For the client's calls. The client checks the name itself as it builds the path, and says more about a bad one. */
export function refForClient(verb: string, given: Ref | string): Ref {
  if (typeof given === "string") return { name: given };
  if (isRecord(given) && !("metadata" in given)) return { namespace: given.namespace, name: given.name };
  throw new UsageError(
    `client.${verb}: expected a name or { namespace, name }. For an object, pass its metadata.`,
  );
}

/** For the calls of a reconcile's `ctx`. */
export function refForContext(kind: Kind, given: Ref | string): Ref {
  const ref = typeof given === "string" ? { name: given } : parseRef(given);
  if (ref) return ref;
  throw new UsageError(
    `Name the ${kind.kind} with a string or { namespace, name }. An object's metadata will do.`,
  );
}

/** For an informer's reads. A value that is no ref would find nothing, and so pass for an absent object. */
export function refForInformer(given: Ref | string): Ref {
  const ref = typeof given === "string" ? refOf(given) : parseRef(given);
  if (ref) return ref;
  throw new UsageError(
    `Name the object as { namespace, name }, "namespace/name" or "name". An object's metadata will do.`,
  );
}

/** For `handlers.enqueue`. Given half a key, the handlers would find no object and take that for a deletion. */
export function keyForHandlers(kind: Kind, given: Ref | string): string {
  const ref = typeof given === "string" ? refOf(given) : parseRef(given);
  if (!ref?.name) throw new UsageError("handlers.enqueue: give a ref like { namespace, name }.");
  if (kind.scope === "Namespaced" && !ref.namespace)
    throw new UsageError(`handlers.enqueue: ${kind.kind} is namespaced, so "${ref.name}" needs a namespace.`);
  return keyOf(ref);
}

/** For what a `map` or a source gives. `fallback` is the namespace of a ref that has none. */
export function keyForTrigger(
  { kind, isNamespaced }: { readonly kind: Kind; readonly isNamespaced: boolean },
  given: unknown,
  fallback?: string,
): string {
  const ref = parseRef(given);
  if (!ref) throw new UsageError("A map or a source must give refs like { namespace, name }.");
  if (!isNamespaced) return ref.name;
  const namespace = typeof ref.namespace === "string" && ref.namespace ? ref.namespace : fallback;
  if (!namespace)
    throw new UsageError(`${kind.kind} is namespaced, so the ref "${ref.name}" needs a namespace.`);
  return keyOf({ namespace, name: ref.name });
}
