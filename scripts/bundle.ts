import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { vendor, vendorAliases } from "./vendor.js";

/**
 * Writes the package's JavaScript. It is bundled, because loading some 200 small modules takes Node twice as long.
 * All the entries are built together, so they share one copy of each class.
 */
export function bundle(outdir: string): void {
  const absWorkingDir = fileURLToPath(new URL("..", import.meta.url));
  vendor(join(outdir, "vendor"));
  buildSync({
    absWorkingDir,
    entryPoints: {
      index: "src/index.ts",
      "kinds/index": "src/kinds/index.ts",
      "schemas/index": "src/schemas/index.ts",
      "zod/index": "src/zod/index.ts",
      "webhook/index": "src/webhook/index.ts",
      "endpointslice/index": "src/endpointslice/index.ts",
      "testing/index": "src/testing/index.ts",
      "cli/bin": "src/cli/bin.ts",
      // `keelson dev` forks this from the folder of its own chunk.
      "lib/child": "src/cli/dev/child.ts",
    },
    outdir,
    chunkNames: "lib/[name]-[hash]",
    bundle: true,
    splitting: true,
    packages: "external",
    alias: vendorAliases,
    external: ["#vendor/*", "./load-pino.cjs"],
    format: "esm",
    platform: "node",
    target: "node20.19",
  });
  // It must stay CommonJS, and so apart. The default logger, which several entries share, imports it from a chunk.
  buildSync({
    absWorkingDir,
    entryPoints: ["src/logging/load-pino.cjs"],
    outfile: join(outdir, "lib/load-pino.cjs"),
    bundle: true,
    alias: vendorAliases,
    external: ["#vendor/*"],
    platform: "node",
  });
}
