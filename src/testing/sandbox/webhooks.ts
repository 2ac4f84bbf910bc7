import type { Client } from "../../client/client.js";
import { webhookServer, type WebhookServer } from "../../webhook/server.js";
import type { SandboxOptions } from "./options.js";
import type { Site } from "./site.js";

/**
 * Resolves once the API server calls them. They stand outside the operator's lives, as those of a second replica
 * would: one that went down with it would refuse the test's own writes. `admin` keeps the registration out of the journal.
 */
export async function serveWebhooks(
  { webhooks = [], manager, logger, signal }: SandboxOptions,
  site: Site,
  admin: Client,
): Promise<WebhookServer | undefined> {
  if (webhooks.length === 0) return undefined;
  const { namespace } = { namespace: site.namespace, ...manager };
  const server = webhookServer({ webhooks, port: 0 });
  try {
    await server.listen({ client: site.client, log: logger, signal });
    await server.register({ client: admin, name: site.namespace, namespace, signal });
    return server;
  } catch (error) {
    await server.close();
    throw error;
  }
}
