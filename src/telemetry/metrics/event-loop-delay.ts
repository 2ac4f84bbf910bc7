/** Waking an idle process costs about 0.2 ms of CPU. A stall shows as its length, less at most this much. */
const intervalMs = 1000;
/** An hour's worth, for a process that nobody scrapes. */
const mostSamples = 3600;

/**
 * Measures how late a timer runs, in real time whatever the manager's clock is. Node's `monitorEventLoopDelay` skips the
 * interval that follows each reset, and at this pace that would hide a stall which begins soon after a scrape.
 */
export function watchEventLoop() {
  const delays: number[] = [];
  let last = performance.now();
  const timer = setInterval(() => {
    const now = performance.now();
    if (delays.push(Math.max(0, now - last - intervalMs) / 1000) > mostSamples) delays.shift();
    last = now;
  }, intervalMs);
  timer.unref();
  return {
    /** In seconds, over the time since the last call. */
    take() {
      const sorted = delays.splice(0).sort((a, b) => a - b);
      const quantile = (share: number) => sorted[Math.ceil(share * sorted.length) - 1] ?? 0;
      return { p50: quantile(0.5), p99: quantile(0.99), max: quantile(1) };
    },
    stop: () => clearInterval(timer),
  };
}
