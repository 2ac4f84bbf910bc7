import { execFile } from "node:child_process";
import { mkdtemp, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

/** Packs keelson once for all the checks. It is built from a clone of the last commit, and never in this checkout. */
export default async function pack({ config: { root }, provide }) {
  const exec = promisify(execFile);
  const scratch = await mkdtemp(join(tmpdir(), "keelson-package-"));
  const clone = join(scratch, "keelson");
  await exec("git", ["clone", "--quiet", root, clone]);
  await symlink(join(root, "node_modules"), join(clone, "node_modules"));
  const { stdout } = await exec("npm", ["pack", "--silent", "--pack-destination", scratch], { cwd: clone });
  provide("packed", { scratch, clone, tarball: join(scratch, stdout.trim()) });
  return () => rm(scratch, { recursive: true, force: true });
}
