// One replica of a sharded operator, as a process. It gives each ConfigMap one Secret for each round, and prints
// a line as each run begins and ends.

import { mkdirSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { defineController, loadConfig, Manager } from "keelson";
import { ConfigMap, Secret } from "keelson/kinds";

/** The time is the machine's monotonic clock, which all processes share. */
function report(type, fields) {
  writeSync(1, `${JSON.stringify({ type, at: Number(process.hrtime.bigint() / 1000n), ...fields })}\n`);
}

function isFirstToMake(folder) {
  try {
    mkdirSync(folder);
    return true;
  } catch {
    return false;
  }
}

async function reconcile({ metadata: { name: key }, data: { round, freezeLock } }, ctx) {
  report("begin", { key });
  try {
    const hasChild = (await ctx.owned(Secret)).some(({ metadata }) => metadata.labels.round === round);
    // Between the look and the write is the worst moment to be paused.
    if (freezeLock && isFirstToMake(freezeLock)) {
      report("frozen");
      process.kill(process.pid, "SIGSTOP");
    }
    if (!hasChild) await ctx.create(Secret, { metadata: { generateName: "child-", labels: { key, round } } });
    // Keys are nearly always running, so that two owners at once would overlap.
    await sleep(250, undefined, { signal: ctx.signal });
    ctx.requeueAfter(0);
  } finally {
    report("end", { key });
  }
}

async function runReplica({ kubeconfig, namespace, sharding }) {
  // It must not outlive a test run that was killed.
  const parent = process.ppid;
  setInterval(() => process.ppid === parent || process.exit(1), 1000).unref();
  const log = (...details) => report("log", { text: `${details.at(-1)} ${details[0].err?.message ?? ""}` });
  const logger = { debug() {}, info: log, warn: log, error: log, child: () => logger };
  const config = await loadConfig({ kubeconfig });
  const manager = new Manager({ config, namespace, sharding, workers: 32, logger });
  await manager.add(defineController({ name: "rounds", for: ConfigMap, owns: [Secret], reconcile })).run();
}

await runReplica(JSON.parse(process.argv[2]));
