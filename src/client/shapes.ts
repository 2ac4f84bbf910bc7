import type { JsonObject } from "../core/json.js";
import type { AppliedOf, InputOf, Kind, MetadataOf, ObjectOf, Scope } from "../core/kind.js";
import type { ObjectMeta, StoredMeta } from "../core/object.js";
import type { Draft, MergePatch } from "../core/shapes.js";

/** The subresources that are read and written in the shape of their object. */
type SameShape = undefined | "status" | "resize" | "ephemeralcontainers" | "approval" | "finalize";

interface Scale {
  apiVersion: "autoscaling/v1";
  kind: "Scale";
  metadata: Draft<StoredMeta>;
  /** The server leaves out a count of zero. */
  spec: { replicas?: number };
  status: { replicas: number; selector?: string };
}

interface ScaleInput {
  readonly metadata: ObjectMeta;
  readonly spec: { readonly replicas?: number };
}

/** The body for any other subresource. Its metadata names the object that the subresource belongs to. */
interface OtherInput {
  readonly metadata: ObjectMeta;
  readonly [field: string]: unknown;
}

type BySubresource<Sub, Same, Scaled, Other> = Sub extends SameShape
  ? Same
  : Sub extends "scale"
    ? Scaled
    : Other;

export type Listed<K extends Kind, MetadataOnly> = MetadataOnly extends true
  ? Draft<MetadataOf<K>>
  : Draft<ObjectOf<K>>;

export type Result<K extends Kind, Sub, MetadataOnly = false> = BySubresource<
  Sub,
  Listed<K, MetadataOnly>,
  Scale,
  JsonObject
>;

export type Input<K extends Kind, Sub> = BySubresource<Sub, InputOf<K>, ScaleInput, OtherInput>;

export type Applied<K extends Kind, Sub> = BySubresource<Sub, AppliedOf<K>, ScaleInput, OtherInput>;

export type JsonPatchOperation =
  | { readonly op: "add" | "replace" | "test"; readonly path: string; readonly value: unknown }
  | { readonly op: "remove"; readonly path: string }
  | { readonly op: "move" | "copy"; readonly path: string; readonly from: string };

/** A strategic merge patch has directives such as `$patch` at any depth, so its type is open. */
export type Patch<K extends Kind = Kind, Sub = undefined> =
  | { readonly merge: MergePatch<Input<K, Sub>> }
  | { readonly json: readonly JsonPatchOperation[] }
  | { readonly strategic: Readonly<JsonObject> };

export interface Page<T> {
  readonly items: T[];
  /** The version of the whole list, from which a watch can go on. */
  readonly resourceVersion: string;
}

/** The object of a BOOKMARK has only a resource version and annotations. */
export interface WatchEvent<T> {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  readonly object: T;
}

/** How the server serves one kind at one version. */
export interface ServedResource {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly singular: string;
  readonly scope: Scope;
  readonly subresources: readonly string[];
  readonly verbs: readonly string[];
  readonly shortNames: readonly string[];
}
