import type { Client } from "../../client/client.js";
import { Pod } from "../../kinds/core.js";
import type { Kubelet } from "../kubelet/kubelet.js";
import { bindPod, startPod, type StoredPod } from "../kubelet/pod-status.js";
import { type Busy, working } from "./busy.js";

/** Where a sandbox's Pods are, and what runs them. */
export interface PodSite {
  readonly client: Client;
  readonly namespace: string;
  readonly kubelet?: Kubelet | undefined;
}

/** Marks each Pending Pod as running and ready, on the kubelet's Node if there is one. */
export async function runPendingPods(site: PodSite): Promise<Busy[]> {
  const { client, namespace, kubelet } = site;
  const pods = await client.list(Pod, { namespace, fields: "status.phase=Pending" });
  const waiting = pods.filter((pod) => !pod.metadata.deletionTimestamp && !(kubelet && isGated(pod)));
  await Promise.all(
    waiting.map(async (pod) => {
      await schedule(site, pod);
      await startPod(client, pod);
    }),
  );
  return waiting.length > 0 ? [working("Pods are starting")] : [];
}

/** Puts a Pod that has no Node on the kubelet's, if there is one. */
export async function schedule({ client, kubelet }: PodSite, pod: StoredPod): Promise<void> {
  if (kubelet && !pod.spec?.nodeName && !isGated(pod)) await bindPod(client, pod, kubelet.nodeName);
}

/** The server refuses to bind a Pod that has scheduling gates. */
function isGated({ spec }: StoredPod): boolean {
  return Boolean(spec?.schedulingGates?.length);
}

/** Which of these Pods have been deleted, and wait for the kubelet to let them go. */
export function stoppingPods(pods: readonly StoredPod[], kubelet: Kubelet | undefined): Busy[] {
  return pods
    .filter((pod) => kubelet?.isStopping(pod))
    .map(({ metadata }) => working(`Pod ${metadata.name} is stopping`));
}
