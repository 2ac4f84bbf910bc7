import { mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ignore } from "../../core/async.js";
import { systemClock } from "../../core/clock.js";
import { toError } from "../../core/errors.js";
import {
  type Binaries,
  binariesIn,
  cacheFolder,
  type InstallOptions,
  kubernetesVersion,
} from "./binaries.js";
import { findConda, installFromConda } from "./conda.js";
import { installFromEnvtest } from "./envtest.js";
import { Supervisor } from "../supervisor.js";

const stagingPrefix = "installing-";
const abandonedAfterMs = 24 * 60 * 60 * 1000;

/**
 * Fills the per-user cache. All work happens in a private folder that one rename publishes, so the cache
 * is whole or absent whatever is killed, and of two runs at once the second uses the first one's result.
 */
export async function installBinaries(options: InstallOptions): Promise<Binaries> {
  const { env, onProgress, signal } = options;
  const cache = cacheFolder(env);
  await mkdir(dirname(cache), { recursive: true, mode: 0o700 });
  await removeAbandoned(dirname(cache));
  const supervisor = await Supervisor.start(join(dirname(cache), stagingPrefix));
  try {
    onProgress(`Installing etcd and Kubernetes ${kubernetesVersion} into ${cache}. This happens once.`);
    const target = await fetchPrograms(supervisor, options);
    const binaries = await publish(target, cache, join(supervisor.folder, "damaged"));
    onProgress("Installed.");
    return binaries;
  } catch (error) {
    signal?.throwIfAborted();
    throw new Error(
      `Could not install the control plane: ${toError(error).message}\n` +
        `To use binaries of your own, set KUBEBUILDER_ASSETS to a folder with etcd and kube-apiserver.`,
      { cause: error },
    );
  } finally {
    await supervisor.close();
  }
}

/**
 * Resolves to a new folder that holds the programs. conda-forge comes first, because only it has
 * kube-controller-manager. It lacks etcd or the API server for macOS and Arm, so the envtest archive is the fallback.
 */
async function fetchPrograms(supervisor: Supervisor, options: InstallOptions): Promise<string> {
  const { env, onProgress, signal } = options;
  const from = async (source: string, install: (target: string) => Promise<void>) => {
    const target = join(supervisor.folder, source);
    await mkdir(target);
    await install(target);
    if (await binariesIn([target])) return target;
    throw new Error(`The programs from ${source} lack etcd or kube-apiserver.`);
  };
  const fromEnvtest = () =>
    from("envtest", (target) => installFromEnvtest(supervisor.folder, target, options));

  const conda = await findConda(env);
  if (!conda) return fromEnvtest();
  try {
    return await from("conda-forge", (target) => installFromConda(conda, supervisor, target, options));
  } catch (error) {
    signal?.throwIfAborted();
    const { message } = toError(error);
    onProgress(`${message}\nTrying the envtest archive, which has no kube-controller-manager.`);
    return fromEnvtest().catch((cause: unknown) => {
      throw new Error(`${message}\nThe envtest archive failed too: ${toError(cause).message}`, { cause });
    });
  }
}

async function publish(target: string, cache: string, discard: string): Promise<Binaries> {
  // This fails when another run was quicker, or when someone has deleted a part of the cache.
  await rename(target, cache).catch(ignore);
  const published = await binariesIn([cache]);
  if (published) return published;
  await rename(cache, discard).catch(ignore);
  const cause = await rename(target, cache).catch(toError);
  const repaired = await binariesIn([cache]);
  if (repaired) return repaired;
  throw new Error(`${cache} cannot be written.`, { cause });
}

/** A supervisor removes its own folder, unless the whole machine or container went down. */
async function removeAbandoned(root: string): Promise<void> {
  for (const name of await readdir(root)) {
    if (!name.startsWith(stagingPrefix)) continue;
    const path = join(root, name);
    const changedMs = (await stat(path).catch(ignore))?.mtimeMs ?? Infinity;
    if (systemClock.date().getTime() - changedMs < abandonedAfterMs) continue;
    await rm(path, { recursive: true, force: true }).catch(ignore);
  }
}
