import { conditionOf } from "../conditions.js";
import type { JsonObject } from "../json.js";
import {
  condition,
  failed,
  inProgress,
  isStale,
  ready,
  reasonOf,
  type Subject,
  unobserved,
  type Verdict,
} from "./verdict.js";

/** The rule for custom kinds. Like kstatus, it takes silence for ready, since many kinds never have a status. */
export function byConvention(subject: Subject): Verdict {
  const { status } = subject;
  // A run that fails or is paused leaves the status's generation behind, so a condition's own generation comes first.
  const holds = (type: string): JsonObject | undefined => {
    const found = condition(status, type);
    return found && !isStale(subject, found.observedGeneration === undefined ? status : found)
      ? found
      : undefined;
  };
  const stalled = holds("Stalled");
  if (stalled) return failed(reasonOf(stalled, "Stalled"), "is stalled");
  const reconciling = holds("Reconciling");
  if (reconciling) return inProgress(reasonOf(reconciling, "Reconciling"), "is being reconciled");

  const summary = conditionOf(status.conditions, "Ready") ?? conditionOf(status.conditions, "Available");
  const hasOldTrouble = condition(status, "Stalled") ?? condition(status, "Reconciling");
  if (hasOldTrouble || isStale(subject, status) || (summary && isStale(subject, summary))) {
    return condition(status, "Paused")
      ? inProgress("Paused", "is paused before its latest spec")
      : unobserved;
  }
  return !summary || summary.status === "True"
    ? ready
    : inProgress(reasonOf(summary, "NotReady"), "is not ready");
}
