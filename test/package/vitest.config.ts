import { defineConfig } from "vitest/config";

// These install from the npm registry, so they are not part of `npm test`.
export default defineConfig({
  test: {
    include: ["test/package/*.check.ts"],
    globalSetup: "test/package/tarball.ts",
    testTimeout: 900_000,
    hookTimeout: 900_000,
    expect: { poll: { timeout: 120_000, interval: 50 } },
  },
});
