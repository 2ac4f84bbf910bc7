import { afterEach, expect, test, vi } from "vitest";
import { watchEventLoop } from "../../src/telemetry/metrics/event-loop-delay.js";

afterEach(() => {
  vi.restoreAllMocks();
  vi.useRealTimers();
});

test.for([0, 500, 999])(
  "a stall that begins %i ms after a scrape shows in the next, and only there",
  (offset) => {
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    let now = 0;
    vi.spyOn(performance, "now").mockImplementation(() => now);
    const delays = watchEventLoop();
    const tickAfter = (ms) => {
      now += ms;
      vi.advanceTimersToNextTimer();
    };

    tickAfter(1000);
    expect(delays.take()).toEqual({ p50: 0, p99: 0, max: 0 });
    tickAfter(offset + 3000);
    for (let ticks = 0; ticks < 20; ticks++) tickAfter(1000);
    const late = (2000 + offset) / 1000;
    expect(delays.take()).toEqual({ p50: 0, p99: late, max: late });
    expect(delays.take()).toEqual({ p50: 0, p99: 0, max: 0 });

    delays.stop();
    expect(vi.getTimerCount()).toBe(0);
  },
);
