import { joinCluster, startSandbox } from "keelson/testing";
import { afterEach, expect, test, vi } from "vitest";

afterEach(() => vi.unstubAllEnvs());

test("with no shared cluster a sandbox says how to get one, and looks for no other", async () => {
  vi.stubEnv("KEELSON_TEST_CLUSTER", undefined);
  await expect(startSandbox()).rejects.toThrow("Call shareCluster() in your runner's global setup");
});

test("a shared cluster that has gone is reported", async () => {
  vi.stubEnv("KEELSON_TEST_CLUSTER", `${import.meta.dirname}/no-such-socket`);
  await expect(joinCluster()).rejects.toThrow("has stopped");
});
