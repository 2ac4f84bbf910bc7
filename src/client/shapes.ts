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

/** An object of the kind that is yours to change, or with `metadataOnly` its metadata. */
export type Listed<K extends Kind, MetadataOnly> = MetadataOnly extends true
  ? Draft<MetadataOf<K>>
  : Draft<ObjectOf<K>>;

/**
 * The object that a call gives: the kind's own, a Scale for the subresource `scale`, and plain JSON for one of
 * another shape.
 */
export type Result<K extends Kind, Sub, MetadataOnly = false> = BySubresource<
  Sub,
  Listed<K, MetadataOnly>,
  Scale,
  JsonObject
>;

/** The body of a write: `InputOf` the kind, or what the subresource takes. */
export type Input<K extends Kind, Sub> = BySubresource<Sub, InputOf<K>, ScaleInput, OtherInput>;

/** The body of an apply: `AppliedOf` the kind, or what the subresource takes. */
export type Applied<K extends Kind, Sub> = BySubresource<Sub, AppliedOf<K>, ScaleInput, OtherInput>;

/** One operation of a JSON patch, as RFC 6902 defines it. */
export type JsonPatchOperation =
  | { readonly op: "add" | "replace" | "test"; readonly path: string; readonly value: unknown }
  | { readonly op: "remove"; readonly path: string }
  | { readonly op: "move" | "copy"; readonly path: string; readonly from: string };

/**
 * A change to an object: a JSON merge patch, a JSON patch, or a strategic merge patch. Only built-in kinds take the
 * last, whose type is open because it has directives such as `$patch` at any depth.
 */
export type Patch<K extends Kind = Kind, Sub = undefined> =
  | { readonly merge: MergePatch<Input<K, Sub>> }
  | { readonly json: readonly JsonPatchOperation[] }
  | { readonly strategic: Readonly<JsonObject> };

/** One page of `client.pages`. */
export interface Page<T> {
  /** The objects on this page. */
  readonly items: T[];
  /** The version of the whole list, from which a watch can go on. */
  readonly resourceVersion: string;
}

/** One event of `client.watch`. */
export interface WatchEvent<T> {
  /** What happened to the object. */
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  /** The object. That of a BOOKMARK has only a resource version and annotations. */
  readonly object: T;
}

/** How the server serves one kind at one version. */
export interface ServedResource {
  /** The group and version, such as `apps/v1`. */
  readonly apiVersion: string;
  /** The kind's name, such as `Deployment`. */
  readonly kind: string;
  /** The name in URLs and in RBAC rules, such as `deployments`. */
  readonly plural: string;
  /** The lower-case name of one object, such as `deployment`. */
  readonly singular: string;
  /** Whether its objects are in namespaces. */
  readonly scope: Scope;
  /** The subresources that it has, such as `status`. */
  readonly subresources: readonly string[];
  /** The verbs that it supports, such as `watch`. */
  readonly verbs: readonly string[];
  /** Its abbreviations for kubectl, such as `deploy`. */
  readonly shortNames: readonly string[];
}
