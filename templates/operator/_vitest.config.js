import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    // The first run downloads etcd and kube-apiserver.
    hookTimeout: 600_000,
    testTimeout: 60_000,
    expect: { poll: { timeout: 30_000 } },
  },
});
