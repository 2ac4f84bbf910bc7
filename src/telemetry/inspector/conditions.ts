// An object's conditions are written by anyone, and a kind without a schema can hold anything in them.
import { isRecord } from "../../core/json.js";
import type { KubeObject } from "../../core/object.js";
import type { Condition } from "./model.js";
import { shorten } from "./wording.js";

const mostConditions = 32;
const longestWord = 200;
const longestMessage = 1000;
/** Kubernetes' own limit on a condition's message. Masking a longer one at each refresh would cost too much. */
const longestMasked = 32_768;

type Mask = (text: string) => string;

/** The first conditions of an object, of bounded length. */
export function conditionsOf(object: KubeObject | undefined, mask: Mask): Condition[] {
  return recordsIn(object)
    .slice(0, mostConditions)
    .map(({ type, status, reason, message, observedGeneration }) => ({
      isOutdated:
        typeof observedGeneration === "number" && observedGeneration < (object?.metadata.generation ?? 0),
      type: shorten(textOf(type), longestWord),
      status: shorten(textOf(status), longestWord),
      reason: masked(reason, longestWord, mask),
      message: masked(message, longestMessage, mask),
    }));
}

export function isUnready(object: KubeObject | undefined): boolean {
  return unreadyRecord(object) !== undefined;
}

/** The reason and message of a `Ready` condition that is not `True`. */
export function whyUnready(object: KubeObject | undefined, mask: Mask): string {
  const { reason, message } = unreadyRecord(object) ?? {};
  return [masked(reason, longestWord, mask), masked(message, longestMessage, mask)]
    .filter(Boolean)
    .join(": ");
}

function masked(value: unknown, length: number, mask: Mask): string {
  const text = textOf(value);
  // It cannot be cut first, as the cut might halve a value that the mask would then miss.
  return text.length > longestMasked ? "(too long to show)" : text && shorten(mask(text), length);
}

function unreadyRecord(object: KubeObject | undefined): Record<string, unknown> | undefined {
  return recordsIn(object).find(({ type, status }) => type === "Ready" && status !== "True");
}

function recordsIn(object: KubeObject | undefined): Record<string, unknown>[] {
  const conditions = object && "status" in object && isRecord(object.status) && object.status.conditions;
  return Array.isArray(conditions) ? conditions.filter(isRecord) : [];
}

function textOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}
