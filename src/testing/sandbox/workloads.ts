import type { Client } from "../../client/client.js";
import { formatTime, systemClock } from "../../core/clock.js";
import { ConflictError, NotFoundError } from "../../core/errors.js";
import { groupKindOf, type Kind, type ObjectOf } from "../../core/kind.js";
import { controllerOf, type KubeObject } from "../../core/object.js";
import { Deployment, ReplicaSet, StatefulSet } from "../../kinds/apps.js";
import { Pod } from "../../kinds/core.js";
import { type Busy, working } from "./busy.js";

type StoredPod = ObjectOf<typeof Pod>;
type Workload = ObjectOf<typeof Deployment> | ObjectOf<typeof ReplicaSet> | ObjectOf<typeof StatefulSet>;

const workloadKinds = [Deployment, ReplicaSet, StatefulSet];

export function isWorkload(kind: Pick<Kind, "apiVersion" | "kind">): boolean {
  return workloadKinds.some((workload) => groupKindOf(workload) === groupKindOf(kind));
}

/** Stands in for a kubelet. Resolves to whether any Pod was waiting. */
export async function markPodsRunning(client: Client, namespace: string): Promise<boolean> {
  const pods = await client.list(Pod, { namespace, fields: "status.phase=Pending" });
  const waiting = pods.filter(({ metadata }) => !metadata.deletionTimestamp);
  await Promise.all(waiting.map((pod) => markRunning(client, pod)));
  return waiting.length > 0;
}

async function markRunning(client: Client, { metadata, spec }: StoredPod): Promise<void> {
  const now = formatTime(systemClock.date());
  // Long enough ago for any minReadySeconds.
  const lastTransitionTime = formatTime(new Date(systemClock.date().getTime() - 3_600_000));
  const types = ["PodScheduled", "Initialized", "ContainersReady", "Ready"];
  const status = {
    phase: "Running",
    startTime: now,
    conditions: types.map((type) => ({ type, status: "True", lastTransitionTime })),
    containerStatuses: (spec?.containers ?? []).map(({ name, image = "" }) => ({
      name,
      image,
      imageID: "",
      ready: true,
      started: true,
      restartCount: 0,
      state: { running: { startedAt: now } },
    })),
  } as const;
  try {
    await client.patch(Pod, metadata, { merge: { status } }, { subresource: "status" });
  } catch (error) {
    if (!(error instanceof NotFoundError || error instanceof ConflictError)) throw error;
  }
}

/** The workloads of a namespace and their Pods, and which of them kube-controller-manager is still working on. */
export async function inspectWorkloads(
  client: Client,
  namespace: string,
): Promise<{ objects: KubeObject[]; busy: Busy[] }> {
  const [pods, ...lists] = await Promise.all([
    client.list(Pod, { namespace }),
    client.list(Deployment, { namespace }),
    client.list(ReplicaSet, { namespace }),
    client.list(StatefulSet, { namespace }),
  ]);
  const workloads: Workload[] = lists.flat();
  const childrenOf = <T extends KubeObject>(owner: KubeObject, candidates: readonly T[]) =>
    candidates.filter(
      ({ metadata }) => !metadata.deletionTimestamp && controllerOf(metadata)?.uid === owner.metadata.uid,
    );
  const podsOf = (workload: Workload) =>
    [workload, ...childrenOf(workload, workloads)].flatMap((owner) => childrenOf(owner, pods)).filter(isLive);
  const busy = workloads
    .filter((workload) => !workload.metadata.deletionTimestamp && !isAtRest(workload, podsOf(workload)))
    .map(({ kind, metadata }) => working(`kube-controller-manager is working on ${kind} ${metadata.name}`));
  return { objects: [...workloads, ...pods], busy };
}

/** Its status tells the truth about its Pods, and it has done all that it can until more of them are ready. */
function isAtRest(workload: Workload, pods: readonly StoredPod[]): boolean {
  const { metadata, spec, status } = workload;
  const wanted = spec?.replicas ?? 1;
  const ready = pods.filter(isReady).length;
  if (status?.observedGeneration !== metadata.generation) return false;
  if ((status?.replicas ?? 0) !== pods.length || (status?.readyReplicas ?? 0) !== ready) return false;
  if (status?.conditions?.some(({ type }) => type === "ReplicaFailure")) return true;
  switch (workload.kind) {
    case "ReplicaSet":
      return pods.length === wanted;
    case "StatefulSet":
      return ready < pods.length || pods.length === wanted;
    case "Deployment": {
      if (workload.spec?.paused) return true;
      const { updatedReplicas = 0, availableReplicas = 0 } = workload.status ?? {};
      if (ready === pods.length)
        return [ready, updatedReplicas, availableReplicas].every((n) => n === wanted);
      return pods.length >= wanted && (updatedReplicas > 0 || !canSurge(workload));
    }
  }
}

function canSurge({ spec }: ObjectOf<typeof Deployment>): boolean {
  return parseInt(String(spec?.strategy?.rollingUpdate?.maxSurge ?? 1)) > 0;
}

function isLive({ status }: StoredPod): boolean {
  return status?.phase !== "Succeeded" && status?.phase !== "Failed";
}

function isReady({ status }: StoredPod): boolean {
  return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;
}
