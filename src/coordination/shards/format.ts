// Everything here is stored in clusters, or decides who owns a key. Replicas of different versions run side by
// side during an upgrade, so none of it may ever change.

import { createHash } from "node:crypto";
import type { ObjectMeta, StringMap } from "../../core/object.js";
import type { Lease } from "../lease/store.js";

/** On every Lease of a group: the group's name. */
export const groupLabel = "keelson.dev/sharding";
/** On every Lease of a group: the shard count. */
const shardsAnnotation = "keelson.dev/shards";
/** On every Lease of a group: the mode. */
const byAnnotation = "keelson.dev/shard-by";
/** On the member Lease of a replica that is shutting down, and so takes no share. */
const leavingAnnotation = "keelson.dev/leaving";

/** What all replicas of a group must agree on. */
export interface Layout {
  readonly name: string;
  readonly shards: number;
  readonly by: "key" | "namespace" | "cluster";
}

export function groupLabels({ name }: Layout): StringMap {
  return { [groupLabel]: name };
}

export function shardLeaseName({ name }: Layout, shard: number): string {
  return `${name}-shard-${shard}`;
}

/** Hashed, since a host name need not be valid in an object's name. */
export function memberLeaseName({ name }: Layout, identity: string): string {
  return `${name}-member-${createHash("sha256").update(identity).digest("hex").slice(0, 16)}`;
}

export function isMemberLease({ name }: Layout, lease: Lease): boolean {
  return lease.metadata.name.startsWith(`${name}-member-`);
}

export function metadataFor(layout: Layout, name: string): ObjectMeta {
  const annotations = { [shardsAnnotation]: String(layout.shards), [byAnnotation]: layout.by };
  return { name, labels: groupLabels(layout), annotations };
}

/** The layout that a Lease records, as text, if it is not this one. */
export function otherLayoutOf(layout: Layout, { metadata }: Lease): string | undefined {
  const { [shardsAnnotation]: shards, [byAnnotation]: by } = metadata.annotations ?? {};
  if (shards === String(layout.shards) && by === layout.by) return undefined;
  return `${shards ?? "an unknown number of"} shards by ${by ?? "an unknown mode"}`;
}

export function isLeaving({ metadata }: Lease): boolean {
  return metadata.annotations?.[leavingAnnotation] === "true";
}

export function markLeaving(lease: Lease): Lease {
  const annotations = { ...lease.metadata.annotations, [leavingAnnotation]: "true" };
  return { ...lease, metadata: { ...lease.metadata, annotations } };
}

/** FNV-1a over UTF-16 code units, then MurmurHash3's finalizer, without which the low bits are poorly mixed. */
export function shardOf({ shards, by }: Pick<Layout, "shards" | "by">, key: string): number {
  const slash = by === "namespace" ? key.indexOf("/") : -1;
  const end = slash < 0 ? key.length : slash;
  let hash = 0x811c9dc5;
  for (let at = 0; at < end; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return ((hash ^ (hash >>> 16)) >>> 0) % shards;
}
