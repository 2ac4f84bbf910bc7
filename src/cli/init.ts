import { existsSync } from "node:fs";
import { cp, mkdir, mkdtemp, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { create as createArchive } from "tar";
import { UsageError } from "../core/errors.js";
import { forShell, say } from "./exit.js";
import { nameFrom, ownFolder, type PackageJson, readPackage } from "./package.js";

const templates = join(ownFolder, "templates/operator");

/** Writes a new project, and never overwrites a file. */
export async function init(folder: string, { group }: { readonly group: string }): Promise<void> {
  const name = nameFrom(basename(resolve(folder))) || "operator";
  const keelson = await readPackage(ownFolder);
  const archive = `vendor/keelson-${keelson.version ?? ""}.tgz`;
  const files = await fillTemplates({ "my-operator": name, "example.com": group });
  files.set("package.json", `${JSON.stringify(packageFor(name, archive, keelson), null, 2)}\n`);

  const taken = [...files.keys(), archive].filter((path) => existsSync(join(folder, path)));
  if (taken.length > 0) {
    throw new UsageError(
      `${resolve(folder)} already has ${taken.sort().join(", ")}. Nothing was written. ` +
        `Name a new folder, as in "keelson init my-operator".`,
    );
  }
  for (const [path, content] of [...files, [archive, await packSelf(keelson)] as const]) {
    await mkdir(dirname(join(folder, path)), { recursive: true });
    await writeFile(join(folder, path), content, { flag: "wx" });
  }
  const enter = resolve(folder) === resolve() ? "" : `  cd ${forShell(folder)}\n`;
  say(`Made the operator ${name}. Next:\n\n${enter}  npm install\n  npm test\n  npm run dev`);
}

async function fillTemplates(words: Readonly<Record<string, string>>): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  for (const path of await readdir(templates, { recursive: true })) {
    if (!(await stat(join(templates, path))).isFile()) continue;
    const template = await readFile(join(templates, path), "utf8");
    // The underscore hides a file from npm and the compiler, which would otherwise obey it where it lies.
    files.set(
      path.replace(/^_/, ""),
      template.replace(/my-operator|example\.com/g, (word) => words[word] ?? word),
    );
  }
  return files;
}

function packageFor(name: string, archive: string, { devDependencies: tested = {} }: PackageJson): object {
  const versionsOf = (...names: string[]) => Object.fromEntries(names.map((each) => [each, tested[each]]));
  return {
    name,
    version: "0.1.0",
    private: true,
    type: "module",
    engines: { node: ">=20.19" },
    scripts: {
      dev: "keelson dev",
      test: "vitest run",
      manifests: "keelson manifests",
      chart: "keelson manifests --format helm --out chart",
      typecheck: "tsc",
      build: "tsc --project tsconfig.build.json",
      start: "keelson run dist/operator.js",
    },
    dependencies: { keelson: `file:${archive}`, ...versionsOf("zod") },
    devDependencies: versionsOf("@types/node", "tsx", "typescript", "vitest"),
  };
}

/**
 * keelson is on no registry, where its name may be anyone's. A copy inside the project installs this very keelson
 * on any machine, and is within reach of an image build. It is built already, so it has no scripts, which npm would
 * ask the user to approve.
 */
async function packSelf(keelson: PackageJson): Promise<Buffer> {
  if (!existsSync(join(ownFolder, "dist/cli/bin.js"))) {
    throw new UsageError(`This keelson has not been built. Run "npm run build" in ${ownFolder}.`);
  }
  const paths = ["LICENSE", "README.md", ...(keelson.files ?? [])].filter((path) =>
    existsSync(join(ownFolder, path)),
  );
  const copy = await mkdtemp(join(tmpdir(), "keelson-init-"));
  try {
    for (const path of paths) await cp(join(ownFolder, path), join(copy, path), { recursive: true });
    await writeFile(
      join(copy, "package.json"),
      `${JSON.stringify({ ...keelson, scripts: undefined }, null, 2)}\n`,
    );
    const options = { cwd: copy, prefix: "package", gzip: true, portable: true, noMtime: true };
    return await createArchive(options, ["package.json", ...paths]).concat();
  } finally {
    await rm(copy, { recursive: true, force: true });
  }
}
