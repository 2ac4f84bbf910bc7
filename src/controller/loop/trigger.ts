import type { InformerEvent } from "../../cache/informer.js";
import type { Cause, ObjectRef, Relation } from "../../core/cause.js";
import { groupKindOf } from "../../core/kind.js";
import { keyOf, type KubeObject } from "../../core/object.js";
import { changedFields, type FieldPath, formatPath } from "./changed-fields.js";

export interface Change {
  readonly type: "change";
  readonly relation: Relation;
  readonly event: InformerEvent;
}

/** A cause in the form in which it arrives. Fields are compared only if a run comes of it. */
export type Trigger = Change | Exclude<Cause, { relation: Relation }>;

export function triggerOf(relation: Relation, event: InformerEvent): Trigger {
  if (event.reason === "initial") return { type: "start" };
  return event.reason === "resync" ? { type: "resync" } : { type: "change", relation, event };
}

export function fieldsOf({ previous, object }: InformerEvent): FieldPath[] {
  return previous ? changedFields(previous, object) : [];
}

export function causeOf(trigger: Trigger): Cause {
  if (trigger.type !== "change") return trigger;
  const { relation, event } = trigger;
  return {
    type: event.type,
    relation,
    object: objectRefOf(event.object),
    fields: fieldsOf(event).map(formatPath),
  };
}

export function objectRefOf({ apiVersion, kind, metadata: { namespace, name } }: KubeObject): ObjectRef {
  return { apiVersion, kind, ...(namespace && { namespace }), name };
}

/** Names an object among those of all kinds, as in `Deployment.apps default/web`. */
export function idOf(ref: ObjectRef): string {
  return `${groupKindOf(ref)} ${keyOf(ref)}`;
}
