import { readFileSync } from "node:fs";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

// Taken this way so that the peers run with no flags but those of the image.
setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");

export function print(figures) {
  console.log(JSON.stringify(figures));
}

/**
 * What every cache peer is asked: pods or databases, a namespace or none, and a job. The job "sync" weighs the synced
 * cache, "stall" times the event loop during the sync, and "events" counts CPU from one numbered update to another.
 */
export function assignment() {
  const [resource, namespace, job, first, last] = process.argv.slice(2);
  const prefix = resource === "pods" ? "/api/v1" : "/apis/example.com/v1";
  const path = `${prefix}${namespace ? `/namespaces/${namespace}` : ""}/${resource}`;
  return { resource, namespace: namespace || undefined, path, job, first: Number(first), last: Number(last) };
}

/** Call it once the code is loaded. Its figures leave out what came before. */
export function begin() {
  const { job, first, last } = assignment();
  const heap = liveHeap();
  const cpu = process.cpuUsage();
  const cpuMs = () => Object.values(process.cpuUsage(cpu)).reduce((user, system) => user + system) / 1000;
  // The monitor wakes the process 200 times a second, so it never runs in a job that reports CPU.
  const stalls = job === "stall" ? monitorEventLoopDelay({ resolution: 5 }) : undefined;
  stalls?.enable();
  let [updates, cpuAtFirst] = [0, 0];

  const figuresByJob = {
    async sync() {
      const figures = { cpuMs: cpuMs(), peakRssMb: statusMb("VmHWM") };
      // The code that made the list still holds its last page in this turn of the loop.
      await setTimeout(20);
      const heapMb = (liveHeap() - heap) / 1e6;
      // V8's memory reducer would get there by itself. The Go peer is given the same favour.
      collect({ type: "major", execution: "sync", flavor: "last-resort" });
      await setTimeout(1000);
      return { ...figures, heapMb, steadyRssMb: statusMb("VmRSS") };
    },
    async stall() {
      await setTimeout(20);
      return { stallMs: stalls.max / 1e6 };
    },
    events: () => ({}),
  };

  return {
    /** `count` is asked last, which keeps the cache alive while it is weighed. */
    async synced(count) {
      print({ ...(await figuresByJob[job]()), objects: count() });
    },

    countUpdate() {
      if (++updates === first) cpuAtFirst = cpuMs();
      if (updates === last) print({ eventsPerCpuSecond: ((last - first) * 1000) / (cpuMs() - cpuAtFirst) });
    },
  };
}

export function liveHeap() {
  collect();
  collect();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

function statusMb(field) {
  return (
    (Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync("/proc/self/status", "utf8"))[1]) * 1024) /
    1e6
  );
}
