import type { Namespaces } from "../../cache/informer.js";
import {
  certificatePermissions,
  type WebhookConfiguration,
  webhookManifests,
} from "../../webhook/manifests.js";
import type { Webhook } from "../../webhook/webhook.js";
import { podLabels } from "./deployment.js";
import { type Account, forPermission, type Grant } from "./grants.js";
import type { Manifest } from "./rbac.js";

export interface WebhookObjects {
  readonly crds: readonly Manifest[];
  readonly grants: readonly Grant[];
  /** The Service, and then the configurations. */
  readonly rest: readonly Manifest[];
}

/** How `keelson run` issues its certificate. Configurations have no namespace, so their name holds it. */
export function certificatesFor({ name, namespace }: Account) {
  return { name: `${serviceName(name)}.${namespace}`, hosts: [`${serviceName(name)}.${namespace}.svc`] };
}

export function webhookObjects(
  webhooks: readonly Webhook[],
  account: Account,
  watched: Namespaces | undefined,
): WebhookObjects {
  if (webhooks.length === 0) return { crds: [], grants: [], rest: [] };
  const { name } = certificatesFor(account);
  const metadata = { name: serviceName(account.name), namespace: account.namespace };
  const { configurations, crds } = webhookManifests(webhooks, {
    name,
    service: metadata,
    namespace: watched,
  });
  const spec = { selector: podLabels(account.name), ports: [{ port: 443, targetPort: "webhook" }] };
  return {
    crds: crds.map((crd) => ({ ...crd })),
    grants: certificatePermissions(webhooks, name).flatMap((each) =>
      forPermission(account, each, account.namespace),
    ),
    rest: [
      { apiVersion: "v1", kind: "Service", metadata, spec },
      ...configurations.map((configuration) => sparingOwnWorkload(configuration, account)),
    ],
  };
}

function serviceName(operator: string): string {
  return `${operator}-webhooks`;
}

/** By `group/resource`, where the objects that run the operator name its account. */
const accountPaths = new Map([
  ["/pods", "spec.serviceAccountName"],
  ["apps/replicasets", "spec.template.spec.serviceAccountName"],
  ["apps/deployments", "spec.template.spec.serviceAccountName"],
]);

/** If a webhook had to admit the Pods that serve it they could never start, nor a broken Deployment be mended. */
function sparingOwnWorkload(configuration: WebhookConfiguration, { name, namespace }: Account): Manifest {
  const webhooks = configuration.webhooks.map((webhook) => {
    const [rule] = webhook.rules ?? [];
    const path = accountPaths.get([rule?.apiGroups, rule?.resources].join("/"));
    if (!path) return webhook;
    const condition = {
      name: "keelson.dev/not-own-workload",
      expression:
        `!(request.namespace == "${namespace}" && object != null && ` +
        `has(object.${path}) && object.${path} == "${name}")`,
    };
    return { ...webhook, matchConditions: [...(webhook.matchConditions ?? []), condition] };
  });
  return { ...configuration, webhooks };
}
