import { copyFile, link, realpath } from "node:fs/promises";
import { basename, join } from "node:path";
import { abortable } from "../../core/async.js";
import {
  findProgram,
  type InstallOptions,
  kubernetesVersion,
  pathFolders,
  programNames,
} from "./binaries.js";
import { type Supervisor, cleanExit } from "../supervisor.js";

const progressEveryMs = 5000;

export async function findConda(env: NodeJS.ProcessEnv): Promise<string | undefined> {
  for (const name of ["micromamba", "mamba", "conda"]) {
    const path = await findProgram(name, pathFolders(env));
    if (path) return path;
  }
  return undefined;
}

/** Makes a throwaway environment and keeps only its programs, which need nothing else from it. */
export async function installFromConda(
  conda: string,
  supervisor: Supervisor,
  target: string,
  { env, onProgress, signal }: InstallOptions,
): Promise<void> {
  const name = basename(conda);
  const prefix = join(supervisor.folder, "environment");
  const packages = [
    `kubernetes-server=${kubernetesVersion}`,
    `kubernetes-client=${kubernetesVersion}`,
    "etcd",
  ];
  onProgress(`Fetching ${packages.join(", ")} from conda-forge with ${name}.`);
  const installer = supervisor.run(
    name,
    conda,
    ["create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge", ...packages],
    // With a package folder of its own, a killed run cannot damage the user's.
    { ...env, CONDA_PKGS_DIRS: join(supervisor.folder, "packages") },
  );
  let waitedMs = 0;
  const ticker = setInterval(() => {
    waitedMs += progressEveryMs;
    onProgress(`${name} is still working (${waitedMs / 1000} s).`);
  }, progressEveryMs);
  const outcome = await abortable(installer.ended, signal).finally(() => clearInterval(ticker));
  if (outcome !== cleanExit) throw await installer.failure(`failed (${outcome})`);

  for (const program of programNames) {
    const found = await findProgram(program, [join(prefix, "bin")]);
    if (!found) continue;
    const [from, to] = [await realpath(found), join(target, program)];
    await link(from, to).catch(() => copyFile(from, to));
  }
}
