import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = fileURLToPath(new URL("src", import.meta.url));
const clusterTests = "{test,examples}/**/*.cluster.test.ts";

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
    execArgv: ["--expose-gc"],
    // Limits for a hang, not speed targets.
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 25 } },
    projects: [
      { extends: true, test: { name: "unit", include: ["test/**/*.test.ts"], exclude: [clusterTests] } },
      {
        extends: true,
        test: { name: "cluster", include: [clusterTests], globalSetup: "test/support/shared-cluster.ts" },
      },
    ],
  },
});
