import { formatTime } from "./clock.js";
import { UsageError } from "./errors.js";
import { isRecord, type JsonObject } from "./json.js";
import { isQualifiedName } from "./labels.js";

export interface ConditionChange {
  readonly type: string;
  readonly status: "True" | "False" | "Unknown";
  readonly reason: string;
  readonly message: string;
}

const longestMessage = 32_768;
const reasonPattern = /^[A-Za-z]([A-Za-z0-9_,:]{0,1022}[A-Za-z0-9_])?$/;
const statuses = new Map<unknown, ConditionChange["status"]>([
  [true, "True"],
  [false, "False"],
  ["Unknown", "Unknown"],
]);

/** Whether the server accepts a value as the reason of a standard condition. */
export function isReason(value: unknown): value is string {
  return typeof value === "string" && reasonPattern.test(value);
}

/** Checks a condition at the call, where the mistake is, and not when the server refuses the whole status. */
export function conditionChange(
  type: unknown,
  status: unknown,
  reason: unknown,
  message: unknown = "",
): ConditionChange {
  const invalid = (what: string, value: unknown, remedy: string) =>
    new UsageError(`setCondition: the ${what} is ${JSON.stringify(value)}. ${remedy}.`);
  const text = statuses.get(status);
  if (typeof type !== "string" || !isQualifiedName(type))
    throw invalid("type", type, 'Write it like "Ready"');
  if (!text) throw invalid("status", status, 'Use true, false or "Unknown"');
  if (!isReason(reason)) {
    throw invalid(
      "reason",
      reason,
      'Use one CamelCase word, like "SecretMissing", and put prose in the message',
    );
  }
  if (typeof message !== "string") throw new UsageError("setCondition: the message must be a string.");
  const clipped = Buffer.from(message)
    .subarray(0, longestMessage - 3)
    .toString();
  return { type, status: text, reason, message: clipped };
}

/** The condition of one type in a status's `conditions`, which in another party's kind may hold anything. */
export function conditionOf(conditions: unknown, type: string): JsonObject | undefined {
  const list: unknown[] = Array.isArray(conditions) ? conditions : [];
  return list.find((each): each is JsonObject => isRecord(each) && each.type === type);
}

/** What a condition is taken to be in a kind whose status has no type. */
interface UntypedCondition {
  readonly type: string;
  readonly status?: string | undefined;
  readonly reason?: string | undefined;
  readonly message?: string | undefined;
  readonly observedGeneration?: number | undefined;
  readonly lastTransitionTime?: string | undefined;
}

/** The type of one field of an object. */
type Field<T, Name extends string> = unknown extends T
  ? unknown
  : T extends object
    ? T[Name & keyof T]
    : never;
/** The type of a list's items. */
type Item<List> = unknown extends List
  ? UntypedCondition
  : List extends readonly (infer Each)[]
    ? Each
    : never;

/**
 * Gives the condition of one type in an object's status, or `undefined`. It has the type that the object's kind gives
 * its conditions. The condition is given as it is stored, whether it is true or false, and whichever generation it
 * describes.
 */
export function findCondition<T extends { readonly metadata: object }>(
  object: T | undefined,
  type: string,
): Item<Field<Field<T, "status">, "conditions">> | undefined;
export function findCondition(object: unknown, type: string): unknown {
  if (typeof type !== "string") {
    throw new UsageError(
      'findCondition: give the object and then a type, as in findCondition(pod, "Ready").',
    );
  }
  return isRecord(object) && isRecord(object.status)
    ? conditionOf(object.status.conditions, type)
    : undefined;
}

/** Keeps other conditions and their order. `lastTransitionTime` moves only when the status does. */
export function withCondition(
  conditions: unknown,
  change: ConditionChange,
  { generation, now }: { generation: number | undefined; now: Date },
): unknown[] {
  const list: unknown[] = Array.isArray(conditions) ? conditions : [];
  const old = conditionOf(list, change.type);
  const since = old?.status === change.status ? old.lastTransitionTime : undefined;
  const updated = {
    ...old,
    ...change,
    observedGeneration: generation,
    lastTransitionTime: since ?? formatTime(now),
  };
  return old ? list.map((each) => (each === old ? updated : each)) : [...list, updated];
}
