// Whether Kubernetes has yet to finish deleting a Namespace. Its controller begins only five seconds after the deletion.
import type { Client } from "../../client/client.js";
import { KindNotServedError, NotFoundError } from "../../core/errors.js";
import { Namespace } from "../../kinds/core.js";
import { type Busy, working } from "./busy.js";

/** Which of these Namespaces are terminating, and will go with nobody's help. */
export async function namespacesBusy(client: Client, names: Iterable<string>): Promise<Busy[]> {
  const checks = [...names].map(async (name) =>
    (await isGoing(client, name)) ? [working(`the Namespace ${name} is being deleted`)] : [],
  );
  return (await Promise.all(checks)).flat();
}

async function isGoing(client: Client, name: string): Promise<boolean> {
  const namespace = await client.get(Namespace, name);
  if (!namespace?.metadata.deletionTimestamp || !namespace.spec?.finalizers?.includes("kubernetes"))
    return false;
  const troubles = namespace.status?.conditions?.filter(({ status }) => status === "True") ?? [];
  if (troubles.some(({ type }) => type.endsWith("Failure"))) return false;
  // The condition tells of the controller's last attempt, and what held that up may have gone since.
  const remaining = troubles.find(({ type }) => type === "NamespaceContentRemaining")?.message ?? "";
  for (const [resource] of remaining.matchAll(/\S+(?= has \d+ resource instances)/g))
    if (await hasAny(client, name, resource)) return false;
  return true;
}

/** `resource` is like `secrets.` or `deployments.apps`. */
async function hasAny(client: Client, namespace: string, resource: string): Promise<boolean> {
  try {
    const kind = await client.discovery.kindFor(resource);
    return (await client.list(kind, { namespace, metadataOnly: true })).length > 0;
  } catch (error) {
    if (error instanceof KindNotServedError || error instanceof NotFoundError) return false;
    throw error;
  }
}
