import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { startCluster } from "../../src/testing/control-plane/start-cluster.js";

declare module "vitest" {
  interface ProvidedContext {
    cluster: {
      kubeconfigPath: string;
      hasControllerManager: boolean;
      kubectl: string | undefined;
      refreshSocket: string;
    };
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

  // Test files run in other processes. They connect here to have the garbage collector learn of new CRDs.
  const refreshSocket = join(controlPlane.folder, "refresh");
  const refresher = createServer((socket) => {
    socket.on("error", () => socket.destroy());
    controlPlane.startControllerManager().then(
      () => socket.end(),
      (error) => socket.end(error.message),
    );
  });
  await once(refresher.listen(refreshSocket), "listening");

  const { kubectl } = controlPlane.binaries;
  project.provide("cluster", { kubeconfigPath, hasControllerManager, kubectl, refreshSocket });
  return async () => {
    refresher.close();
    await cluster.stop();
  };
}
