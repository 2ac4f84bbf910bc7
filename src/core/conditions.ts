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
  if (typeof reason !== "string" || !reasonPattern.test(reason)) {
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

/** Keeps other conditions and their order. `lastTransitionTime` moves only when the status does. */
export function withCondition(
  conditions: unknown,
  change: ConditionChange,
  { generation, now }: { generation: number | undefined; now: Date },
): unknown[] {
  const list: unknown[] = Array.isArray(conditions) ? conditions : [];
  const old = list.find((each): each is JsonObject => isRecord(each) && each.type === change.type);
  const since = old?.status === change.status ? old.lastTransitionTime : undefined;
  const updated = {
    ...old,
    ...change,
    observedGeneration: generation,
    lastTransitionTime: since ?? formatTime(now),
  };
  return old ? list.map((each) => (each === old ? updated : each)) : [...list, updated];
}
