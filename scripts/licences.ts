import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

interface Manifest {
  readonly version: string;
  readonly license?: string;
  readonly dependencies?: Record<string, string>;
}

/**
 * The licences and notices of some installed packages, and of all that they depend on. It follows their manifests and
 * not the bundler's list of files, because some packages come with their dependencies bundled already.
 */
export function licencesOf(names: readonly string[], root: string): string {
  const texts = new Map<string, string>();
  const visit = (name: string, from: string) => {
    const folder = folderOf(name, from);
    const read = (file: string) => readFileSync(join(folder, file), "utf8").trim();
    const {
      version,
      license = "see below",
      dependencies = {},
    } = JSON.parse(read("package.json")) as Manifest;
    const title = `${name} ${version} (${license})`;
    if (texts.has(title)) return;
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|copying|copyright|notice)/i.test(file));
    if (files.length === 0) throw new Error(`${title} has no licence file to ship. Do not bundle it.`);
    texts.set(title, files.sort().map(read).join("\n\n"));
    for (const dependency of Object.keys(dependencies)) visit(dependency, folder);
  };
  for (const name of names) visit(name, root);
  const sections = [...new Set(texts.values())].map((text) => {
    const titles = [...texts.keys()].filter((title) => texts.get(title) === text);
    return `${titles.sort().join("\n")}\n\n${text}`;
  });
  const opening = "The files in this folder hold code from these packages, under these licences.";
  return `${[opening, ...sections.sort()].join(`\n\n${"=".repeat(80)}\n\n`)}\n`;
}

/** `require.resolve` will not do, as a package's `exports` may hide its package.json. */
function folderOf(name: string, from: string): string {
  const places = createRequire(join(from, "package.json")).resolve.paths(name) ?? [];
  const folder = places.map((place) => join(place, name)).find((path) => existsSync(path));
  if (!folder) throw new Error(`${name} is not installed for ${from}. Run "npm ci".`);
  return realpathSync(folder);
}
