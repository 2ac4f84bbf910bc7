import { Counter, Gauge, Histogram, Registry } from "prom-client";

/** Makes metrics in a registry of their own, never in prom-client's global one. */
export class Families {
  readonly registry = new Registry();

  counter(name: string, help: string, labelNames: readonly string[] = []): Counter {
    return new Counter({ name, help, labelNames, registers: [this.registry] });
  }

  gauge(name: string, help: string, labelNames: readonly string[] = []): Gauge {
    return new Gauge({ name, help, labelNames, registers: [this.registry] });
  }

  histogram(name: string, help: string, labelNames: readonly string[], buckets: number[]): Histogram {
    return new Histogram({ name, help, labelNames, buckets, registers: [this.registry] });
  }

  /** A gauge that is worked out at each scrape, so that its series go with what they describe. */
  sampled(name: string, help: string, labelNames: readonly string[], sample: () => Iterable<Sample>): void {
    const gauge: Gauge = new Gauge({
      name,
      help,
      labelNames,
      registers: [this.registry],
      collect() {
        gauge.reset();
        for (const [labels, value] of sample()) gauge.inc(labels, value);
      },
    });
  }

  /** The same for a counter whose total is kept elsewhere. */
  sampledTotal(
    name: string,
    help: string,
    labelNames: readonly string[],
    sample: () => Iterable<Sample>,
  ): void {
    const counter: Counter = new Counter({
      name,
      help,
      labelNames,
      registers: [this.registry],
      collect() {
        counter.reset();
        for (const [labels, value] of sample()) counter.inc(labels, value);
      },
    });
  }
}

/** Samples with equal labels add up. */
export type Sample = readonly [labels: Record<string, string>, value: number];
