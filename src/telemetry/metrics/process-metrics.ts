import { monitorEventLoopDelay } from "node:perf_hooks";
import type { Families } from "./families.js";

const resolutionMs = 20;

/** prom-client's default metrics can never be stopped, so these few stand in. The result stops them. */
export function processMetrics(families: Families): () => void {
  const gauge = (name: string, help: string, value: () => number) =>
    families.sampled(name, help, [], () => [[{}, value()]]);
  gauge("process_start_time_seconds", "When the process began.", () =>
    Math.round(performance.timeOrigin / 1000),
  );
  gauge("process_resident_memory_bytes", "Resident memory.", () => process.memoryUsage.rss());
  gauge("nodejs_heap_size_used_bytes", "JavaScript heap in use.", () => process.memoryUsage().heapUsed);
  families.sampledTotal("process_cpu_seconds_total", "User and system CPU time.", [], () => {
    const { user, system } = process.cpuUsage();
    return [[{}, (user + system) / 1e6]];
  });

  const delays = monitorEventLoopDelay({ resolution: resolutionMs });
  delays.enable();
  families.sampled(
    "keelson_event_loop_delay_seconds",
    "How late timers ran since the last scrape.",
    ["statistic"],
    () => {
      // Node measures from one tick to the next, which includes the interval itself.
      const late = (nanoseconds: number) => Math.max(0, nanoseconds / 1e9 - resolutionMs / 1000);
      const statistics = { p50: delays.percentile(50), p99: delays.percentile(99), max: delays.max };
      delays.reset();
      return Object.entries(statistics).map(([statistic, value]) => [{ statistic }, late(value)]);
    },
  );
  return () => void delays.disable();
}
