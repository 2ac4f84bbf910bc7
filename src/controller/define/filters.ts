import type { InformerEvent } from "../../cache/informer.js";
import { jsonEqual } from "../../core/json.js";
import type { Logger } from "../../core/logger.js";
import { hasFinalizer, type KubeObject } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { maskThrown } from "../../core/secrets.js";
import { clustersMark, externalsMark, pausedAnnotation } from "../children/marks.js";

/** Whether an event should wake a run. */
export type Filter<T = KubeObject> = (event: InformerEvent<T>) => boolean;

function changed(field: "generation" | "labels" | "annotations"): Filter {
  return ({ object, previous, reason }) =>
    !previous || reason === "resync" || !jsonEqual(object.metadata[field], previous.metadata[field]);
}

/** Passes adds, resyncs and changes of the spec. A kind without a generation always passes. */
export const generationChanged: Filter = (event) =>
  event.object.metadata.generation === undefined || changed("generation")(event);

/** Passes adds, resyncs and changes of the labels. */
export const labelsChanged: Filter = changed("labels");

/** Passes adds, resyncs and changes of the annotations. */
export const annotationsChanged: Filter = changed("annotations");

/** Whether an entry's filters let an event through. They cannot hide a deletion. */
export function passesFilters(filters: readonly Filter[], event: InformerEvent, log: Logger): boolean {
  if (filters.length === 0 || event.type === "delete" || beginsDeletion(event)) return true;
  try {
    return filters.some((filter) => filter(event));
  } catch (thrown) {
    const err = maskThrown(thrown, event.object, event.previous);
    const { kind, metadata } = event.object;
    log.error({ err, kind, object: keyOf(metadata) }, "A filter failed, so the event counts");
    return true;
  }
}

export function beginsDeletion({ object, previous }: InformerEvent): boolean {
  return Boolean(object.metadata.deletionTimestamp) && !previous?.metadata.deletionTimestamp;
}

/** The part of a finalizer that filters objects. */
interface Chooser {
  readonly name: string;
  readonly when?: ((object: KubeObject) => unknown) | undefined;
}

/** Whether an object should have the finalizer. In plain JavaScript, `when` may well return a label's value. */
export function isChosenFor({ when }: Chooser, object: KubeObject): boolean {
  return !when || Boolean(when(object));
}

/** The settings that decide in which stage of its life cycle an object is. */
export interface StageRules {
  readonly finalizer?: Chooser | undefined;
  readonly pausable?: boolean | undefined;
  readonly name?: string;
  readonly away?: readonly unknown[];
  readonly externals?: readonly unknown[] | undefined;
}

/** Whether a change is to the record of an object's externals or of its clusters, or to the finalizer that goes with one. */
export function touchesRecords(rules: StageRules, { object, previous }: InformerEvent): boolean {
  const { name = "", externals = [], away = [] } = rules;
  if (!previous || externals.length + away.length === 0) return false;
  const marksOf = (state: KubeObject) =>
    [externalsMark(name), clustersMark(name)].map((mark) => [
      state.metadata.annotations?.[mark],
      hasFinalizer(state, mark),
    ]);
  return !jsonEqual(marksOf(object), marksOf(previous));
}

export function isPaused({ pausable }: StageRules, { metadata }: KubeObject): boolean {
  return pausable === true && metadata.annotations?.[pausedAnnotation] === "true";
}

/** Whether a change pauses or resumes an object. */
export function togglesPause(rules: StageRules, { object, previous }: InformerEvent): boolean {
  return previous !== undefined && isPaused(rules, object) !== isPaused(rules, previous);
}

/** Whether a change leaves an object with the finalizer though not chosen for it, or the other way round. */
export function upsetsFinalizer({ finalizer }: StageRules, { object, previous }: InformerEvent): boolean {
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
