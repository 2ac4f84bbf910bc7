import type { InformerEvent } from "../../cache/informer.js";
import type { Logger } from "../../core/logger.js";
import { hasFinalizer, keyOf, type KubeObject } from "../../core/object.js";
import type { Declaration } from "../declaration.js";
import { type Finalizer, isChosenFor } from "../definition.js";

/** Whether an entry's filters let an event through. They cannot hide a deletion. */
export function passesFilters({ filters }: Declaration, event: InformerEvent, log: Logger): boolean {
  if (filters.length === 0 || event.type === "delete" || beginsDeletion(event)) return true;
  try {
    return filters.some((filter) => filter(event));
  } catch (err) {
    const { kind, metadata } = event.object;
    log.error({ err, kind, object: keyOf(metadata) }, "A filter failed, so the event counts");
    return true;
  }
}

export function beginsDeletion({ object, previous }: InformerEvent): boolean {
  return Boolean(object.metadata.deletionTimestamp) && !previous?.metadata.deletionTimestamp;
}

/** Whether a change leaves an object with the finalizer though not chosen for it, or the other way round. */
export function upsetsFinalizer(
  finalizer: Finalizer | undefined,
  { object, previous }: InformerEvent,
): boolean {
  if (!finalizer || !previous || object.metadata.deletionTimestamp) return false;
  const isChosen = (state: KubeObject) => isChosenFor(finalizer, state);
  const has = (state: KubeObject) => hasFinalizer(state, finalizer.name);
  try {
    const hasChanged = has(object) !== has(previous) || isChosen(object) !== isChosen(previous);
    return hasChanged && has(object) !== isChosen(object);
  } catch {
    // The run asks again, and reports the error.
    return true;
  }
}
