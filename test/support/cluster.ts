import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, inject } from "vitest";
import { Client } from "../../src/client/client.js";
import type { Config } from "../../src/config/config.js";
import { loadConfig } from "../../src/config/load-config.js";
import { defineKind } from "../../src/core/kind.js";
import { type CrdSource, installCrds } from "../../src/testing/control-plane/install-crds.js";

const Namespace = defineKind({ apiVersion: "v1", kind: "Namespace", plural: "namespaces", scope: "Cluster" });

/** The cluster that the whole run shares. Call it at the top of a file, and use it in tests and hooks. */
export function useCluster() {
  const { kubeconfigPath, hasControllerManager, kubectl, refreshSocket } = inject("cluster");
  let connection: { config: Config; client: Client } | undefined;
  const connected = () => {
    if (!connection) throw new Error("The shared cluster can be used only inside tests and hooks.");
    return connection;
  };

  beforeAll(async () => {
    const config = await loadConfig({ kubeconfig: kubeconfigPath });
    connection = { config, client: new Client({ config }) };
  });
  afterAll(() => connection?.client.close());

  return {
    kubeconfigPath,
    hasControllerManager,
    kubectl,
    get config() {
      return connected().config;
    },
    get client() {
      return connected().client;
    },
    /** A new namespace. It is never deleted, which would cost more than it saves. */
    async namespace(): Promise<string> {
      const created = await connected().client.create(Namespace, { metadata: { generateName: "test-" } });
      return created.metadata.name;
    },
    /** Resolves once the kinds are served and the garbage collector has been restarted to cover them. */
    async install(...crds: CrdSource[]): Promise<void> {
      await installCrds(connected().client, crds.flat());
      const problem = await text(connect(refreshSocket));
      if (problem) throw new Error(problem);
    },
  };
}
