import { once } from "node:events";
import { get as getSecurely } from "node:https";
import { text } from "node:stream/consumers";
import { Manager } from "keelson";
import { onTestFinished } from "vitest";
import { recordingLogger } from "../support/recording-logger.js";

/** No stall of a busy machine loses such a Lease. */
export const patient = { leaseMs: 120_000, renewDeadlineMs: 100_000 };

/** A manager on one new namespace, which stops with the test. */
export async function managerIn(cluster, options = {}) {
  const namespace = options.namespace ?? (await cluster.namespace());
  const logger = recordingLogger();
  const manager = new Manager({ config: cluster.config, logger, drainMs: 0, namespace, ...options });
  onTestFinished(() => manager.stop());
  return { manager, logger, namespace, at: (name) => ({ namespace, name }) };
}

export async function get(url) {
  const response = await fetch(url);
  return { status: response.status, body: await response.text() };
}

/** A request to secure metrics. With no `ca` it takes any certificate, as a scraper of a self-signed one must. */
export async function scrape(url, token?, ca?) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const request = getSecurely(url, { headers, ca, rejectUnauthorized: Boolean(ca), agent: false });
  const [response] = await once(request, "response");
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}
