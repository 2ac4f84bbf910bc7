// Whether kube-controller-manager has done what it can for a namespace's workloads, their Pods and their claims.
import type { Client } from "../../client/client.js";
import { systemClock } from "../../core/clock.js";
import { groupKindOf, type Kind, type ObjectOf } from "../../core/kind.js";
import { controllerOf, type KubeObject } from "../../core/object.js";
import { Deployment, ReplicaSet, StatefulSet } from "../../kinds/apps.js";
import { Job } from "../../kinds/batch.js";
import { Event, PersistentVolumeClaim, Pod } from "../../kinds/core.js";
import { runsController } from "../control-plane/flags.js";
import { hasEnded, isReady, type StoredPod } from "../kubelet/pod-status.js";
import { type Busy, working } from "./busy.js";
import { awaitsRelease } from "./claims.js";
import { isTracked, judgeJob } from "./job-rest.js";
import { type PodSite, stoppingPods } from "./pods.js";

type Workload = ObjectOf<typeof Deployment> | ObjectOf<typeof ReplicaSet> | ObjectOf<typeof StatefulSet>;

const inspectedKinds = [Deployment, ReplicaSet, StatefulSet, Job, PersistentVolumeClaim];

export function isInspected(kind: Pick<Kind, "apiVersion" | "kind">): boolean {
  return inspectedKinds.some((inspected) => groupKindOf(inspected) === groupKindOf(kind));
}

/** Gives the objects too, for the garbage collector's check. `controllers` are those of kube-controller-manager. */
export async function inspectWorkloads(
  { client, namespace, kubelet }: PodSite,
  controllers: readonly string[] | undefined,
): Promise<{ objects: KubeObject[]; busy: Busy[] }> {
  const [pods, jobs, claims, ...lists] = await Promise.all([
    client.list(Pod, { namespace }),
    client.list(Job, { namespace }),
    client.list(PersistentVolumeClaim, { namespace }),
    client.list(Deployment, { namespace }),
    client.list(ReplicaSet, { namespace }),
    client.list(StatefulSet, { namespace }),
  ]);
  const workloads: Workload[] = lists.flat();
  const isStaying = ({ metadata }: KubeObject) => !metadata.deletionTimestamp;
  const isOf = (owner: KubeObject) => (child: KubeObject) =>
    controllerOf(child.metadata)?.uid === owner.metadata.uid;
  const podsOf = (workload: Workload) =>
    [workload, ...workloads.filter(isOf(workload)).filter(isStaying)]
      .flatMap((owner) => pods.filter(isOf(owner)))
      .filter((pod) => isStaying(pod) && !hasEnded(pod));

  const due: KubeObject[] = [];
  /** These lack Pods, and rest only if they have tried to make one and failed. */
  const short: KubeObject[] = [];
  for (const workload of workloads.filter(isStaying)) {
    if (!isAtRest(workload, podsOf(workload))) due.push(workload);
    else if (workload.kind === "StatefulSet" && mayMakePod(workload, podsOf(workload))) short.push(workload);
  }
  if (runsController(controllers, "job")) {
    for (const job of jobs.filter(isStaying)) {
      const verdict = judgeJob(job, pods.filter(isOf(job)), systemClock.date());
      if (verdict !== "rests") (verdict === "short" ? short : due).push(job);
    }
    due.push(...pods.filter((pod) => isTracked(pod) && !jobs.some((job) => isOf(job)(pod))));
  }
  if (runsController(controllers, "pvc-protection"))
    due.push(...claims.filter((claim) => awaitsRelease(claim, pods)));
  for (const owner of short) if (!(await whyNoPods(client, owner))) due.push(owner);

  const busy = due.map(({ kind, metadata }) =>
    working(`kube-controller-manager is working on ${kind} ${metadata.name}`),
  );
  return {
    objects: [...workloads, ...jobs, ...claims, ...pods],
    busy: [...busy, ...stoppingPods(pods, kubelet)],
  };
}

/** Why a Job or a StatefulSet could not make a Pod, if it has failed to. They tell that only in an Event. */
export async function whyNoPods(client: Client, { metadata }: KubeObject): Promise<string | undefined> {
  const fields = { "involvedObject.uid": metadata.uid, reason: "FailedCreate" };
  return (await client.list(Event, { namespace: metadata.namespace, fields })).at(-1)?.message;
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
      return (ready < pods.length || pods.length === wanted) && isUpdateAtRest(workload, pods);
    case "Deployment": {
      if (workload.spec?.paused) return true;
      const { updatedReplicas = 0, availableReplicas = 0 } = workload.status ?? {};
      if (ready === pods.length)
        return [ready, updatedReplicas, availableReplicas].every((n) => n === wanted);
      return pods.length >= wanted && (updatedReplicas > 0 || !canSurge(workload));
    }
  }
}

/** Its count of updated Pods is true, and a rolling update is not about to delete the next one. */
function isUpdateAtRest({ spec, status }: ObjectOf<typeof StatefulSet>, pods: readonly StoredPod[]): boolean {
  const outdated = pods.filter(
    ({ metadata }) => metadata.labels?.["controller-revision-hash"] !== status?.updateRevision,
  );
  if ((status?.updatedReplicas ?? 0) !== pods.length - outdated.length) return false;
  if (spec?.updateStrategy?.type === "OnDelete" || (status?.availableReplicas ?? 0) < pods.length)
    return true;
  const firstToUpdate = (spec?.ordinals?.start ?? 0) + (spec?.updateStrategy?.rollingUpdate?.partition ?? 0);
  return outdated.every((pod) => ordinalOf(pod) < firstToUpdate);
}

/** Whether a Pod is missing whose turn has come. In order, that is when all before it are ready. */
function mayMakePod({ spec }: ObjectOf<typeof StatefulSet>, pods: readonly StoredPod[]): boolean {
  const byOrdinal = new Map(pods.map((pod) => [ordinalOf(pod), pod]));
  const start = spec?.ordinals?.start ?? 0;
  for (let ordinal = start; ordinal < start + (spec?.replicas ?? 1); ordinal++) {
    const pod = byOrdinal.get(ordinal);
    if (!pod) return true;
    if (!isReady(pod) && spec?.podManagementPolicy !== "Parallel") return false;
  }
  return false;
}

function ordinalOf({ metadata: { name } }: StoredPod): number {
  return Number(name.slice(name.lastIndexOf("-") + 1));
}

function canSurge({ spec }: ObjectOf<typeof Deployment>): boolean {
  return parseInt(String(spec?.strategy?.rollingUpdate?.maxSurge ?? 1)) > 0;
}
