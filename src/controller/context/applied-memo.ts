import { createHash } from "node:crypto";
import { isRecord, ownField } from "../../core/json.js";
import type { KubeObject, ObjectMeta } from "../../core/object.js";

export interface Body {
  readonly metadata: ObjectMeta;
}

/**
 * What was last applied to a child and what came of it, as digests. The child is compared with the reply and
 * never with the body, because the server normalises values and drops empty ones.
 */
export class AppliedMemo {
  /** The number of the last run that applied the child. */
  usedIn: number;
  readonly #body: string;
  readonly #reply: string;
  #resourceVersion: string;

  constructor(body: Body, reply: KubeObject, run: number) {
    this.#body = digest(body);
    this.#reply = digest(applicablePart(reply, body));
    this.#resourceVersion = reply.metadata.resourceVersion;
    this.usedIn = run;
  }

  /** Whether applying `body` would leave `existing` as it is. A partial copy can hide a change. */
  covers(body: Body, existing: KubeObject, { isPartial }: { isPartial: boolean }): boolean {
    if (digest(body) !== this.#body) return false;
    const { resourceVersion } = existing.metadata;
    if (resourceVersion === this.#resourceVersion) return true;
    if (isPartial || digest(applicablePart(existing, body)) !== this.#reply) return false;
    this.#resourceVersion = resourceVersion;
    return true;
  }
}

/** Leaves out what an apply cannot change: the metadata, and the status, that the body does not mention. */
function applicablePart(object: KubeObject, body: Body): unknown {
  const wanted = body.metadata;
  const { uid, labels, annotations, ownerReferences, finalizers } = object.metadata;
  const metadata = [
    uid,
    Object.keys(wanted.labels ?? {})
      .sort()
      .map((key) => ownField(labels, key)),
    Object.keys(wanted.annotations ?? {})
      .sort()
      .map((key) => ownField(annotations, key)),
    wanted.ownerReferences && ownerReferences,
    wanted.finalizers && finalizers,
  ];
  return { ...object, metadata, ...(!("status" in body) && { status: undefined }) };
}

function digest(value: unknown): string {
  const sorted = (_key: string, part: unknown) => {
    if (typeof part === "bigint") return { bigint: String(part) };
    return isRecord(part)
      ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1)))
      : part;
  };
  return createHash("sha256").update(JSON.stringify(value, sorted)).digest("base64");
}
