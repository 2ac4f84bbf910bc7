// When Kubernetes' Job controller has done all that it can until a Pod starts or ends.
import type { ObjectOf } from "../../core/kind.js";
import type { Job } from "../../kinds/batch.js";
import { hasEnded, isReady, type StoredPod } from "../kubelet/pod-status.js";

export type StoredJob = ObjectOf<typeof Job>;

const longestBackoffMs = 10 * 60_000;

/** The controller keeps this finalizer on a Pod until it has counted the Pod's end. */
export function isTracked({ metadata }: StoredPod): boolean {
  return metadata.finalizers?.includes("batch.kubernetes.io/job-tracking") ?? false;
}

export function isActive(pod: StoredPod): boolean {
  return !hasEnded(pod) && !pod.metadata.deletionTimestamp;
}

export function isFinished(job: StoredJob): boolean {
  return has(job, "Complete") || has(job, "Failed");
}

export function isManagedElsewhere({ spec }: StoredJob): boolean {
  return spec?.managedBy !== undefined && spec.managedBy !== "kubernetes.io/job-controller";
}

/**
 * `pods` are all that the Job controls. The verdict is "short" if its status is true but it lacks Pods, which it is
 * either about to make or unable to.
 */
export function judgeJob(job: StoredJob, pods: readonly StoredPod[], now: Date): "rests" | "busy" | "short" {
  if (isManagedElsewhere(job)) return "rests";
  if (isFinished(job)) return pods.some(isTracked) ? "busy" : "rests";
  if (!isStatusTrue(job, pods)) return "busy";

  const { spec, status } = job;
  const { active = 0, succeeded = 0, failed = 0, terminating = 0 } = status ?? {};
  const { parallelism = 1, completions, suspend = false } = spec ?? {};
  // Its last condition comes only when no Pod is left that is stopping.
  if (has(job, "FailureTarget") || has(job, "SuccessCriteriaMet")) return terminating > 0 ? "rests" : "busy";
  if (suspend !== has(job, "Suspended")) return "busy";
  if (suspend) return active === 0 ? "rests" : "busy";
  if (!status?.startTime) return "busy";

  // Without a number of completions, the first success ends the making of Pods.
  const openEnded = succeeded > 0 ? active : Infinity;
  const left = completions === undefined ? openEnded : completions - succeeded - count(status.failedIndexes);
  const wanted = Math.min(parallelism, left);
  if (left <= 0 || active > wanted) return "busy";
  if (active + (replacesOnlyFailed(job) ? terminating : 0) >= wanted) return "rests";
  // A backoff lasts 10 s or more, so it counts as a timer. The Pods that the test kit fails are dated to cause none.
  return failed > pods.filter((pod) => hasFailedLongAgo(pod, now)).length ? "rests" : "short";
}

function isStatusTrue(job: StoredJob, pods: readonly StoredPod[]): boolean {
  const { active = 0, ready = 0, terminating, uncountedTerminatedPods: uncounted } = job.status ?? {};
  const running = pods.filter(isActive);
  const stopping = pods.filter((pod) => !isActive(pod) && !hasEnded(pod));
  const isDueToBeCounted = (pod: StoredPod) => (replacesOnlyFailed(job) ? hasEnded(pod) : !isActive(pod));
  return (
    active === running.length &&
    ready === running.filter(isReady).length &&
    (terminating ?? stopping.length) === stopping.length &&
    !uncounted?.succeeded?.length &&
    !uncounted?.failed?.length &&
    !pods.some((pod) => isTracked(pod) && isDueToBeCounted(pod))
  );
}

function replacesOnlyFailed({ spec }: StoredJob): boolean {
  return spec?.podReplacementPolicy === "Failed";
}

function hasFailedLongAgo({ status }: StoredPod, now: Date): boolean {
  const finishedAt = status?.containerStatuses?.[0]?.state?.terminated?.finishedAt ?? "";
  return status?.phase === "Failed" && Date.parse(finishedAt) < now.getTime() - longestBackoffMs;
}

function has({ status }: StoredJob, type: string): boolean {
  return status?.conditions?.some((each) => each.type === type && each.status === "True") ?? false;
}

/** How many indexes a text such as "1,3-5" names. */
function count(indexes = ""): number {
  const ranges = indexes.split(",").filter(Boolean);
  return ranges.reduce((sum, range) => {
    const [first = 0, last = first] = range.split("-").map(Number);
    return sum + last - first + 1;
  }, 0);
}
