import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = fileURLToPath(new URL("src", import.meta.url));

/** The tests whose file names end so, as `.slow.cluster` picks `scale.slow.cluster.test.ts`. */
const named = (ending: string) => `{test,examples}/**/*${ending}.test.ts`;
const globalSetup = "test/support/shared-cluster.ts";
const setupFiles = "test/support/leak-check.ts";

function project(name: string, include: string[], exclude: string[], options = {}) {
  return {
    extends: true as const,
    test: {
      name,
      include: include.map(named),
      // The check against released commits has a command of its own.
      exclude: [...exclude.map(named), "test/released/**", "**/node_modules/**"],
      ...options,
    },
  };
}

export default defineConfig({
  resolve: {
    alias: [
      { find: /^keelson$/, replacement: `${source}/index.ts` },
      { find: /^keelson\/(\w+)$/, replacement: `${source}/$1/index.ts` },
    ],
  },
  test: {
    // Tests mostly wait for a server, so more workers than cores pay off.
    maxWorkers: 3,
    // A worker runs many files and imports the source once, as importing it takes longer than most files' tests.
    isolate: false,
    execArgv: ["--expose-gc"],
    // Limits for a hang, not speed targets.
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 25 } },
    projects: [
      project("unit", [""], [".cluster", ".isolated", ".slow"], { setupFiles }),
      project("cluster", [".cluster"], [".isolated.cluster", ".slow.cluster"], { setupFiles, globalSetup }),
      // A file that mocks a module or changes a global for good gets a process of its own.
      project("isolated", [".isolated"], [], { isolate: true }),
      project("isolated-cluster", [".isolated.cluster"], [], { isolate: true, globalSetup }),
      // So does a slow file, where the import hardly counts, so that leak tests measure only their own heap.
      project("slow", [".slow"], [], { isolate: true }),
      project("slow-cluster", [".slow.cluster"], [], { isolate: true, globalSetup }),
    ],
  },
});
