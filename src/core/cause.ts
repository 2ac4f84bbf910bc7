import type { Ref } from "./object.js";

/** Names one object of any kind. */
export interface ObjectRef extends Ref {
  /** The object's group and version. */
  readonly apiVersion: string;
  /** The name of the object's kind. */
  readonly kind: string;
  /** Present for an object in another cluster than the one that is reconciled: its `namespace/name`, or `name`. */
  readonly cluster?: string | undefined;
}

/**
 * How a controller declared a kind: `"for"`, `"owns"`, `"reads"` or `"watches"`. A tracked read of any declared kind
 * is `"reads"`.
 */
export type Relation = "for" | "owns" | "reads" | "watches";

/** One thing that woke a run. Later releases may add types, so give a `switch` over `type` a default case. */
export type Cause =
  | {
      readonly type: "add" | "update" | "delete";
      readonly relation: Relation;
      readonly object: ObjectRef;
      /** For an update, the paths that changed, such as `spec.replicas`. Never their values. */
      readonly fields: readonly string[];
    }
  | { readonly type: "start" | "resync" | "timer" | "retry" | "source" | "enqueue" | "discovery" | "fleet" };
