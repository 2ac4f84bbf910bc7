// What `keelson dev` puts into a cluster before the operator starts.
import type { Client } from "../../client/client.js";
import { UsageError } from "../../core/errors.js";
import { defineKind, groupKindOf } from "../../core/kind.js";
import type { ManagerOptions } from "../../manager/options.js";
import { installCrds } from "../../testing/control-plane/install-crds.js";
import { say } from "../exit.js";
import { type Account, grantsFor } from "../../manager/grants.js";
import { type Manifest, rbacObjects } from "../../manager/rbac.js";
import { needsOf } from "../operator/needs.js";
import type { Operator } from "../operator/operator.js";

/** The accounts and roles of `keelson manifests`. If they cannot be derived yet, there are none. */
export async function rehearsalRbac(operator: Operator, options: ManagerOptions, account: Account) {
  const needs = await needsOf(operator, options, account);
  try {
    return rbacObjects(account, grantsFor(needs));
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    say(`warning: running as the administrator. ${error.message}`);
    return [];
  }
}

/** CRDs with conversions are left to the webhook server, which knows its own address. */
export async function installLocally(
  client: Client,
  { resources }: Operator,
  rbac: readonly Manifest[],
  signal: AbortSignal,
): Promise<void> {
  const names = new Set(rbac.flatMap(({ metadata }) => metadata.namespace ?? []));
  const namespaces = [...names].map((name) => ({ apiVersion: "v1", kind: "Namespace", metadata: { name } }));
  await applyAll(client, [...namespaces, ...rbac], signal);
  await installCrds(
    client,
    resources.filter(({ convert }) => !convert),
    signal,
  );
}

/** CRDs only. A webhook that the server cannot reach would block other people's writes. */
export async function installInNamed(
  client: Client,
  { resources, webhooks }: Operator,
  signal: AbortSignal,
): Promise<void> {
  if (webhooks.length > 0) say("warning: webhooks are served only on the local control plane, and not here.");
  for (const resource of resources) {
    if (resource.convert)
      say(`warning: ${groupKindOf(resource)} has conversions, so its CRD is left as it is.`);
    else await applyAll(client, [{ ...resource.crd() }], signal);
  }
}

async function applyAll(client: Client, objects: readonly Manifest[], signal: AbortSignal): Promise<void> {
  for (const object of objects) {
    const kind = defineKind({ apiVersion: object.apiVersion, kind: object.kind });
    await client.apply(kind, object, { fieldManager: "keelson-dev", force: true, signal });
  }
}
