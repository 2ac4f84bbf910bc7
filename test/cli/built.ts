// The command as it is published, bundled once for each test file. From source, every process would compile it anew.
import { cp, mkdir, mkdtemp, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { bundle } from "../../scripts/bundle.js";
import { root, start, temporaryFolder } from "./support.js";

let built: string;

/** Call it at the top of a file that uses the functions below. */
export function useBuild() {
  beforeAll(async () => {
    built = await mkdtemp(join(tmpdir(), "keelson-built-"));
    bundle(join(built, "dist"));
    for (const name of ["package.json", "templates"])
      await cp(join(root, name), join(built, name), { recursive: true });
    await symlink(join(root, "node_modules"), join(built, "node_modules"));
  });
  afterAll(() => rm(built, { recursive: true, force: true }));
}

export function startKeelson(args: string[], options?: Parameters<typeof start>[2]) {
  return start(process.execPath, [join(built, "dist/cli/bin.js"), ...args], options);
}

export function keelson(...call: Parameters<typeof startKeelson>) {
  return startKeelson(...call).ended;
}

/** A project named "demo" that has this keelson and zod installed. */
export async function project(files: Record<string, string> = {}): Promise<string> {
  const manifest = JSON.stringify({ name: "@acme/demo", version: "1.2.3", type: "module" });
  const folder = await temporaryFolder({ "package.json": manifest, ...files });
  await mkdir(join(folder, "node_modules"));
  await symlink(built, join(folder, "node_modules/keelson"));
  await symlink(join(root, "node_modules/zod"), join(folder, "node_modules/zod"));
  return folder;
}
