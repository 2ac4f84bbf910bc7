import type { TestProject } from "vitest/node";
import { shareCluster } from "../../src/testing/control-plane/share-cluster.js";

declare module "vitest" {
  interface ProvidedContext {
    cluster: { kubeconfigPath: string; hasControllerManager: boolean; kubectl: string | undefined };
  }
}

/** Starts the one cluster that all *.cluster.test.ts files share. They reach it through startSandbox or useCluster. */
export default async function setup(project: TestProject) {
  const { kubeconfigPath, hasControllerManager, controlPlane, stop } = await shareCluster({
    apiServer: {
      args: [
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        "--service-cluster-ip-range=10.0.0.0/16,fd00:10::/112",
      ],
    },
  });
  project.provide("cluster", {
    kubeconfigPath,
    hasControllerManager,
    kubectl: controlPlane.binaries.kubectl,
  });
  return stop;
}
