import type { MetricsOptions } from "../options.js";
import type { Part, Runtime } from "../runtime.js";
import type { Answer } from "../serve.js";
import { cacheMetrics, leaseMetrics } from "./cluster-metrics.js";
import { controllerMetrics } from "./controller-metrics.js";
import { Families } from "./families.js";
import { fleetMetrics } from "./fleet-metrics.js";
import { processMetrics } from "./process-metrics.js";
import { clientMetrics, webhookMetrics } from "./request-metrics.js";

export function openMetrics(runtime: Runtime, { extra }: MetricsOptions): Part {
  const { clock, logger } = runtime.env;
  const families = new Families();
  const { registry } = families;
  fleetMetrics(families, runtime);

  const usersText = async () => {
    try {
      return (await extra?.())?.trim() ?? "";
    } catch (err) {
      logger.error({ err }, "Leaving metrics.extra out of a scrape");
      return "";
    }
  };
  const scrape = async (): Promise<Answer> => {
    const theirs = await usersText();
    // A name must not appear twice, and prom-client's defaults have some of ours.
    const names = registry.getMetricsAsArray().map(({ name }) => name);
    const ours = names.filter((name) => !theirs.includes(`# TYPE ${name} `));
    const texts = await Promise.all(ours.map((name) => registry.getSingleMetricAsString(name)));
    return {
      status: 200,
      type: "text/plain; version=0.0.4",
      body: `${[...texts, theirs].join("\n").trim()}\n`,
    };
  };

  return {
    instruments: {
      ...controllerMetrics(families, runtime),
      ...clientMetrics(families, clock),
      ...webhookMetrics(families, clock),
      ...cacheMetrics(families, runtime),
      ...leaseMetrics(families, runtime),
    },
    route: ({ pathname }) => (pathname === "/metrics" ? scrape() : undefined),
    close: processMetrics(families),
  };
}
