import { access, constants, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import { UsageError } from "../../core/errors.js";

/** The minor version that is installed when no binaries are found. */
export const kubernetesVersion = "1.34";

export const programNames = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "etcdctl"];

/** Absolute paths. */
export interface Binaries {
  readonly etcd: string;
  readonly apiServer: string;
  readonly controllerManager: string | undefined;
  readonly kubectl: string | undefined;
  readonly etcdctl: string | undefined;
}

export interface InstallOptions {
  readonly env: NodeJS.ProcessEnv;
  /** Where the index of envtest archives is. */
  readonly envtestIndexUrl: string;
  readonly onProgress: (message: string) => void;
  readonly signal?: AbortSignal | undefined;
}

/** Relative entries are left out: they would run whatever lies in the working directory. */
export function pathFolders(env: NodeJS.ProcessEnv): string[] {
  return (env.PATH ?? "").split(delimiter).filter((folder) => isAbsolute(folder));
}

export async function findProgram(name: string, folders: readonly string[]): Promise<string | undefined> {
  for (const folder of folders) {
    const path = resolve(folder, name);
    try {
      await access(path, constants.X_OK);
      if ((await stat(path)).isFile()) return path;
    } catch {
      // Not in this folder.
    }
  }
  return undefined;
}

export async function binariesIn(folders: readonly string[]): Promise<Binaries | undefined> {
  const [etcd, apiServer, controllerManager, kubectl, etcdctl] = await Promise.all(
    programNames.map((name) => findProgram(name, folders)),
  );
  return etcd && apiServer ? { etcd, apiServer, controllerManager, kubectl, etcdctl } : undefined;
}

export function cacheFolder(env: NodeJS.ProcessEnv): string {
  const root = env.XDG_CACHE_HOME && isAbsolute(env.XDG_CACHE_HOME) ? env.XDG_CACHE_HOME : undefined;
  const name = `kubernetes-${kubernetesVersion}-${process.platform}-${process.arch}`;
  return join(root ?? join(homedir(), ".cache"), "keelson", name);
}

/** Looks in KUBEBUILDER_ASSETS, then on PATH, then in the cache. */
export async function findBinaries(env: NodeJS.ProcessEnv): Promise<Binaries | undefined> {
  const assets = env.KUBEBUILDER_ASSETS;
  if (!assets) return (await binariesIn(pathFolders(env))) ?? binariesIn([cacheFolder(env)]);
  const found = await binariesIn([assets]);
  if (found) return found;
  throw new UsageError(
    `KUBEBUILDER_ASSETS is ${assets}, which lacks an executable etcd or kube-apiserver. ` +
      `Point it at a folder with both, or unset it to have them installed.`,
  );
}
