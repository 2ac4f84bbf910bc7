import { jsonEqual, ownField } from "../../core/json.js";
import { problemOfCut } from "../../core/json-depth.js";
import type { KubeObject } from "../../core/object.js";
import type { Body, ClusterView, Target } from "../view/view.js";
import { digest } from "./digest.js";
import { type HandedField, without } from "./hand-over-paths.js";

/**
 * What was last applied to a child and what came of it, as digests. The child is compared with the reply and
 * never with the body, because the server normalises values and drops empty ones.
 */
export class AppliedMemo {
  /** The number of the last run that applied the child. */
  usedIn: number;
  readonly #body: string;
  readonly #reply: string;
  readonly #uid: string;
  readonly #handed: readonly HandedField[];
  #resourceVersion: string;

  /** `body` lacks the fields that are `handed` over, and a change to them is no drift. */
  constructor(body: Body, reply: KubeObject, run: number, handed: readonly HandedField[] = []) {
    this.#body = digest(body);
    this.#handed = handed;
    this.#reply = digestOf(reply, body, handed);
    this.#uid = reply.metadata.uid;
    this.#resourceVersion = reply.metadata.resourceVersion;
    this.usedIn = run;
  }

  /** Whether that apply was to this very object, and handed over the same fields. */
  isAbout({ metadata }: KubeObject, handed: readonly HandedField[]): boolean {
    return metadata.uid === this.#uid && jsonEqual(handed, this.#handed);
  }

  isOf(body: Body): boolean {
    return digest(body) === this.#body;
  }

  /** Whether applying `body` would leave `existing` as it is. A partial copy can hide a change, and so can one that was cut. */
  covers(body: Body, existing: KubeObject, { isPartial }: { isPartial: boolean }): boolean {
    if (!this.isOf(body) || problemOfCut(existing)) return false;
    const { resourceVersion } = existing.metadata;
    if (resourceVersion === this.#resourceVersion) return true;
    if (isPartial || digestOf(existing, body, this.#handed) !== this.#reply) return false;
    this.#resourceVersion = resourceVersion;
    return true;
  }
}

/**
 * Whether a cached copy differs from the server's `live` one only where applying `body` has no say, as in the
 * status. A skipped apply gives the run the cached copy, and a busy child may have moved on by the time it is read.
 */
export function standsFor(
  view: ClusterView,
  target: Target,
  {
    cached,
    live,
    body,
    handed,
  }: { cached: KubeObject; live: KubeObject; body: Body; handed: readonly HandedField[] },
): boolean {
  if (cached.metadata.resourceVersion === live.metadata.resourceVersion) return true;
  return digestOf(cached, body, handed) === digestOf(view.asCached(target, live), body, handed);
}

function digestOf(object: KubeObject, body: Body, handed: readonly HandedField[]): string {
  return digest(applicablePart(without(object, handed), body));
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
