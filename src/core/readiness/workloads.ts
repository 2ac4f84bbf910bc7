/* The readiness of Pods, and of the kinds that make them. */
import { conditionOf } from "../conditions.js";
import type { JsonObject } from "../json.js";
import {
  condition,
  count,
  failed,
  inProgress,
  isCurrent,
  isStale,
  ready,
  reasonOf,
  record,
  records,
  type Subject,
  unobserved,
  type Verdict,
} from "./verdict.js";

/** One verdict covers a rollout from the write of the spec to the last Pod, so that its steps cost no status writes. */
const waitingForPods = inProgress("WaitingForPods", "is waiting for its Pods to be up to date and available");
const podsOutdated = inProgress("PodsOutdated", "has outdated Pods, which are replaced only when deleted");

export function deployment(subject: Subject): Verdict {
  const { spec, status } = subject;
  if (!isCurrent(subject, status)) return waitingForPods;
  const isUpdated = count(status.updatedReplicas) === wantedBy(spec);
  if (isUpdated && hasItsPods(subject) && !condition(status, "Available", "False")) return ready;
  if (conditionOf(status.conditions, "Progressing")?.reason === "ProgressDeadlineExceeded") {
    return failed("ProgressDeadlineExceeded", "has made no progress within its deadline");
  }
  if (spec.paused === true && !isUpdated)
    return inProgress("Paused", "is paused before the end of a rollout");
  return replicaFailure(status) ?? waitingForPods;
}

/** A ReplicationController has the same status. */
export function replicaSet(subject: Subject): Verdict {
  if (!isCurrent(subject, subject.status)) return waitingForPods;
  return replicaFailure(subject.status) ?? (hasItsPods(subject) ? ready : waitingForPods);
}

/** This counts updated Pods and does not wait for `currentRevision`, which need not move under `OnDelete`. */
export function statefulSet(subject: Subject): Verdict {
  const { spec, status } = subject;
  if (!isCurrent(subject, status) || !hasItsPods(subject)) return waitingForPods;
  const strategy = record(spec.updateStrategy);
  const updated = count(status.updatedReplicas);
  if (updated >= wantedBy(spec) - count(record(strategy.rollingUpdate).partition)) return ready;
  // A Pod that is being deleted can still count as ready, but it counts towards neither revision.
  const isAtRest =
    status.currentRevision !== status.updateRevision &&
    count(status.currentReplicas) + updated === wantedBy(spec);
  return strategy.type === "OnDelete" && isAtRest ? podsOutdated : waitingForPods;
}

export function daemonSet(subject: Subject): Verdict {
  const { spec, status } = subject;
  const wanted = count(status.desiredNumberScheduled, NaN);
  const counts = [status.currentNumberScheduled, status.numberReady, status.numberAvailable];
  if (!isCurrent(subject, status) || !counts.every((each) => count(each) >= wanted)) return waitingForPods;
  if (count(status.updatedNumberScheduled) >= wanted) return ready;
  return record(spec.updateStrategy).type === "OnDelete" ? podsOutdated : waitingForPods;
}

export function job({ spec, status }: Subject): Verdict {
  // FailureTarget comes first, while the Job's Pods are being stopped, and Failed always follows.
  const failure = condition(status, "Failed") ?? condition(status, "FailureTarget");
  if (failure) return failed(reasonOf(failure, "JobFailed"), "has failed");
  if (condition(status, "Complete")) return ready;
  return spec.suspend === true
    ? inProgress("Suspended", "is suspended")
    : inProgress("NotFinished", "has not finished");
}

export function pod(subject: Subject): Verdict {
  const { status } = subject;
  if (status.phase === "Succeeded") return ready;
  if (status.phase === "Failed") return failed(reasonOf(status, "PodFailed"), "has failed");
  if (isStale(subject, status)) return unobserved;
  if (status.phase === "Running" && condition(status, "Ready")) return podResize(status) ?? ready;

  const containers = [...records(status.initContainerStatuses), ...records(status.containerStatuses)];
  const waitsFor = (...reasons: unknown[]) =>
    containers.some(({ state }) => reasons.includes(record(record(state).waiting).reason));
  // Between two back-offs, a container that keeps crashing is shown as terminated.
  const hasCrashedAgain = ({ state, restartCount }: JsonObject) =>
    count(restartCount) > 0 && count(record(record(state).terminated).exitCode) > 0;
  if (waitsFor("CrashLoopBackOff") || containers.some(hasCrashedAgain)) {
    return failed("CrashLoopBackOff", "has a container that keeps crashing");
  }
  if (waitsFor("InvalidImageName")) return failed("InvalidImageName", "names an invalid image");
  if (waitsFor("ErrImagePull", "ImagePullBackOff"))
    return inProgress("ImagePullBackOff", "cannot pull an image");
  if (waitsFor("CreateContainerConfigError")) {
    return inProgress("CreateContainerConfigError", "cannot configure a container");
  }
  const unscheduled = condition(status, "PodScheduled", "False");
  if (unscheduled) return inProgress(reasonOf(unscheduled, "Unschedulable"), "is waiting for a Node");
  return inProgress("PodNotReady", "is not ready");
}

function podResize(status: JsonObject): Verdict | undefined {
  const resize = condition(status, "PodResizePending") ?? condition(status, "PodResizeInProgress");
  if (resize?.reason === "Infeasible") return failed("ResizeInfeasible", "cannot be resized on its Node");
  return resize && inProgress("Resizing", "is being resized");
}

function wantedBy(spec: JsonObject): number {
  return count(spec.replicas, 1);
}

/** Whether there are exactly as many Pods as are wanted, and all have been ready for `minReadySeconds`. */
function hasItsPods({ spec, status }: Subject): boolean {
  const counts = [status.replicas, status.readyReplicas, status.availableReplicas];
  return counts.every((each) => count(each) === wantedBy(spec));
}

/** This is no failure for good: the usual cause is a full quota, and Kubernetes keeps trying. */
function replicaFailure(status: JsonObject): Verdict | undefined {
  const failure = condition(status, "ReplicaFailure");
  return failure && inProgress(reasonOf(failure, "ReplicaFailure"), "cannot create or delete its Pods");
}
