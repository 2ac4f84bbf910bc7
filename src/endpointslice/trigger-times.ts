import { readyCondition } from "./endpoints.js";
import type { StoredPod, StoredService } from "./options.js";

/** For each Pod's UID, when its readiness last changed. */
export type Transitions = ReadonlyMap<string, string>;

export function transitionsOf(pods: readonly StoredPod[]): Transitions {
  const transitions = new Map<string, string>();
  for (const pod of pods) {
    const time = readyCondition(pod)?.lastTransitionTime;
    if (time) transitions.set(pod.metadata.uid, time);
  }
  return transitions;
}

/**
 * When the oldest change that is not yet published happened, from which kube-proxy measures its latency.
 * The server writes all times in UTC and in one format, so they compare as text.
 */
export function triggerTimeOf(
  service: StoredService,
  now: Transitions,
  published: Transitions | undefined,
): string | undefined {
  if (!published) return service.metadata.creationTimestamp ?? undefined;
  let earliest: string | undefined;
  for (const [uid, time] of now) {
    if (time > (published.get(uid) ?? "") && (!earliest || time < earliest)) earliest = time;
  }
  return earliest;
}
