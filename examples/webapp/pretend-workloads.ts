import { defineController } from "keelson";
import { Deployment, Pod } from "keelson/kinds";

/** No containers run on the local control plane, so this reports every Pod as running and ready. */
const podsRun = defineController({
  name: "pretend-kubelet",
  for: Pod,
  reconcile(_pod, ctx) {
    ctx.setStatus({ phase: "Running" });
    ctx.setCondition("Ready", true, "Pretended");
  },
});

/** Without kube-controller-manager there are no Pods either, so this reports every rollout as done. */
const rolloutsFinish = defineController({
  name: "pretend-rollout",
  for: Deployment,
  reconcile({ metadata, spec }, ctx) {
    const replicas = spec?.replicas ?? 1;
    ctx.setStatus({
      observedGeneration: metadata.generation,
      replicas,
      updatedReplicas: replicas,
      readyReplicas: replicas,
      availableReplicas: replicas,
    });
  },
});

export function pretendWorkloads({ hasControllerManager }: { hasControllerManager: boolean }) {
  return hasControllerManager ? podsRun : rolloutsFinish;
}
