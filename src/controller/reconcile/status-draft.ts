import { type ConditionChange, conditionOf, withCondition } from "../../core/conditions.js";
import { isRecord, jsonEqual, type JsonObject, ownField } from "../../core/json.js";

export function statusOf(object: object): JsonObject {
  return "status" in object && isRecord(object.status) ? object.status : {};
}

/** A status without the times of its conditions, which are new in every run for as long as the server drops them. */
export function withoutTimes({ conditions, ...fields }: JsonObject): JsonObject {
  const untimed = (each: unknown) => (isRecord(each) ? { ...each, lastTransitionTime: undefined } : each);
  return { ...fields, conditions: Array.isArray(conditions) ? conditions.map(untimed) : conditions };
}

/** The fields and conditions that a run has set, and that are not stored yet. */
export class StatusDraft {
  /** A field's value is plain JSON, or `undefined` to remove it. */
  readonly fields: Map<string, unknown>;
  readonly conditions: Map<string, ConditionChange>;

  constructor(from?: StatusDraft) {
    this.fields = new Map(from?.fields);
    this.conditions = new Map(from?.conditions);
  }

  /** Drops what has been stored, except for what the run has set again meanwhile. */
  subtract(stored: StatusDraft): void {
    for (const [name, value] of stored.fields) if (this.fields.get(name) === value) this.fields.delete(name);
    for (const [type, change] of stored.conditions)
      if (this.conditions.get(type) === change) this.conditions.delete(type);
  }

  /**
   * A status with these changes on top. Another party's kind may have no place for a condition's generation, and
   * may drop an empty message. Neither is a difference, or every restart would write each object again.
   */
  over(status: JsonObject, stamp: Parameters<typeof withCondition>[2], isOwnKind: boolean): JsonObject {
    const result = { ...status, ...Object.fromEntries(this.fields) };
    for (const change of this.conditions.values()) {
      const old = conditionOf(result.conditions, change.type);
      const isStored =
        !isOwnKind &&
        saySame(old, change) &&
        (old?.observedGeneration ?? stamp.generation) === stamp.generation;
      if (!isStored) result.conditions = withCondition(result.conditions, change, stamp);
    }
    return result;
  }

  /** A status in which the fields and conditions of this draft have the values that they have in another. */
  copied(from: JsonObject, into: JsonObject): JsonObject {
    const isDrafted = (condition: unknown) =>
      isRecord(condition) && this.conditions.has(String(condition.type));
    const conditions = [
      ...[into.conditions ?? []].flat().filter((each) => !isDrafted(each)),
      ...[from.conditions ?? []].flat().filter(isDrafted),
    ];
    const fields = [...this.fields.keys()].map((name) => [name, ownField(from, name)] as const);
    return { ...into, ...(this.conditions.size > 0 && { conditions }), ...Object.fromEntries(fields) };
  }

  /**
   * The first field or condition in the draft that somebody else has given another value since the run looked.
   * What the run decided about it rests on a value that is gone.
   */
  contested(seen: JsonObject, now: JsonObject): string | undefined {
    for (const [name, wanted] of this.fields) {
      const [before, after] = [ownField(seen, name), ownField(now, name)];
      if (!jsonEqual(before, after) && !jsonEqual(after, wanted)) return `status.${name}`;
    }
    for (const [type, wanted] of this.conditions) {
      const [before, after] = [conditionOf(seen.conditions, type), conditionOf(now.conditions, type)];
      if (!saySame(before, after) && !saySame(after, wanted)) return `the condition ${type}`;
    }
    return undefined;
  }
}

type Statement = Partial<Record<"status" | "reason" | "message", unknown>> | undefined;

function saySame(one: Statement, other: Statement): boolean {
  return (
    one?.status === other?.status &&
    one?.reason === other?.reason &&
    (one?.message ?? "") === (other?.message ?? "")
  );
}
