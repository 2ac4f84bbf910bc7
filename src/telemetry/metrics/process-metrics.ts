import { watchEventLoop } from "./event-loop-delay.js";
import type { Families } from "./families.js";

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

  const delays = watchEventLoop();
  families.sampled(
    "keelson_event_loop_delay_seconds",
    "How late timers ran since the last scrape.",
    ["statistic"],
    () => Object.entries(delays.take()).map(([statistic, value]) => [{ statistic }, value]),
  );
  return delays.stop;
}
