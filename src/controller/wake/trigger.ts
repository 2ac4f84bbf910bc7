import type { InformerEvent } from "../../cache/informer.js";
import type { Cause, Relation } from "../../core/cause.js";
import { objectRefOf } from "../../core/refs.js";
import { changedFields, type FieldPath, formatPath } from "./changed-fields.js";

/** What is kept of an event while its key waits. The event itself would keep two whole states of its object. */
interface EventSummary {
  readonly type: InformerEvent["type"];
  readonly object: ReturnType<typeof objectRefOf>;
  readonly fields: readonly FieldPath[];
  readonly hasNewGeneration: boolean;
}

export interface Change {
  readonly type: "change";
  readonly relation: Relation;
  readonly event: EventSummary;
}

/** Why a key is woken. It becomes a `Cause` if a run comes of it. */
export type Trigger = Change | Exclude<Cause, { relation: Relation }>;

/** One event may wake thousands of keys, which share its summary. */
const summaries = new WeakMap<InformerEvent, EventSummary>();

export function triggerOf(relation: Relation, event: InformerEvent, cluster?: string): Trigger {
  if (event.reason === "initial") return { type: "start" };
  if (event.reason === "resync") return { type: "resync" };
  let summary = summaries.get(event);
  if (!summary) summaries.set(event, (summary = summarise(event, cluster)));
  return { type: "change", relation, event: summary };
}

function summarise({ type, object, previous }: InformerEvent, cluster: string | undefined): EventSummary {
  return {
    type,
    object: { ...objectRefOf(object), ...(cluster && { cluster }) },
    fields: previous ? changedFields(previous, object) : [],
    hasNewGeneration: object.metadata.generation !== previous?.metadata.generation,
  };
}

export function causeOf(trigger: Trigger): Cause {
  if (trigger.type !== "change") return trigger;
  const { relation, event } = trigger;
  return { type: event.type, relation, object: { ...event.object }, fields: event.fields.map(formatPath) };
}
