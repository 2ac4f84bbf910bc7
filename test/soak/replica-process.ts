// One replica of the campaign. It answers each message from its parent with a report.
import { readdirSync, readlinkSync } from "node:fs";
import { loadConfig, Manager } from "keelson";
import { widgets } from "./operator.js";

const [kubeconfig, tokenFile] = process.argv.slice(2);
const config = { ...(await loadConfig({ kubeconfig })), user: { tokenFile } };
const sharding = { name: "soak", shards: 8, leaseMs: 10_000, renewDeadlineMs: 6000, retryMs: 1000 };
const manager = new Manager({ config, namespace: "default", sharding }).add(widgets);

function resources() {
  globalThis.gc();
  const isSocket = (descriptor) => {
    try {
      return readlinkSync(`/proc/self/fd/${descriptor}`).startsWith("socket:");
    } catch {
      return false;
    }
  };
  return {
    heapMb: Math.round(process.memoryUsage().heapUsed / 1e5) / 10,
    sockets: readdirSync("/proc/self/fd").filter(isSocket).length,
    timers: process.getActiveResourcesInfo().filter((type) => type === "Timeout").length,
  };
}

function state() {
  const stats = manager.loops.map(({ queue }) => queue.stats);
  const caches = manager.cache.sharedInformers.map(({ selection, store }) => [
    selection.kind.kind,
    store.list().map(({ metadata }) => `${metadata.uid}@${metadata.resourceVersion}`),
  ]);
  return {
    shards: manager.loops[0]?.tenures.size ?? 0,
    busy: stats.reduce(
      (sum, { fresh, background, delayed, running }) => sum + fresh + background + delayed + running.size,
      0,
    ),
    caches: Object.fromEntries(caches),
  };
}

process.on("message", (question) => process.send(question === "resources" ? resources() : state()));
process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
process.send("ready");
await manager.run();
