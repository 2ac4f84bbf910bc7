import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { readKubeconfig } from "../../config/kubeconfig/kubeconfig.js";
import { loadConfig } from "../../config/load-config.js";
import { startCluster } from "../../testing/control-plane/start-cluster.js";
import { forShell, say } from "../exit.js";
import type { ClusterFlags } from "../flags.js";

/** The cluster of one `keelson dev`, which stays the same through every reload. */
export interface Target extends AsyncDisposable {
  readonly isLocal: boolean;
  /** The operator's KUBECONFIG, so that a client that it makes for itself finds no other cluster either. */
  readonly kubeconfig: string;
  /** Called when the set of CRDs has changed. */
  noticeCrds(): Promise<void>;
}

export interface TargetFlags extends ClusterFlags {
  /** Files of other projects' CRDs, for the local control plane. */
  readonly crds?: readonly string[] | undefined;
}

export function openTarget(flags: TargetFlags, signal: AbortSignal): Promise<Target> {
  return (flags.kubeconfig ?? flags.context) ? namedTarget(flags) : localTarget(flags, signal);
}

async function localTarget({ crds }: TargetFlags, signal: AbortSignal): Promise<Target> {
  say("Starting a control plane on loopback. It runs no containers, and is deleted when you stop.");
  const cluster = await startCluster({ crds, signal });
  const kubectl = cluster.controlPlane?.binaries.kubectl;
  say(`In another terminal:\n\n  export KUBECONFIG=${forShell(cluster.kubeconfigPath)}`);
  say(kubectl ? `  alias kubectl=${forShell(forShell(kubectl))}   # if you have none\n` : "");
  return {
    isLocal: true,
    kubeconfig: cluster.kubeconfigPath,
    // Installing restarts the garbage collector, which would otherwise take 30 s to cover a new kind.
    noticeCrds: () => cluster.install([], { signal }),
    [Symbol.asyncDispose]: () => cluster.stop(),
  };
}

/** The context is pinned by a file that comes first, so `kubectl config use-context` cannot redirect a reload. */
async function namedTarget({ kubeconfig, context: named }: ClusterFlags): Promise<Target> {
  const context = named ?? (await readKubeconfig(kubeconfig ?? ""))?.currentContext?.text();
  const { server } = await loadConfig({ kubeconfig, context });
  say(`Using the context ${context ?? ""} at ${server}. CRDs are installed there, and stay when you stop.`);

  const folder = await mkdtemp(join(tmpdir(), "keelson-dev-"));
  const pin = join(folder, "context");
  await writeFile(pin, JSON.stringify({ apiVersion: "v1", kind: "Config", "current-context": context }));
  const files = kubeconfig ?? (process.env.KUBECONFIG || join(homedir(), ".kube", "config"));
  return {
    isLocal: false,
    kubeconfig: pin + delimiter + files,
    noticeCrds: () => Promise.resolve(),
    [Symbol.asyncDispose]: () => rm(folder, { recursive: true, force: true }),
  };
}
