import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { createRequire } from "node:module";
import { buildSync } from "esbuild";

rmSync("dist", { recursive: true, force: true });

// Bundled, because loading some 200 small modules takes Node twice as long. All the entries are built together, so
// they share one copy of each class.
buildSync({
  entryPoints: {
    index: "src/index.ts",
    "kinds/index": "src/kinds/index.ts",
    "webhook/index": "src/webhook/index.ts",
    "endpointslice/index": "src/endpointslice/index.ts",
    "testing/index": "src/testing/index.ts",
    "cli/bin": "src/cli/bin.ts",
    // `keelson dev` forks this from the folder of its own chunk.
    "lib/child": "src/cli/dev/child.ts",
  },
  outdir: "dist",
  chunkNames: "lib/[name]-[hash]",
  bundle: true,
  splitting: true,
  packages: "external",
  format: "esm",
  platform: "node",
  target: "node20.19",
});

const tsc = createRequire(import.meta.url).resolve("typescript/bin/tsc");
execFileSync(process.execPath, [tsc, "-p", "tsconfig.build.json", "--emitDeclarationOnly"], {
  stdio: "inherit",
});
