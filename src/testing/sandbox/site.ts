import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Client } from "../../client/client.js";
import { Namespace } from "../../kinds/core.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import type { Relay } from "../relay/relay.js";
import { startRelay } from "../relay/start-relay.js";
import { Journal } from "./journal.js";

/** What one test has to itself, whether or not an operator runs there. */
export interface Site {
  readonly namespace: string;
  /** Reaches the server directly, past every fault. */
  readonly client: Client;
  readonly relay: Relay;
  readonly journal: Journal;
  /** The namespace stays, as deleting it would cost seconds. */
  close(): Promise<void>;
}

/** The name is long enough to be told from anything else in an object. */
export async function createNamespace(client: Client, signal?: AbortSignal): Promise<string> {
  const name = `test-${randomBytes(5).toString("hex")}`;
  await client.create(Namespace, { metadata: { name } }, { signal });
  return name;
}

export async function openSite(
  cluster: Pick<Cluster, "client" | "config" | "kubeconfigPath">,
  signal?: AbortSignal,
): Promise<Site> {
  const namespace = await createNamespace(cluster.client, signal);
  const config = { ...cluster.config, namespace };
  const kubeconfigPath = join(dirname(cluster.kubeconfigPath), `kubeconfig-${namespace}`);
  const relay = await startRelay(config, { kubeconfigPath });
  const client = new Client({ config, fieldManager: "keelson-testing" });
  const journal = new Journal(namespace);
  client.observeWrites(journal.observer("test"));
  const close = async () => {
    // The relay comes last, since its stop rejects with what a hook threw.
    await Promise.all([client.close(), rm(kubeconfigPath, { force: true })]).finally(() => relay.stop());
  };
  return { namespace, client, relay, journal, close };
}
