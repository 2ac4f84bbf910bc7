/*
 * What the rules of `readiness` are written with. An object may hold any JSON at any place, so the rules read it
 * through these functions, which never throw.
 */
import { conditionOf, isReason } from "../conditions.js";
import { isRecord, type JsonObject } from "../json.js";

/** An object's main parts. One that is absent, or is no record, is empty. */
export interface Subject {
  readonly object: JsonObject;
  readonly metadata: JsonObject;
  readonly spec: JsonObject;
  readonly status: JsonObject;
}

export interface Verdict {
  readonly state: "Ready" | "InProgress" | "Failed" | "Terminating";
  readonly reason: string;
  /**
   * What the message says after the object's name. It holds no count and no other party's message: those keep
   * changing, and each change would cost the caller a status write.
   */
  readonly phrase: string;
}

export type Rule = (subject: Subject) => Verdict;

export const ready: Verdict = { state: "Ready", reason: "Ready", phrase: "is ready" };
export const terminating: Verdict = {
  state: "Terminating",
  reason: "Terminating",
  phrase: "is being deleted",
};
export const unobserved = inProgress("NotObserved", "is waiting for its controller to see its latest spec");

export function inProgress(reason: string, phrase: string): Verdict {
  return { state: "InProgress", reason, phrase };
}

export function failed(reason: string, phrase: string): Verdict {
  return { state: "Failed", reason, phrase };
}

/** The reason that a condition or a status gives, if a condition of ours may have it too. */
export function reasonOf(source: JsonObject | undefined, fallback: string): string {
  return isReason(source?.reason) ? source.reason : fallback;
}

export function record(value: unknown): JsonObject {
  return isRecord(value) ? value : {};
}

export function records(value: unknown): JsonObject[] {
  return Array.isArray(value) ? value.filter(isRecord) : [];
}

/** The server leaves out a count of 0. What is no count gives NaN, which satisfies no comparison. */
export function count(value: unknown, absent = 0): number {
  if (value === undefined) return absent;
  return typeof value === "number" && value >= 0 ? value : NaN;
}

export function hasText(value: unknown): boolean {
  return typeof value === "string" && value !== "";
}

/** The condition of a type, if it is in the given state. */
export function condition(status: JsonObject, type: string, state = "True"): JsonObject | undefined {
  const found = conditionOf(status.conditions, type);
  return found?.status === state ? found : undefined;
}

/** Whether a status or a condition says that it is about the present spec. A few kinds give the number as text. */
export function isCurrent(
  { metadata: { generation } }: Subject,
  { observedGeneration }: JsonObject,
): boolean {
  return (
    typeof generation === "number" && [generation, `${generation}`].some((g) => g === observedGeneration)
  );
}

/** Whether a status or a condition says that it is about another spec. One that does not say is taken at its word. */
export function isStale(subject: Subject, report: JsonObject): boolean {
  const canTell = subject.metadata.generation !== undefined && report.observedGeneration !== undefined;
  return canTell && !isCurrent(subject, report);
}

/** The rule for a kind that is ready while one condition is true. */
export function whileTrue(type: string, fallbackReason: string, phrase: string): Rule {
  return ({ status }) =>
    condition(status, type)
      ? ready
      : inProgress(reasonOf(conditionOf(status.conditions, type), fallbackReason), phrase);
}
