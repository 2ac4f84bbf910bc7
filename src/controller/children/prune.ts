// Pruning deletes the children that earlier runs applied and that this run no longer wants. It touches only
// objects that this owner controls and that carry this controller's label, which only `apply` stamps. It
// spares a retained child, as what is worth keeping past its owner is worth keeping past a change of its spec.
import { UsageError } from "../../core/errors.js";
import { describeKind, type Kind } from "../../core/kind.js";
import type { Ref, StoredMeta } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import { idOf, refForContext } from "../../core/refs.js";
import type { Session } from "../reconcile/session.js";
import { targetIn } from "../view/view.js";
import { controllerLabel, controllerLabelValue, ensuredAnnotation, isRetained } from "./marks.js";

export function keep({ run, view, kept }: Session, kind: Kind, name: string | Ref): void {
  run.assertOpen();
  const ref = refForContext(kind, name);
  if (
    view.allows(kind, "own") &&
    !view.ownedKinds.some((entry) => describeKind(entry.kind) === describeKind(kind))
  ) {
    // An optional kind may come to be served before this run prunes, and its scope is not known until then.
    for (const namespace of [ref.namespace || run.ref.namespace, undefined])
      kept.add(idOf({ apiVersion: kind.apiVersion, kind: kind.kind, namespace, name: ref.name }));
    return;
  }
  for (const entry of view.describe(kind, "own")) {
    const namespace = entry.isNamespaced ? ref.namespace || run.ref.namespace : undefined;
    if (entry.isNamespaced && !namespace) {
      throw new UsageError(`ctx.keep: say in which namespace the ${kind.kind} "${ref.name}" is.`);
    }
    kept.add(targetIn(entry, { namespace, name: ref.name }).id);
  }
}

/** Children that are not in this cluster, and their deletions. Each calls `refuseUnsafe` before it acts. */
interface Others {
  prunings(refuseUnsafe: () => void): (() => Promise<unknown>)[];
}

export async function prune(
  session: Session,
  others: readonly Others[],
  { signal }: CallOptions,
): Promise<void> {
  refuseUnsafePrune(session);
  const { view, kept } = session;
  const stamp = controllerLabelValue(session.definition.name);
  const deletions: (() => Promise<unknown>)[] = [];
  for (const entry of view.ownedKinds) {
    // A run that was told that a kind is not served has not chosen its children of that kind.
    if (view.hasLacked(entry.kind)) continue;
    const isUnwanted = (metadata: StoredMeta) =>
      metadata.labels?.[controllerLabel] === stamp &&
      !isRetained(metadata) &&
      !metadata.annotations?.[ensuredAnnotation] &&
      !kept.has(targetIn(entry, metadata).id);
    for (const { metadata } of await view.children(entry, session, isUnwanted)) {
      // A run that chose its children from a list cannot have chosen any where that list did not reach.
      if (metadata.deletionTimestamp || view.hasListedWithout(metadata.namespace)) continue;
      if (await session.away?.isAnothers(targetIn(entry, metadata), metadata)) continue;
      deletions.push(async () => {
        // The run may have gone on without awaiting the prune.
        refuseUnsafePrune(session);
        if (isUnwanted(metadata))
          await session.delete({ target: targetIn(entry, metadata), preconditions: metadata, signal });
      });
    }
  }
  await attemptAll([
    ...deletions,
    ...others.flatMap((each) => each.prunings(() => refuseUnsafePrune(session))),
  ]);
}

/** A child whose apply failed, or has yet to happen, looks just like one that is no longer wanted. */
function refuseUnsafePrune({ writes }: Session): void {
  // The prune itself counts as one pending write.
  if (writes.size > 1) throw new UsageError("ctx.prune: a write of this run is pending. Await it first.");
  if (writes.hasFailed)
    throw new Error("ctx.prune: a write of this run failed, so nothing is pruned until a run succeeds.");
}

/** Tries every write, whichever are refused. The first refusal is thrown at the end, so that the run is retried. */
export async function attemptAll(writes: readonly (() => Promise<unknown>)[]): Promise<void> {
  const failures: unknown[] = [];
  for (const write of writes) await write().catch((error: unknown) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}
