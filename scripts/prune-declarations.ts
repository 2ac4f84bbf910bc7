import { readdirSync, readFileSync, rmdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import ts from "typescript";

interface Manifest {
  readonly exports: Record<string, string | { readonly types: string }>;
  readonly dependencies: Record<string, string>;
  readonly peerDependencies: Record<string, string>;
}

/**
 * Deletes the declaration files that no entry of the package leads to, which is most of them. It throws if one of the
 * others imports a package that a user would not have.
 */
export function pruneDeclarations(root: string): void {
  const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8")) as Manifest;
  const installed = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies });
  const reached = new Set(
    Object.values(manifest.exports).flatMap((entry) =>
      typeof entry === "string" ? [] : join(root, entry.types),
    ),
  );
  for (const file of reached) {
    for (const { fileName: name } of ts.preProcessFile(readFileSync(file, "utf8")).importedFiles) {
      if (name.startsWith(".")) reached.add(join(dirname(file), name).replace(/\.js$/, ".d.ts"));
      else if (!name.startsWith("node:") && !installed.some((each) => `${name}/`.startsWith(`${each}/`))) {
        throw new Error(`${file} imports ${name}, which is no dependency. Keep it out of the public types.`);
      }
    }
  }
  const prune = (path: string) => {
    if (statSync(path).isDirectory()) {
      for (const name of readdirSync(path)) prune(join(path, name));
      if (readdirSync(path).length === 0) rmdirSync(path);
    } else if (path.endsWith(".d.ts") && !reached.has(path)) rmSync(path);
  };
  prune(join(root, "dist"));
}
