// Metrics behind TLS and the API server's login. This is loaded only if `metrics.secure` is set.
import { createServer } from "node:https";
import { deferred, LinkedAbort } from "../../core/async.js";
import type { MetricsOptions } from "../options.js";
import type { Runtime } from "../runtime.js";
import { type Listener, type Route, serve } from "../serve.js";
import { Gate } from "./gate.js";

export async function serveSecurely(
  runtime: Runtime,
  options: MetricsOptions,
  route: Route,
): Promise<Listener> {
  const { env, cache } = runtime;
  const source = await runtime.certificates(typeof options.secure === "object" ? options.secure : undefined);
  const https = createServer();
  const closing = new LinkedAbort();
  const certified = deferred();
  const renewing = source(({ cert, key }) => {
    https.setSecureContext({ cert, key, minVersion: "TLSv1.2" });
    certified.resolve();
  }, closing.signal).catch(certified.reject);
  const stop = async () => {
    closing.abort();
    await renewing;
  };

  // With a limit of its own, a flood of scrapes takes nothing from the controllers' share of requests.
  const gate = new Gate(cache.client.derive({ qps: 20, burst: 40, signal: closing.signal }), env);
  const guarded: Route = (url, headers) => {
    if (url.pathname !== "/metrics") return undefined;
    return gate
      .refusalOf(headers.authorization)
      .then(
        async (refusal) => refusal ?? (await route(url, headers)) ?? { status: 404, body: "Not found.\n" },
      );
  };
  try {
    await certified.promise;
    const listener = await serve("metrics", options, [guarded], env.logger, https);
    return { url: listener.url, close: () => listener.close().finally(stop) };
  } catch (error) {
    await stop();
    throw error;
  }
}
