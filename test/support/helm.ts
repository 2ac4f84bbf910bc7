// Real Helm for tests. It never sees the user's kubeconfig, repositories or plugins.
import { execFile } from "node:child_process";
import { copyFile, mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll } from "vitest";
import { cacheFolder, findProgram, pathFolders } from "../../src/testing/control-plane/binaries.js";
import { findConda } from "../../src/testing/control-plane/conda.js";
import { start } from "../cli/support.js";

const major = 4;

/** Looks on PATH and in the user's cache, and otherwise installs it there from conda-forge. */
async function findHelm(): Promise<string> {
  const { env, platform, arch } = process;
  const cache = join(dirname(cacheFolder(env)), `helm-${major}-${platform}-${arch}`);
  const found = await findProgram("helm", [...pathFolders(env), cache]);
  if (found) return found;
  const conda = await findConda(env);
  if (!conda)
    throw new Error("These tests need Helm. Put helm on PATH, or micromamba, which then fetches it.");

  await mkdir(cache, { recursive: true });
  const staging = await mkdtemp(join(cache, "staging-"));
  try {
    const prefix = join(staging, "environment");
    const source = ["--override-channels", "--channel", "conda-forge", `kubernetes-helm=${major}`];
    await promisify(execFile)(conda, ["create", "--yes", "--quiet", "--prefix", prefix, ...source]);
    // The program needs nothing else of its environment, and the rename lets nobody find half of it.
    await copyFile(join(prefix, "bin/helm"), join(staging, "helm"));
    await rename(join(staging, "helm"), join(cache, "helm"));
    return join(cache, "helm");
  } catch (cause) {
    throw new Error(`Cannot fetch Helm from conda-forge, so put helm on PATH. ${cause.message}`, { cause });
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/** Call it at the top of a file. It gives a function that runs Helm on that cluster. */
export function useHelm(cluster: { kubeconfigPath: string }) {
  let program: string;
  let home: string;
  beforeAll(async () => {
    home = await mkdtemp(join(tmpdir(), "keelson-helm-"));
    program = await findHelm();
  });
  afterAll(() => rm(home, { recursive: true, force: true }));

  return (args: string[], cwd?: string) => {
    const inherited = Object.keys(process.env).filter((name) => name.startsWith("HELM_"));
    const env = {
      ...Object.fromEntries(inherited.map((name) => [name, undefined])),
      HELM_CACHE_HOME: join(home, "cache"),
      HELM_CONFIG_HOME: join(home, "config"),
      HELM_DATA_HOME: join(home, "data"),
      KUBECACHEDIR: join(home, "discovery"),
    };
    return start(program, ["--kubeconfig", cluster.kubeconfigPath, ...args], { cwd, env }).ended;
  };
}
