// Finishing Jobs. Only their Pods are touched, and Kubernetes' Job controller does the rest.
import { ApiError, UsageError } from "../../core/errors.js";
import { controllerOf } from "../../core/object.js";
import { checkNumber, checkOptions } from "../../core/options.js";
import { Job } from "../../kinds/batch.js";
import { Pod } from "../../kinds/core.js";
import { endPod } from "../kubelet/pod-status.js";
import { type Busy, working } from "./busy.js";
import { isActive, isFinished, isManagedElsewhere, type StoredJob } from "./job-rest.js";
import { type PodSite, schedule } from "./pods.js";
import type { SettleOptions } from "./settle.js";
import { whyNoPods } from "./workloads.js";

export interface FinishJobsOptions extends SettleOptions {
  /**
   * The one Job to finish. It is an error if that Job is missing, suspended or finished. Default: each that is
   * running.
   */
  readonly name?: string | undefined;
  /** What every container exits with. With any but 0, Pod after Pod fails until the Job does. Default: 0. */
  readonly exitCode?: number | undefined;
}

export function checkFinishJobsOptions(options: FinishJobsOptions): void {
  checkOptions("finishJobs", options, ["name", "exitCode", "timeoutMs", "signal"]);
  checkNumber("finishJobs", "timeoutMs", options.timeoutMs);
  checkNumber("finishJobs", "exitCode", options.exitCode, { integer: true });
  if ((options.exitCode ?? 0) > 255) throw new UsageError("finishJobs: exitCode must be at most 255.");
  if (typeof (options.name ?? "") !== "string")
    throw new UsageError("finishJobs: name must be a Job's name.");
}

/** Chooses among the Jobs that are running now. The result ends their Pods, and gives those that have yet to finish. */
export async function jobFinisher(
  site: PodSite,
  { name, exitCode = 0 }: FinishJobsOptions,
): Promise<() => Promise<Busy[]>> {
  const { client, namespace } = site;
  const listRunning = async () => (await client.list(Job, { namespace })).filter(isRunning);
  const running = await listRunning();
  const chosen = running.filter(({ metadata }) => name === undefined || metadata.name === name);
  if (name !== undefined && chosen.length === 0) {
    const names = running.map(({ metadata }) => metadata.name).join(", ");
    throw new UsageError(
      `finishJobs: no Job "${name}" is running. ${names ? `These are: ${names}.` : "None is."}`,
    );
  }
  const uids = new Set(chosen.map(({ metadata }) => metadata.uid));

  const finish = async (job: StoredJob) => {
    const pods = (await client.list(Pod, { namespace })).filter(
      ({ metadata }) => controllerOf(metadata)?.uid === job.metadata.uid,
    );
    const obstacle = pods.length === 0 && (await whyNoPods(client, job));
    if (obstacle && (await isStillRefused(site, job)))
      throw new Error(`finishJobs: the Job ${job.metadata.name} cannot make Pods. ${obstacle}`);
    const end = async (pod: (typeof pods)[number]) => {
      await schedule(site, pod);
      await endPod(client, pod, exitCode);
    };
    await Promise.all(pods.filter(isActive).map(end));
    return working(`Job ${job.metadata.name} has not finished`);
  };
  return async () =>
    Promise.all((await listRunning()).filter(({ metadata }) => uids.has(metadata.uid)).map(finish));
}

/** An Event outlasts its cause, and the Job controller tries again only after a backoff. */
async function isStillRefused(
  { client, namespace }: PodSite,
  { metadata, spec }: StoredJob,
): Promise<boolean> {
  const { labels, annotations } = spec?.template.metadata ?? {};
  const pod = {
    metadata: { namespace, generateName: `${metadata.name}-`, labels, annotations },
    spec: spec?.template.spec,
  };
  try {
    await client.create(Pod, pod, { dryRun: true });
    return false;
  } catch (error) {
    if (error instanceof ApiError) return true;
    throw error;
  }
}

function isRunning(job: StoredJob): boolean {
  const isPaused = job.spec?.suspend === true || job.spec?.parallelism === 0;
  return !isPaused && !isFinished(job) && !isManagedElsewhere(job) && !job.metadata.deletionTimestamp;
}
