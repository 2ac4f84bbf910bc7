import { UsageError } from "../../core/errors.js";
import type { Kind } from "../../core/kind.js";
import type { Ref, StoredMeta } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import { controllerLabel, controllerLabelValue } from "../marks.js";
import { askedRef, checkCall } from "./arguments.js";
import { deleteObject } from "./plain-writes.js";
import { childrenOf } from "./reads.js";
import { idIn, type Session, targetIn } from "./session.js";

export function keep(session: Session, kind: Kind, name: string | Ref): void {
  session.assertOpen();
  const entries = session.kinds.children(kind);
  const ref = askedRef(entries, name);
  for (const { informer } of entries) {
    const namespace = informer.isNamespaced ? ref.namespace || session.run.ref.namespace : undefined;
    if (informer.isNamespaced && !namespace) {
      throw new UsageError(`ctx.keep: say in which namespace the ${kind.kind} "${ref.name}" is.`);
    }
    session.kept.add(idIn(kind, { namespace, name: ref.name }));
  }
}

/** A child whose apply failed, or has yet to happen, looks just like one that is no longer wanted. */
function refuseUnsafePrune({ writes }: Session): void {
  // The prune itself is one.
  if (writes.size > 1) throw new UsageError("ctx.prune: a write of this run is pending. Await it first.");
  if (writes.hasFailed)
    throw new Error("ctx.prune: a write of this run failed, so nothing is pruned until a run succeeds.");
}

export async function prune(session: Session, options: CallOptions = {}): Promise<void> {
  checkCall("ctx.prune", options);
  refuseUnsafePrune(session);
  const stamp = controllerLabelValue(session.definition.name);
  const deletions: (() => Promise<unknown>)[] = [];
  for (const entry of session.kinds.owned) {
    const isUnwanted = (metadata: StoredMeta) =>
      metadata.labels?.[controllerLabel] === stamp && !session.kept.has(idIn(entry.kind, metadata));
    for (const { metadata } of await childrenOf(session, entry, isUnwanted)) {
      if (metadata.deletionTimestamp) continue;
      deletions.push(async () => {
        // The run may have gone on without awaiting the prune.
        refuseUnsafePrune(session);
        if (isUnwanted(metadata)) await deleteObject(session, targetIn(entry, metadata), metadata, options);
      });
    }
  }
  await attemptAll(deletions);
}

/** One refusal does not spare the others. The first is thrown at the end, so that the run is retried. */
export async function attemptAll(deletions: readonly (() => Promise<unknown>)[]): Promise<void> {
  const failures: unknown[] = [];
  for (const deletion of deletions) await deletion().catch((error: unknown) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}
