import type { Namespaces } from "../../cache/informer.js";
import type { MutatingWebhook } from "../../kinds/admissionregistration.js";
import { type Account, forPermission, type Grant } from "../../manager/grants.js";
import type { Manifest } from "../../manager/rbac.js";
import { certificatePermissions, webhookManifests } from "../../webhook/manifests.js";
import type { Webhook } from "../../webhook/webhook.js";
import { certificateName, serviceName } from "./certificates.js";
import { podLabels } from "./deployment.js";

export { certificatesFor } from "./certificates.js";

export interface WebhookObjects {
  readonly crds: readonly Manifest[];
  /** What a self-issued certificate needs. */
  readonly certificateGrants: readonly Grant[];
  /** The permission by which the configurations know the operator's own account. */
  readonly markGrants: readonly Grant[];
  /** It is empty, and the operator fills it. Kustomize renames a role's `resourceNames` only for a Secret that it sees. */
  readonly secret: Manifest;
  readonly service: Manifest;
  readonly configurations: readonly (Manifest & { readonly webhooks: readonly MutatingWebhook[] })[];
}

/** `serviceAccount` is what the Pods run as, which in a chart need not have the installation's name. */
export function webhookObjects(
  webhooks: readonly Webhook[],
  account: Account,
  watched: Namespaces | undefined,
  serviceAccount: string,
): WebhookObjects {
  const { namespace } = account;
  const name = certificateName(account);
  const metadata = { name: serviceName(account.name), namespace };
  const { configurations, crds } = webhookManifests(webhooks, {
    name,
    service: metadata,
    namespace: watched,
  });
  const spec = { selector: podLabels(account.name), ports: [{ port: 443, targetPort: "webhook" }] };
  const isMarked = configurations
    .flatMap((configuration) => configuration.webhooks)
    .some((webhook) => accountPaths.has(subjectOf(webhook)) || isOnSecrets(webhook));
  return {
    crds: crds.map((crd) => ({ ...crd })),
    certificateGrants: certificatePermissions(webhooks, name).flatMap((each) =>
      forPermission(account, each, namespace),
    ),
    markGrants: isMarked ? [markOf(account)] : [],
    secret: { apiVersion: "v1", kind: "Secret", metadata: { name, namespace } },
    service: { apiVersion: "v1", kind: "Service", metadata, spec },
    configurations: configurations.map((configuration) => ({
      ...configuration,
      webhooks: configuration.webhooks.map((webhook) => ({
        ...sparingOwnCertificate(sparingOwnWorkload(webhook, account, serviceAccount), account),
        // A list of rules is owned whole, so a default that is left out makes a server-side apply conflict.
        rules: webhook.rules?.map((rule) => ({ ...rule, scope: rule.scope ?? "*" })),
      })),
    })),
  };
}

function subjectOf({ rules: [rule] = [] }: MutatingWebhook): string {
  return [rule?.apiGroups, rule?.resources].join("/");
}

export function isOnSecrets(webhook: MutatingWebhook): boolean {
  return subjectOf(webhook) === "/secrets";
}

/**
 * A permission that allows nothing, and only marks the operator's account. Kustomize changes no name inside a match
 * condition, but it keeps bindings right, so a condition can still ask who holds this. It is granted across the
 * cluster, where no owner of a namespace can grant it.
 */
function markOf(account: Account): Grant {
  const name = `${account.namespace}:${account.name}`;
  return {
    account,
    namespace: undefined,
    group: "keelson.dev",
    resource: "webhooks",
    name,
    verbs: ["serve"],
  };
}

/** An expression for whether someone has the mark. Whoever is also allowed a verb that nobody grants has a wildcard. */
function hasMark(authorizer: string, account: Account): string {
  const { group, resource, name = "" } = markOf(account);
  const may = (verb: string) =>
    `${authorizer}.group("${group}").resource("${resource}").name("${name}").check("${verb}").allowed()`;
  return `${may("serve")} && !${may("anything")}`;
}

/** By `group/resource`, where the objects that run the operator name its account. */
const accountPaths = new Map([
  ["/pods", "spec.serviceAccountName"],
  ["apps/replicasets", "spec.template.spec.serviceAccountName"],
  ["apps/deployments", "spec.template.spec.serviceAccountName"],
]);

/** If a webhook had to admit the Pods that serve it they could never start, nor a broken Deployment be mended. */
function sparingOwnWorkload(webhook: MutatingWebhook, account: Account, serviceAccount: string) {
  const path = accountPaths.get(subjectOf(webhook));
  if (!path) return webhook;
  const runsAs = `object.${path}`;
  const asPrinted = `request.namespace == "${account.namespace}" && ${runsAs} == "${serviceAccount}"`;
  const asMoved =
    `${runsAs}.contains("${serviceAccount}") && ` +
    hasMark(`authorizer.serviceAccount(request.namespace, ${runsAs})`, account);
  const condition = {
    name: "keelson.dev/not-own-workload",
    expression: `!(object != null && has(${runsAs}) && (${asPrinted} || ${asMoved}))`,
  };
  return { ...webhook, matchConditions: [...(webhook.matchConditions ?? []), condition] };
}

/** `webhookManifests` spares the Secret under its printed name. This also lets the operator write it under another. */
function sparingOwnCertificate(webhook: MutatingWebhook, account: Account): MutatingWebhook {
  if (!isOnSecrets(webhook)) return webhook;
  const isOwn = `has(request.name) && request.name.contains("${certificateName(account)}")`;
  const matchConditions = webhook.matchConditions?.map(({ name, expression }) => ({
    name,
    expression:
      name === "keelson.dev/not-own-certificate"
        ? `${expression} && !(${isOwn} && ${hasMark("authorizer", account)})`
        : expression,
  }));
  return { ...webhook, matchConditions };
}
