// Writes the public API to api/, and its reference to docs/reference/. With --check it compares instead, so that no
// change to the API is an accident. Either way it fails on a missing doc comment, and on a type that users cannot name.
import { spawnSync } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";
import ts from "typescript";
import { defineProgram } from "../src/cli/program.js";
import { writeReference } from "./api/reference.js";
import { Surface } from "./api/surface.js";
import { namingProblems } from "./api/unexported.js";

const root = fileURLToPath(new URL("..", import.meta.url));
/** The only packages that public declarations may mention. */
const allowedPackages = ["@types/node", "@standard-schema/spec"];
/** An optional peer, which only the declarations of its own entry point may mention. */
const peer = { name: "zod", folder: "dist/zod/" };
/** Entry points that are generated, and whose names alone are reported. */
const generated = ["keelson/kinds", "keelson/zod"];
const referenceFolder = "docs/reference";
const userOptions = {
  strict: true,
  module: "nodenext",
  lib: ["es2023"],
  types: ["node"],
  skipLibCheck: false,
};

const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8")) as {
  version: string;
  exports: Record<string, { types?: string }>;
};
const entryPoints = Object.entries(manifest.exports).flatMap(([path, { types }]) =>
  types ? { name: join("keelson", path), types } : [],
);

function write(path: string, text: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

function refuse(diagnostics: readonly ts.Diagnostic[], problem: string): void {
  if (diagnostics.length === 0) return;
  const host = ts.createCompilerHost({});
  throw new Error(`${problem}\n${ts.formatDiagnostics(diagnostics, host)}`);
}

/** By their paths in the package. */
function emitDeclarations(): Map<string, string> {
  const config = ts.readJsonConfigFile(join(root, "tsconfig.build.json"), (path) => ts.sys.readFile(path));
  const overrides = { emitDeclarationOnly: true, noCheck: true };
  const { fileNames, options } = ts.parseJsonSourceFileConfigFileContent(config, ts.sys, root, overrides);
  const files = new Map<string, string>();
  const { diagnostics } = ts
    .createProgram(fileNames, options)
    .emit(undefined, (path, text) => files.set(relative(root, path), text));
  refuse(diagnostics, "The declarations cannot be emitted.");
  return files;
}

/** Installs the declarations in a user's project that has only the allowed packages, and compiles them there. */
function compileAlone(project: string, declarations: Map<string, string>): Surface {
  const installed = join(project, "node_modules/keelson");
  for (const [path, text] of declarations) write(join(installed, path), text);
  cpSync(join(root, "package.json"), join(installed, "package.json"));
  for (const [path, text] of declarations) {
    const imports = ts.preProcessFile(text).importedFiles.map(({ fileName }) => fileName.split("/"));
    if (path.startsWith(peer.folder) || !imports.some((steps) => steps.includes(peer.name))) continue;
    throw new Error(`${path} mentions ${peer.name}, which users need only for keelson/${peer.name}.`);
  }
  for (const name of [...allowedPackages, peer.name]) {
    const link = join(project, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(root, "node_modules", name), link);
  }
  const { options } = ts.convertCompilerOptionsFromJson(userOptions, project, join(project, "tsconfig.json"));
  const program = ts.createProgram(
    entryPoints.map(({ types }) => join(installed, types)),
    { ...options, skipDefaultLibCheck: true, typeRoots: [join(project, "node_modules/@types")] },
  );
  refuse(
    ts.getPreEmitDiagnostics(program),
    "The declarations do not compile alone. They name something internal, or another package's types.",
  );
  const files = new Map(entryPoints.map(({ name, types }) => [name, join(installed, types)]));
  return new Surface(program, installed, files);
}

function listExports(surface: Surface): string {
  const sections = surface.entryPoints.map(({ name, exports }) => {
    const lines = exports.map((each) => `  ${each.isValue ? "value" : "type"} ${each.name}`);
    return [name, ...lines.sort(), ""].join("\n");
  });
  return sections.join("\n");
}

/** One report for all entry points, which share most types. The generated kinds appear only as imports. */
function extractSignatures(project: string, declarations: Map<string, string>): string {
  for (const [path, text] of declarations) {
    write(join(project, path), text.replace(/"\.[./]*\/kinds\/[\w-]+\.js"/g, '"keelson/kinds"'));
  }
  const entry = join(project, "entry.d.ts");
  const reexports = entryPoints
    .filter(({ name }) => !generated.includes(name))
    .map(
      ({ name, types }) => `export * as ${name.replace("/", "_")} from "${types.replace(/d\.ts$/, "js")}";\n`,
    );
  write(entry, reexports.join(""));
  write(join(project, "package.json"), JSON.stringify({ name: "api", type: "module" }));

  const config = ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: join(project, "package.json"),
    configObject: {
      projectFolder: project,
      mainEntryPointFilePath: entry,
      compiler: {
        overrideTsconfig: { compilerOptions: { ...userOptions, skipLibCheck: true }, files: [entry] },
      },
      apiReport: {
        enabled: true,
        includeForgottenExports: true,
        reportFolder: project,
        reportTempFolder: project,
      },
      newlineKind: "lf",
    },
  });
  Extractor.invoke(config, { localBuild: true, messageCallback: (message) => (message.handled = true) });
  const [, code = ""] = readFileSync(join(project, "api.api.md"), "utf8").split(/^```.*$/m);
  return `${code.replace(/^ *\/\/.*\n/gm, "").trim()}\n`;
}

const { check } = parseArgs({ options: { check: { type: "boolean" } } }).values;
const project = mkdtempSync(join(tmpdir(), "keelson-api-"));
try {
  const declarations = emitDeclarations();
  const surface = compileAlone(project, declarations);
  const { pages, undocumented } = await writeReference(surface, generated, defineProgram(manifest.version));
  const notice = '// Written by "npm run api:report". Do not edit.\n\n';
  const reports = new Map([
    ["api/exports.txt", notice + listExports(surface)],
    ["api/signatures.txt", notice + extractSignatures(project, declarations)],
    ...[...pages].map(([file, text]) => [`${referenceFolder}/${file}`, text] as const),
  ]);
  const problems = [...namingProblems(surface), ...undocumented.map((name) => `${name} has no doc comment.`)];
  for (const [path, text] of reports) {
    if (!check) write(join(root, path), text);
    else if (!existsSync(join(root, path)) || text !== readFileSync(join(root, path), "utf8")) {
      spawnSync("diff", ["-uN", path, "-"], {
        cwd: root,
        input: text,
        stdio: ["pipe", "inherit", "inherit"],
      });
      problems.push(`${path} is out of date. If you mean to change the API, run "npm run api:report".`);
    }
  }
  for (const file of readdirSync(join(root, referenceFolder)).filter((each) => !pages.has(each))) {
    problems.push(`${referenceFolder}/${file} belongs to no entry point. Delete it.`);
  }
  for (const problem of problems) console.error(problem);
  if (problems.length > 0) process.exitCode = 1;
} finally {
  rmSync(project, { recursive: true, force: true });
}
