// What a scheduler and a kubelet would write about a Pod.
import type { Client } from "../../client/client.js";
import { formatTime, systemClock } from "../../core/clock.js";
import { ApiError, ConflictError, NotFoundError } from "../../core/errors.js";
import type { ObjectOf } from "../../core/kind.js";
import { Pod } from "../../kinds/core.js";

export type StoredPod = ObjectOf<typeof Pod>;

export function hasEnded({ status }: StoredPod): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}

export function isReady({ status }: StoredPod): boolean {
  return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;
}

/** Another party may change, delete or replace an object at any moment. Whoever waits looks again. */
export function unlessOvertaken(error: unknown): void {
  if (error instanceof NotFoundError || error instanceof ConflictError) return;
  if (error instanceof ApiError && error.message.includes("metadata.uid")) return;
  throw error;
}

export async function bindPod(client: Client, { metadata }: StoredPod, nodeName: string): Promise<void> {
  const { name, namespace, uid } = metadata;
  const body = { metadata: { name, uid }, target: { kind: "Node", name: nodeName } };
  await client
    .request(`/api/v1/namespaces/${namespace}/pods/${name}/binding`, { method: "POST", body })
    .catch(unlessOvertaken);
}

export function startPod(client: Client, pod: StoredPod): Promise<void> {
  const now = formatTime(systemClock.date());
  const lastTransitionTime = anHourAgo();
  const types = ["PodScheduled", "Initialized", "ContainersReady", "Ready"];
  return patchStatus(client, pod, {
    phase: "Running",
    startTime: now,
    conditions: types.map((type) => ({ type, status: "True", lastTransitionTime })),
    containerStatuses: containerStatuses(pod, true, { running: { startedAt: now } }),
  });
}

/** Has every container exit with the code. */
export function endPod(client: Client, pod: StoredPod, exitCode: number): Promise<void> {
  const time = anHourAgo();
  const reason = exitCode === 0 ? "Completed" : "Error";
  const terminated = { exitCode, reason, startedAt: time, finishedAt: time };
  const condition = (type: string, status: string) => ({ type, status, lastTransitionTime: time });
  return patchStatus(client, pod, {
    phase: exitCode === 0 ? "Succeeded" : "Failed",
    conditions: [
      ...["PodScheduled", "Initialized"].map((type) => condition(type, "True")),
      ...["ContainersReady", "Ready"].map((type) => condition(type, "False")),
    ],
    containerStatuses: containerStatuses(pod, false, { terminated }),
  });
}

/** This is long enough ago for any minReadySeconds, and for a Job's backoff after a failed Pod. */
function anHourAgo(): string {
  return formatTime(new Date(systemClock.date().getTime() - 3_600_000));
}

function containerStatuses({ spec }: StoredPod, isRunning: boolean, state: object): object[] {
  return (spec?.containers ?? []).map(({ name, image = "" }) => ({
    name,
    image,
    imageID: "",
    ready: isRunning,
    started: isRunning,
    restartCount: 0,
    state,
  }));
}

/** The UID keeps the status from landing on a new Pod of the same name, which a StatefulSet makes at once. */
async function patchStatus(client: Client, { metadata }: StoredPod, status: object): Promise<void> {
  const merge = { metadata: { uid: metadata.uid }, status };
  await client.patch(Pod, metadata, { merge }, { subresource: "status" }).catch(unlessOvertaken);
}
