import { afterAll, beforeAll, inject } from "vitest";
import type { CrdSource } from "../../src/testing/control-plane/crd-sources.js";
import { installCrds } from "../../src/testing/control-plane/install-crds.js";
import { joinCluster } from "../../src/testing/control-plane/share-cluster.js";
import type { Cluster } from "../../src/testing/control-plane/start-cluster.js";
import { createNamespace } from "../../src/testing/sandbox/site.js";

/** The cluster that the whole run shares. Call it at the top of a file, and use it in tests and hooks. */
export function useCluster() {
  let cluster: Cluster | undefined;
  const joined = () => {
    if (!cluster) throw new Error("The shared cluster can be used only inside tests and hooks.");
    return cluster;
  };
  beforeAll(async () => {
    cluster = await joinCluster();
  });
  afterAll(() => cluster?.stop());

  return {
    ...inject("cluster"),
    get config() {
      return joined().config;
    },
    get client() {
      return joined().client;
    },
    /** A new namespace. It is never deleted, which would cost more than it saves. */
    namespace: () => createNamespace(joined().client),
    /** Resolves once the kinds are served. The garbage collector may take 30 s more to notice them. */
    serve: (...crds: CrdSource[]) => installCrds(joined().client, crds),
    /** Also restarts the garbage collector so that it covers them, which costs every running test seconds. */
    install: (...crds: CrdSource[]) => joined().install(crds.flat()),
  };
}
