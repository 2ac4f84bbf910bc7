import type { PolicyRule } from "../../kinds/index.js";
import { certificateRules, type WebhookConfiguration, webhookManifests } from "../../webhook/manifests.js";
import type { Webhook } from "../../webhook/webhook.js";
import { podLabels } from "./deployment.js";
import { type Account, forRule, type Grant } from "./grants.js";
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
  namespaces: readonly string[] | undefined,
): WebhookObjects {
  if (webhooks.length === 0) return { crds: [], grants: [], rest: [] };
  const { name } = certificatesFor(account);
  const metadata = { name: serviceName(account.name), namespace: account.namespace };
  const { configurations, crds } = webhookManifests(webhooks, { name, service: metadata, namespaces });
  const { role, clusterRole } = certificateRules(webhooks, name);
  const grant = (rules: PolicyRule[], where?: string) =>
    rules.flatMap(({ apiGroups = [], resources = [], resourceNames, verbs }) =>
      forRule(account, { apiGroups, resources, resourceNames, verbs }, where),
    );
  const spec = { selector: podLabels(account.name), ports: [{ port: 443, targetPort: "webhook" }] };
  return {
    crds: crds.map((crd) => ({ ...crd })),
    grants: [...grant(role, account.namespace), ...grant(clusterRole)],
    rest: [
      { apiVersion: "v1", kind: "Service", metadata, spec },
      ...configurations.map((configuration) => sparingOwnPods(configuration, account)),
    ],
  };
}

function serviceName(operator: string): string {
  return `${operator}-webhooks`;
}

/** If a webhook on Pods had to admit the Pods that serve it, they could never start. */
function sparingOwnPods(configuration: WebhookConfiguration, { name, namespace }: Account): Manifest {
  const condition = {
    name: "keelson.dev/not-own-pod",
    expression:
      `!(request.namespace == "${namespace}" && object != null && ` +
      `has(object.spec.serviceAccountName) && object.spec.serviceAccountName == "${name}")`,
  };
  const webhooks = configuration.webhooks.map((webhook) =>
    webhook.rules?.some(({ apiGroups, resources }) => apiGroups?.includes("") && resources?.includes("pods"))
      ? { ...webhook, matchConditions: [...(webhook.matchConditions ?? []), condition] }
      : webhook,
  );
  return { ...configuration, webhooks };
}
