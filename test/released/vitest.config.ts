import { defineConfig } from "vitest/config";

// These build every release from git history and the npm registry, so they are not part of `npm test`.
export default defineConfig({
  test: {
    include: ["test/released/*.check.ts"],
    globalSetup: "test/released/build.ts",
    maxWorkers: 2,
    // Limits for a hang, not speed targets.
    testTimeout: 600_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
  },
});
