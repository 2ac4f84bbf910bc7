import { defineConfig } from "vitest/config";

export default defineConfig({ test: { globalSetup: "test/cluster.js", testTimeout: 120_000 } });
