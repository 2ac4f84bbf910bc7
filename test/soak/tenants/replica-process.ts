// One replica of the tenant campaign. Its workers, retries and Lease timings are keelson's defaults.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { Manager } from "keelson";
import { answerParent, config } from "../child.js";
import { gadgets, leaseName, tenantLabels } from "./operator.js";

const manager = new Manager({
  config,
  namespace: { labels: tenantLabels },
  leaderElection: { name: leaseName, namespace: "default" },
  health: { port: 0 },
}).add(gadgets);

const stalls = monitorEventLoopDelay();
stalls.enable();
let cpuSince = process.cpuUsage();

/** How busy the process has been since it was last asked. */
function effort() {
  const { user, system } = process.cpuUsage(cpuSince);
  const { fresh, background } = manager.loops[0].queue.stats;
  const report = {
    keysWaiting: fresh + background,
    cpuMs: Math.round((user + system) / 1000),
    longestStallMs: Math.round(stalls.max / 1e6),
  };
  cpuSince = process.cpuUsage();
  stalls.reset();
  return report;
}

answerParent({ effort, urls: () => manager.urls });
await manager.run();
// The channel to the parent would keep the process alive.
process.exit();
