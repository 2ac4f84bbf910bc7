import { defineController } from "keelson";
import { Secret } from "keelson/kinds";
import { expect, test, vi } from "vitest";
import { useCluster } from "../support/cluster.js";
import { managerIn } from "./support.js";

const loaded = vi.hoisted(() => []);
vi.mock("prom-client", (original) => (loaded.push("metrics"), original()));
vi.mock("@opentelemetry/api", (original) => (loaded.push("traces"), original()));
vi.mock("../../src/telemetry/inspector/history.js", (original) => (loaded.push("history"), original()));
vi.mock("../../src/telemetry/metrics/gate.js", (original) => (loaded.push("login"), original()));

const cluster = useCluster();
const servers = () => process.getActiveResourcesInfo().filter((name) => name === "TCPServerWrap");

test("what is not asked for is not loaded, hooked or served, and what is ends with the manager", async () => {
  const { manager: plain } = await managerIn(cluster);
  await plain.add(defineController({ name: "idle", for: Secret, reconcile: () => undefined })).start();
  expect([loaded, plain.urls, servers(), plain.client.env.instruments]).toEqual([[], {}, [], {}]);

  const { manager } = await managerIn(cluster, { metrics: { port: 0 }, inspector: { port: 0 } });
  await manager.start();
  expect([loaded, servers().length]).toEqual([["metrics", "history"], 2]);
  await manager.stop();
  expect(Object.values(manager.client.env.instruments).filter(Boolean)).toEqual([]);
  await expect.poll(servers).toEqual([]);
});
