// Exploration ends a lag once nothing has happened for 10 s, and each of these tests waits that out in real time.
import { defineController } from "keelson";
import { explore } from "keelson/testing";
import { test, vi } from "vitest";
import { flawedOperators, Order } from "./flawed-operators.js";

// A limit for a hang: each test here starts several sandboxes, one after another.
vi.setConfig({ testTimeout: 600_000 });

const onProgress = () => undefined;
const place = (t) => t.client.create(Order, { metadata: { name: "a" }, spec: {} });
const controller = (options) => defineController({ name: "order", for: Order, ...options });

test.concurrent("a lag outlasts a slow server, so the bug is still found", async ({ expect }) => {
  const { controllers, scenario } = flawedOperators
    .find(({ foundBy }) => foundBy === "lag:configmaps:1")
    .make(false);
  let runs = 0;
  const slowly = (t) => {
    if (++runs > 2) t.relay.delayReplies({ verb: "create", resource: "configmaps", times: 1 }, 12_000);
    return scenario(t);
  };
  const exploring = explore({ controllers, scenario: slowly, only: "lag:configmaps", onProgress });
  await expect(exploring).rejects.toThrow("ConfigMap a-* #2 should not exist");
});

test.concurrent("a lag ends for a scenario that waits in its own way", async ({ expect }) => {
  const controllers = [controller({ reconcile: (_, ctx) => ctx.setStatus({ note: "seen" }) })];
  const scenario = async (t) => {
    await place(t);
    await expect
      .poll(async () => (await t.client.get(Order, "a")).status, { timeout: 300_000, interval: 200 })
      .toBeDefined();
  };
  expect((await explore({ controllers, scenario, only: "lag", onProgress })).passed).toEqual([
    "lag:orders:1",
  ]);
});
