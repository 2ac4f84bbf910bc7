import { mkdir, mkdtemp, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, inject } from "vitest";
import { start } from "../cli/support.js";

/** The folder in which a release was checked out, installed and built. */
export function checkoutOf(release: string): string {
  return join(inject("builds"), release);
}

/**
 * A user's project from the time of a release, with either that release of keelson or the present one installed.
 * It lies inside the release's checkout, so it finds that release's zod and TypeScript: a user who upgrades
 * keelson need not upgrade anything else.
 */
export async function projectOf(release: string, installed: "released" | "present") {
  const keelson = installed === "released" ? checkoutOf(release) : join(inject("builds"), "present/package");
  const folder = await mkdtemp(join(checkoutOf(release), "project-"));
  await writeFile(join(folder, "package.json"), JSON.stringify({ name: "shop", type: "module" }));
  await mkdir(join(folder, "node_modules"));
  await symlink(keelson, join(folder, "node_modules/keelson"));

  const command = join(keelson, "dist/cli/bin.js");
  /** Runs Node in the project, expects it to succeed, and gives its standard output. */
  const node = async (...args: string[]) => {
    const { code, stdout, stderr } = await start(process.execPath, args, { cwd: folder }).ended;
    expect(code, `node ${args.join(" ")}\n${stdout}${stderr}`).toBe(0);
    return stdout;
  };
  return { folder, command, node };
}

export type Project = Awaited<ReturnType<typeof projectOf>>;
