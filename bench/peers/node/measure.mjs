import { readFileSync } from "node:fs";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

// Taken this way so that the peers run with no flags.
setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");

export function print(figures) {
  console.log(JSON.stringify(figures));
}

/** Call it once the code is loaded. Its figures leave out what came before. */
export function begin() {
  const heap = liveHeap();
  const cpu = process.cpuUsage();
  const stalls = monitorEventLoopDelay({ resolution: 5 });
  stalls.enable();
  const cpuMs = () => Object.values(process.cpuUsage(cpu)).reduce((user, system) => user + system) / 1000;

  return {
    cpuMs,

    /** `count` is asked last, which keeps the cache alive while it is weighed. */
    async synced(count) {
      const figures = { cpuMs: cpuMs(), peakRssMb: statusMb("VmHWM") };
      await setTimeout(20);
      const stallMs = stalls.max / 1e6;
      const heapMb = (liveHeap() - heap) / 1e6;
      // V8's memory reducer would get there by itself. The Go peer is given the same favour.
      collect({ type: "major", execution: "sync", flavor: "last-resort" });
      await setTimeout(2000);
      print({ ...figures, stallMs, heapMb, steadyRssMb: statusMb("VmRSS"), objects: count() });
    },

    /** Gives the function to call for each update. */
    countUpdates(wanted) {
      let [seen, cpuAtFirst] = [0, 0];
      return () => {
        if (++seen === 1) cpuAtFirst = cpuMs();
        if (seen === wanted) print({ eventsPerCpuSecond: (wanted * 1000) / (cpuMs() - cpuAtFirst) });
      };
    },
  };
}

/** What every cache peer is asked: pods or databases, a namespace or none, and how many updates to await. */
export function assignment() {
  const [resource, namespace, updates] = process.argv.slice(2);
  const prefix = resource === "pods" ? "/api/v1" : "/apis/example.com/v1";
  const path = `${prefix}${namespace ? `/namespaces/${namespace}` : ""}/${resource}`;
  return { resource, namespace: namespace || undefined, path, updates: Number(updates) };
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
