import type { TestProject } from "vitest/node";
import { Definition } from "../../examples/composite/definition.js";
import { Database } from "../../examples/database/operator.js";
import { Reloader } from "../../examples/reloader/operator.js";
import { WebApp } from "../../examples/webapp/operator.js";
import { shareCluster } from "../../src/testing/control-plane/share-cluster.js";
import { Order } from "../testing/flawed-operators.js";

declare module "vitest" {
  interface ProvidedContext {
    cluster: { kubeconfigPath: string; hasControllerManager: boolean; kubectl: string | undefined };
  }
}

/** Starts the one cluster that all *.cluster.test.ts files share. They reach it through startSandbox or useCluster. */
export default async function setup({ vitest }: TestProject) {
  // Several projects name this setup. The first starts the cluster, and the others inherit it from the root.
  const root = vitest.getRootProject();
  if ("cluster" in root.getProvidedContext()) return undefined;

  const { kubeconfigPath, hasControllerManager, controlPlane, stop } = await shareCluster({
    // The kinds that own objects come first. The garbage collector learns of a later CRD only by a restart, and the
    // admission plugin below only within 30 s.
    crds: [WebApp, Definition, Order, Database, Reloader],
    apiServer: {
      args: [
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        "--service-cluster-ip-range=10.0.0.0/16,fd00:10::/112",
      ],
    },
  });
  root.provide("cluster", {
    kubeconfigPath,
    hasControllerManager,
    kubectl: controlPlane.binaries.kubectl,
  });
  return stop;
}
