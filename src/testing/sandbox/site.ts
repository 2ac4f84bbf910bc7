import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Client } from "../../client/client.js";
import { Namespace } from "../../kinds/core.js";
import type { Cluster } from "../control-plane/start-cluster.js";
import { NameSwap } from "../relay/name-swap.js";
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

/** A site in the home cluster of a sandbox, or in one of its members. */
export interface ClusterSite extends Site {
  /** The member's. The home cluster has none. */
  readonly name?: string;
  readonly cluster: Cluster;
}

type Access = Pick<Cluster, "client" | "config" | "kubeconfigPath">;

/** The name is long enough to be told from anything else in an object. */
export async function createNamespace(client: Client, signal?: AbortSignal): Promise<string> {
  const name = `test-${randomBytes(5).toString("hex")}`;
  await client.create(Namespace, { metadata: { name } }, { signal });
  return name;
}

export async function openSite(cluster: Access, signal?: AbortSignal): Promise<Site> {
  return siteIn(cluster, new Journal(await createNamespace(cluster.client, signal)));
}

/**
 * The namespace has the name of the home's. On a server that the member shares, another stands in for it. `taken` is
 * given for such a server, and collects the real names of the sandbox's namespaces.
 */
export async function openMemberSite(
  home: Site,
  name: string,
  given: Cluster,
  taken: Set<string> | undefined,
  signal: AbortSignal | undefined,
): Promise<ClusterSite> {
  const { namespace } = home;
  const journal = new Journal(namespace, { name, home: home.journal });
  if (!taken) {
    await given.client.create(Namespace, { metadata: { name: namespace } }, { signal });
    return { ...(await siteIn(given, journal)), cluster: given };
  }
  const standIn = await createNamespace(given.client, signal);
  const cluster = await withSwap(given, new NameSwap(namespace, standIn, taken.add(standIn)));
  try {
    const site = await siteIn(cluster, journal);
    return { ...site, cluster, close: () => site.close().finally(() => cluster.stop()) };
  } catch (error) {
    await cluster.stop();
    throw error;
  }
}

async function siteIn(cluster: Access, journal: Journal): Promise<Site> {
  const { namespace } = journal;
  const config = { ...cluster.config, namespace };
  const kubeconfigPath = newKubeconfigPath(cluster);
  const relay = await startRelay(config, { kubeconfigPath });
  const client = new Client({ config, fieldManager: "keelson-testing" });
  client.observeWrites(journal.observer("test"));
  return { namespace, client, relay, journal, close: () => closeAll(client, relay) };
}

/** A cluster as it looks with two namespaces' names exchanged. Its `stop` leaves the control plane running. */
async function withSwap(cluster: Cluster, swap: NameSwap): Promise<Cluster> {
  const relay = await startRelay(cluster.config, { kubeconfigPath: newKubeconfigPath(cluster), swap });
  const { config, kubeconfigPath } = relay;
  const client = new Client({ config });
  const stop = () => closeAll(client, relay);
  const install: Cluster["install"] = (crds, options) => cluster.install(crds, options);
  return { ...cluster, config, kubeconfigPath, client, install, stop, [Symbol.asyncDispose]: stop };
}

function newKubeconfigPath({ kubeconfigPath }: Access): string {
  return join(dirname(kubeconfigPath), `kubeconfig-${randomBytes(5).toString("hex")}`);
}

/** The relay comes last, since its stop rejects with what a hook threw. */
async function closeAll(client: Client, relay: Relay): Promise<void> {
  await Promise.all([client.close(), rm(relay.kubeconfigPath, { force: true })]).finally(() => relay.stop());
}
