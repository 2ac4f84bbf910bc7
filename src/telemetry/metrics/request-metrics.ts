import type { Clock } from "../../core/clock.js";
import type { Instruments } from "../../core/instruments.js";
import type { Families } from "./families.js";

const requestBuckets = [0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60];
const webhookBuckets = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

/** client-go's metrics for requests to the API server. */
export function clientMetrics(families: Families, clock: Clock): Instruments {
  const seconds = (name: string, help: string) =>
    families.histogram(name, help, ["verb", "host"], requestBuckets);
  const requests = families.counter("rest_client_requests_total", "Requests sent.", [
    "code",
    "method",
    "host",
  ]);
  const retries = families.counter("rest_client_request_retries_total", "Requests sent again.", [
    "code",
    "verb",
    "host",
  ]);
  const duration = seconds("rest_client_request_duration_seconds", "The time until a reply's headers.");
  const throttling = seconds(
    "rest_client_rate_limiter_duration_seconds",
    "Waits for the client's rate limit.",
  );

  return {
    async aroundRequest({ method, host, retry }, send) {
      const beganAt = clock.now();
      let code = "<error>";
      try {
        const reply = await send();
        code = String(reply.status);
        return reply;
      } finally {
        requests.inc({ code, method, host });
        duration.observe({ verb: method, host }, (clock.now() - beganAt) / 1000);
        if (retry > 0) retries.inc({ code, verb: method, host });
      }
    },
    throttled: ({ method, host }, waitedMs) => throttling.observe({ verb: method, host }, waitedMs / 1000),
  };
}

/** controller-runtime's metrics for requests from the API server. */
export function webhookMetrics(families: Families, clock: Clock): Instruments {
  const prefix = "controller_runtime_webhook";
  const latency = families.histogram(
    `${prefix}_latency_seconds`,
    "How long reviews take.",
    ["webhook"],
    webhookBuckets,
  );
  const requests = families.counter(`${prefix}_requests_total`, "Reviews, by HTTP status.", [
    "webhook",
    "code",
  ]);
  const inFlight = families.gauge(`${prefix}_requests_in_flight`, "Reviews under way.", ["webhook"]);
  const panics = families.counter(`${prefix}_panics_total`, "Reviews whose handler threw unexpectedly.");

  return {
    webhookRequest(webhook) {
      const beganAt = clock.now();
      inFlight.inc({ webhook });
      for (const code of ["200", "500"]) requests.inc({ webhook, code }, 0);
      return (code, panicked) => {
        inFlight.dec({ webhook });
        requests.inc({ webhook, code: String(code) });
        latency.observe({ webhook }, (clock.now() - beganAt) / 1000);
        if (panicked) panics.inc();
      };
    },
  };
}
