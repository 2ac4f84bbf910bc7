// The global setup. It builds each release and the working tree in a temporary folder, and never in this checkout.
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { cp, mkdir, mkdtemp, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { extract } from "tar";
import type { TestProject } from "vitest/node";
import { releases } from "./releases.js";

const root = fileURLToPath(new URL("../..", import.meta.url));

export default async function setup(project: TestProject) {
  for (const commit of releases) await requireInHistory(commit);
  const scratch = await mkdtemp(join(tmpdir(), "keelson-released-"));
  const remove = () => rm(scratch, { recursive: true, force: true });
  // Every build must have ended before the folder is removed, even if one of them fails.
  const builds = await Promise.allSettled([
    buildPresent(join(scratch, "present")),
    ...releases.map((commit) => buildRelease(commit, join(scratch, commit))),
  ]);
  const failed = builds.find((build) => build.status === "rejected");
  if (failed) {
    await remove();
    throw failed.reason;
  }
  project.provide("builds", scratch);
  return remove;
}

async function requireInHistory(commit: string) {
  await run(root, "git", "cat-file", "-e", `${commit}^{commit}`).catch((cause) => {
    throw new Error(
      `The released commit ${commit} is not in this clone. If the clone is shallow, run "git fetch --unshallow". ` +
        "Otherwise correct the hash in test/released/releases.ts.",
      { cause },
    );
  });
}

/** A release gets the dependencies of its own lock file, since the present ones may have changed or gone. */
async function buildRelease(commit: string, folder: string) {
  await mkdir(folder);
  await run(root, "git", "archive", "--output", `${folder}.tar`, commit);
  await extract({ file: `${folder}.tar`, cwd: folder });
  await run(folder, "npm", "ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund");
  await run(folder, "npm", "run", "build");
}

/** Packs the working tree, uncommitted changes included, and unpacks what a user would get into `package/`. */
async function buildPresent(folder: string) {
  const listed = await run(root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  const files = listed.split("\0").filter((path) => path && existsSync(join(root, path)));
  for (const path of files) await cp(join(root, path), join(folder, path));
  await symlink(join(root, "node_modules"), join(folder, "node_modules"));
  const tarball = await run(folder, "npm", "pack", "--silent");
  await extract({ file: join(folder, tarball.trim()), cwd: folder });
}

async function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  try {
    return (await promisify(execFile)(command, args, { cwd })).stdout;
  } catch (error) {
    // The compiler reports on standard output, which Node leaves out of the message.
    throw new Error(`${error.message}${error.stdout}`, { cause: error });
  }
}
