import type { TestProject } from "vitest/node";
import { startCluster } from "../../src/testing/control-plane/start-cluster.js";

declare module "vitest" {
  interface ProvidedContext {
    cluster: { kubeconfigPath: string; hasControllerManager: boolean; kubectl: string | undefined };
  }
}

/** Starts the one cluster that all *.cluster.test.ts files share. They reach it through useCluster. */
export default async function setup(project: TestProject) {
  const cluster = await startCluster({
    apiServerArgs: [
      "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
      "--service-cluster-ip-range=10.0.0.0/16,fd00:10::/112",
    ],
  });
  const { kubeconfigPath, hasControllerManager, controlPlane } = cluster;
  project.provide("cluster", {
    kubeconfigPath,
    hasControllerManager,
    kubectl: controlPlane.binaries.kubectl,
  });
  return () => cluster.stop();
}
