import { deferred } from "../../core/async.js";
import { draft } from "../../core/json.js";
import { groupKindOf } from "../../core/kind.js";
import type { KubeObject, StoredMeta } from "../../core/object.js";
import type { Write, WriteOutcome } from "../../core/writes.js";
import type { InformerEvent } from "../informer.js";

/** One write of this process, from before it is sent until informers have caught up with it. */
export class OwnWrite {
  readonly write: Write;
  readonly groupKind: string;
  /** What the reply said. It has no version if the object is gone: deletion gives none that can be trusted. */
  result: { readonly uid: string | undefined; readonly resourceVersion?: string } | undefined;
  /** The metadata in the reply, by which a list can tell whether the write concerns it. */
  written: StoredMeta | undefined;
  isSettled = false;
  readonly #settled = deferred();

  constructor(write: Write) {
    this.write = write;
    this.groupKind = groupKindOf(write);
  }

  get settled(): Promise<void> {
    return this.#settled.promise;
  }

  settle(outcome: WriteOutcome): void {
    if (outcome.type === "deleted") this.result = { uid: outcome.uid };
    if (outcome.type === "stored") {
      const { name, namespace, uid, resourceVersion, labels, ownerReferences } = outcome.object.metadata;
      this.written = draft({ name, namespace, uid, resourceVersion, labels, ownerReferences });
      this.result = isGoneAfter(this.write, outcome.object) ? { uid } : { uid, resourceVersion };
    }
    this.isSettled = true;
    this.#settled.resolve();
  }

  /** Whether the write could have caused an event on this object, for all that is known before the reply. */
  mayConcern({ metadata }: KubeObject): boolean {
    const { namespace, name } = this.write;
    return namespace === metadata.namespace && (name === undefined || name === metadata.name);
  }

  caused({ type, object: { metadata } }: InformerEvent): boolean {
    if (this.result?.uid !== metadata.uid) return false;
    return this.result.resourceVersion === (type === "delete" ? undefined : metadata.resourceVersion);
  }
}

/** Some kinds answer a delete with the object. So does removing the last finalizer, with a version from before. */
export function isGoneAfter({ verb }: Pick<Write, "verb">, { metadata }: KubeObject): boolean {
  if (!metadata.deletionTimestamp) return verb === "delete";
  return !metadata.finalizers?.length && metadata.deletionGracePeriodSeconds === 0;
}
