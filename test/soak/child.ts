// What a replica's process needs in either campaign. `Replica` is the parent's side.
import { readdirSync, readlinkSync } from "node:fs";
import { loadConfig } from "keelson";

const [kubeconfig, tokenFile] = process.argv.slice(2);
export const config = { ...(await loadConfig({ kubeconfig })), user: { tokenFile } };

/** Answers each message from the parent with the report that it names, and dies with the parent. */
export function answerParent(reports) {
  process.on("message", (question) => process.send({ resources, ...reports }[question]()));
  process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
  process.send("ready");
}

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
