import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { bundle } from "./bundle.js";
import { pruneDeclarations } from "./prune-declarations.js";

rmSync("dist", { recursive: true, force: true });
bundle(resolve("dist"));

const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");
execFileSync(process.execPath, [tsc, "-p", "tsconfig.build.json", "--emitDeclarationOnly"], {
  stdio: "inherit",
});
pruneDeclarations(resolve("."));
