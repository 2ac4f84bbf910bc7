import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { toError, UsageError } from "../core/errors.js";

/** The part of a package.json that the command reads. */
export interface PackageJson {
  readonly name?: string;
  readonly version?: string;
  readonly type?: string;
  readonly files?: readonly string[];
  readonly devDependencies?: Readonly<Record<string, string>>;
}

/** The folder of the keelson that is running. */
export const ownFolder = fileURLToPath(new URL("../..", import.meta.url));

/** The nearest folder with a package.json, or else the file's own. */
export function projectFolderOf(file: string): string {
  for (let folder = dirname(file); ; folder = dirname(folder)) {
    if (existsSync(join(folder, "package.json"))) return folder;
    if (folder === dirname(folder)) return dirname(file);
  }
}

/** Empty if the folder has none. */
export async function readPackage(folder: string): Promise<PackageJson> {
  const path = join(folder, "package.json");
  if (!existsSync(path)) return {};
  try {
    return JSON.parse((await readFile(path, "utf8")).replace(/^\uFEFF/, "")) as PackageJson;
  } catch (cause) {
    throw new UsageError(`Cannot read ${path}: ${toError(cause).message}`, { cause });
  }
}

/** Short enough that the suffixes which are added to it still fit in a DNS label. */
export const longestName = 40;

/** A name that Kubernetes accepts for every object, made from a package's or folder's. It may be empty. */
export function nameFrom(text: string): string {
  return text
    .replace(/^@.*\//, "")
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^[^a-z]+/, "")
    .slice(0, longestName)
    .replace(/-$/, "");
}
