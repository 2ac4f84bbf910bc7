import { Client } from "../../client/client.js";
import type { Config } from "../../config/config.js";
import { loadConfig } from "../../config/load-config.js";
import { UsageError } from "../../core/errors.js";
import { type CallOptions, checkFunction, checkOptions } from "../../core/options.js";
import { findBinaries } from "./binaries.js";
import { ControlPlane } from "./control-plane.js";
import { type CrdSource, readCrds } from "./crd-sources.js";
import { publishedIndexUrl } from "./envtest.js";
import { defaultControllers } from "./flags.js";
import { installBinaries } from "./install-binaries.js";
import { installCrds } from "./install-crds.js";

/** The options of `startCluster` and `shareCluster`. */
export interface ClusterOptions {
  /** CRDs to install, as `install` does. Default: none. */
  readonly crds?: readonly CrdSource[] | undefined;
  /** Settings of kube-apiserver. Default: none. */
  readonly apiServer?:
    | {
        /** Flags, as `--name=value`. Each replaces a default of the same name. */
        readonly args?: readonly string[] | undefined;
      }
    | undefined;
  /**
   * Settings of kube-controller-manager. `false` runs no kube-controller-manager. Default: it runs if its binary is
   * there.
   */
  readonly controllerManager?:
    | false
    | {
        /**
         * The controllers that it runs. Default: garbage collection, namespaces, service accounts and the workloads.
         */
        readonly controllers?: readonly string[] | undefined;
        /** Flags, as `--name=value`. Each replaces a default of the same name. */
        readonly args?: readonly string[] | undefined;
      }
    | undefined;
  /** Receives a line for each step of the first run's download. Default: standard error. */
  readonly onProgress?: ((message: string) => void) | undefined;
  /** Abandons the start. It has no effect on a cluster that has started. */
  readonly signal?: AbortSignal | undefined;
}

/** A real etcd and kube-apiserver on this machine. It has no nodes, so no containers run. */
export interface Cluster extends AsyncDisposable {
  /** An administrator's access. */
  readonly config: Config;
  /** A kubeconfig with the same access, for kubectl and other processes. Each component's log is in the same folder. */
  readonly kubeconfigPath: string;
  /** An administrator's client, which `stop` closes. */
  readonly client: Client;
  /**
   * Whether kube-controller-manager runs. Without it nothing collects garbage, finishes deleting namespaces or makes
   * a Deployment's Pods.
   */
  readonly hasControllerManager: boolean;
  /** @internal What kube-controller-manager was told to run. */
  readonly kubernetesControllers?: readonly string[] | undefined;
  /** @internal Absent where the cluster was only joined. */
  readonly controlPlane?: ControlPlane;
  /**
   * Creates or updates CRDs, and resolves once their kinds can be used. Garbage collection covers them too. Kubernetes
   * would hold each create for 2 s during a CRD's first 5 s, and look for new kinds to collect only every 30 s. This
   * avoids both waits, and restarts kube-controller-manager for a new or changed CRD.
   */
  install(crds: CrdSource | readonly CrdSource[], options?: CallOptions): Promise<void>;
  /** Ends the processes and deletes their data. */
  stop(): Promise<void>;
}

/**
 * Starts a control plane on loopback, installing its binaries first if none are found.
 *
 * etcd listens on a socket that only you can reach. kube-apiserver has RBAC and a random administrator's token. Its
 * ServiceAccount admission plugin is off, so a Pod can be made straight after its namespace. The processes end with
 * yours, even after SIGKILL, but Ctrl-C does not reach them, so an operator can still drain. If one fails to start,
 * the error shows the end of its log.
 */
export function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  return startOwnCluster(options);
}

/** @internal For callers that work with the processes too. */
export async function startOwnCluster(
  options: ClusterOptions,
): Promise<Cluster & { readonly controlPlane: ControlPlane }> {
  checkClusterOptions(options);
  const { apiServer = {}, controllerManager = {}, onProgress = printProgress, signal } = options;
  const crds = await readCrds(options.crds ?? []);
  signal?.throwIfAborted();
  const { env } = process;
  const binaries =
    (await findBinaries(env)) ??
    (await installBinaries({ env, envtestIndexUrl: publishedIndexUrl, onProgress, signal }));

  const manager = controllerManager
    ? { controllers: controllerManager.controllers ?? defaultControllers, args: controllerManager.args ?? [] }
    : undefined;
  const controlPlane = await ControlPlane.start(
    { binaries, apiServerArgs: apiServer.args ?? [], controllerManager: manager },
    signal,
  );
  let client: Client | undefined;
  const stop = async () => {
    try {
      await client?.close();
    } finally {
      await controlPlane.stop();
    }
  };
  try {
    const { kubeconfigPath, hasControllerManager } = controlPlane;
    const config = await loadConfig({ kubeconfig: kubeconfigPath });
    const admin = (client = new Client({ config }));
    const install = async (sources: readonly CrdSource[], signal: AbortSignal | undefined) =>
      controlPlane.collectGarbageOf(await installCrds(admin, sources, signal), signal);
    await (crds.length > 0 ? install(crds, signal) : controlPlane.startControllerManager(signal));
    return {
      config,
      kubeconfigPath,
      client,
      hasControllerManager,
      kubernetesControllers:
        manager?.args
          .findLast((flag) => flag.startsWith("--controllers="))
          ?.split(/[=,]/)
          .slice(1) ?? manager?.controllers,
      controlPlane,
      async install(sources, installOptions = {}) {
        checkOptions("install", installOptions, ["signal"]);
        await install([sources].flat(), installOptions.signal);
      },
      stop,
      [Symbol.asyncDispose]: stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

export function printProgress(message: string): void {
  process.stderr.write(`keelson: ${message}\n`);
}

function checkClusterOptions(options: ClusterOptions): void {
  const where = "startCluster";
  checkOptions(where, options, ["crds", "apiServer", "controllerManager", "onProgress", "signal"]);
  const { crds = [], apiServer = {}, controllerManager, onProgress } = options;
  if (process.platform === "win32") {
    throw new UsageError(`${where} needs Linux or macOS. On Windows, run it in WSL.`);
  }
  const checkStrings = (name: string, value: unknown) => {
    if (value === undefined || (Array.isArray(value) && value.every((item) => typeof item === "string")))
      return;
    throw new UsageError(`${where}: ${name} must be an array of strings.`);
  };
  checkOptions(`${where}: apiServer`, apiServer, ["args"]);
  checkStrings("apiServer.args", apiServer.args);
  if (controllerManager !== undefined && controllerManager !== false) {
    checkOptions(`${where}: controllerManager`, controllerManager, ["controllers", "args"]);
    checkStrings("controllerManager.controllers", controllerManager.controllers);
    checkStrings("controllerManager.args", controllerManager.args);
    if (controllerManager.controllers?.length === 0) {
      throw new UsageError(`${where}: to run no controllers, set controllerManager to false.`);
    }
  }
  if (onProgress !== undefined) checkFunction(where, "onProgress", onProgress);
  if (!Array.isArray(crds)) throw new UsageError(`${where}: crds must be an array.`);
}
