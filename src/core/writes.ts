import type { KubeObject } from "./object.js";

export type WriteVerb = "create" | "update" | "patch" | "apply" | "delete" | "deleteCollection";

/** A write that a client is about to send. Dry runs are not writes. */
export interface Write {
  readonly verb: WriteVerb;
  readonly apiVersion: string;
  readonly kind: string;
  /** Absent for a cluster-scoped kind. */
  readonly namespace: string | undefined;
  /** Absent for `deleteCollection`, and for a `create` that leaves the name to the server. */
  readonly name: string | undefined;
  readonly subresource: string | undefined;
  /** The `author` that the writing client was derived with. */
  readonly author: object | undefined;
}

export type WriteOutcome =
  /** The reply is an object of the written kind, or (for `scale`) carries that object's UID and version. */
  | { readonly type: "stored"; readonly object: KubeObject }
  /** A delete was answered with a Status, so the object is gone. */
  | { readonly type: "deleted"; readonly uid: string | undefined }
  /** The server certainly changed nothing: it answered 4xx, or the request was never sent. */
  | { readonly type: "refused" }
  /** Anything else: no answer, a 5xx, or a success whose reply does not say what changed. */
  | { readonly type: "unknown" };

/**
 * Called before a write is sent, once however often it is retried. The function that it returns is called with
 * the outcome before the writer hears of it. The writer may change the reply later, so do not keep it.
 */
export type WriteObserver = (write: Write) => ((outcome: WriteOutcome) => void) | undefined;

/**
 * Whether the object in a write's reply no longer exists. Some kinds answer a delete with the object, and so does
 * the removal of a last finalizer, with a version from before the deletion.
 */
export function isGoneAfter({ verb }: Pick<Write, "verb">, { metadata }: KubeObject): boolean {
  if (!metadata.deletionTimestamp) return verb === "delete";
  return !metadata.finalizers?.length && metadata.deletionGracePeriodSeconds === 0;
}
