/*
 * An owner records the namespaces in which it has made remote children. Where kinds are watched namespace by
 * namespace, finding its children would otherwise take a list in each, and one forbidden namespace would keep every
 * owner from going.
 *
 * The record is an annotation named like the children's finalizer, and is written before the child is. It counts only
 * beside that finalizer. A finalizer without it, as from an earlier release, means that they may be anywhere,
 * and such an owner keeps its finalizer while any watched namespace is forbidden.
 */
import { ownField } from "../../core/json.js";
import { hasFinalizer, type KubeObject } from "../../core/object.js";

const anywhere = "*";
/** Past this many, the record says `anywhere`, so that it stays small. */
const mostNamespaces = 64;

export function hasRecord(owner: KubeObject, finalizer: string): boolean {
  return ownField(owner.metadata.annotations, finalizer) !== undefined;
}

/** The namespaces in which an owner may have remote children, or `undefined` for any. */
export function childNamespaces(owner: KubeObject, finalizer: string): string[] | undefined {
  if (!hasFinalizer(owner, finalizer)) return [];
  const record = ownField(owner.metadata.annotations, finalizer);
  return record === undefined || record === anywhere ? undefined : record.split(",");
}

/** The annotations to write before a child is made in a namespace, where `undefined` stands for an unknown one. */
export function recordFor(owner: KubeObject, finalizer: string, namespace: string | undefined) {
  const known = childNamespaces(owner, finalizer);
  if (!known || (namespace !== undefined && known.includes(namespace))) return undefined;
  if (namespace === undefined || known.length >= mostNamespaces) return { [finalizer]: anywhere };
  return { [finalizer]: [...known, namespace].sort().join(",") };
}
