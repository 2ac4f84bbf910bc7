import type { Namespaces } from "../cache/informer.js";
import { checkNamespaces } from "../cache/namespaces.js";
import { UsageError } from "../core/errors.js";
import { draft } from "../core/json.js";
import type { Kind } from "../core/kind.js";
import type { Ref } from "../core/object.js";
import { checkOptions } from "../core/options.js";
import type { Permission } from "../core/permissions.js";
import {
  type MutatingWebhook,
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from "../kinds/admissionregistration.js";
import { CustomResourceDefinition } from "../kinds/apiextensions.js";
import { Secret } from "../kinds/core.js";
import type { AnyResource } from "../resource/resource.js";
import { toNamespaceSelector } from "./selectors.js";
import { checkWebhooks, type Webhook } from "./webhook.js";

/** The options of `webhookManifests`. */
export interface WebhookManifestOptions {
  /** The name of both configurations. With self-issued certificates, it must be `certificates.name`. */
  readonly name: string;
  /** The Service in front of the server. Its port defaults to 443. Give this or `url`. */
  readonly service?:
    { readonly namespace: string; readonly name: string; readonly port?: number | undefined } | undefined;
  /** The server's address, such as `https://127.0.0.1:9443`. Each webhook's path is added to it. */
  readonly url?: string | undefined;
  /** The authority of the server's certificate, as PEM text. Default: none, for when the CA is injected. */
  readonly caBundle?: string | undefined;
  /** Reviews only objects in these namespaces, and cluster-scoped ones. Default: all. */
  readonly namespace?: Namespaces | undefined;
}

export interface WebhookConfiguration {
  readonly apiVersion: "admissionregistration.k8s.io/v1";
  readonly kind: "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration";
  readonly metadata: { readonly name: string };
  readonly webhooks: readonly MutatingWebhook[];
}

/** The objects that `webhookManifests` gives. */
export interface WebhookManifests {
  /**
   * A MutatingWebhookConfiguration if there are mutators, and then a ValidatingWebhookConfiguration if there are
   * validators.
   * @shown object[]
   */
  readonly configurations: WebhookConfiguration[];
  /**
   * The whole CRD of each converter's resource, pointing at its webhook.
   * @shown CustomResourceDefinition[]
   */
  readonly crds: ReturnType<AnyResource["crd"]>[];
}

export const configurationKinds = [
  ["mutate", MutatingWebhookConfiguration],
  ["validate", ValidatingWebhookConfiguration],
] as const;

/** Gives the objects that make the API server call these webhooks. */
export function webhookManifests(
  webhooks: readonly Webhook[],
  options: WebhookManifestOptions,
): WebhookManifests {
  checkWebhooks("webhookManifests", webhooks);
  checkOptions("webhookManifests", options, ["name", "service", "url", "caBundle", "namespace"]);
  const { name, service, url, caBundle, namespace } = options;
  checkNamespaces("webhookManifests", namespace);
  if (!name) throw new UsageError("webhookManifests: give the configurations a name.");
  if (!service === !url || (url && !url.startsWith("https://"))) {
    throw new UsageError("webhookManifests: give either a service, or a url that starts with https://.");
  }
  if (service) checkOptions("webhookManifests: service", service, ["namespace", "name", "port"]);
  const clientConfig = (path: string) => ({
    ...(service && { service: { ...service, path } }),
    ...(url && { url: url.replace(/\/$/, "") + path }),
    ...(caBundle && { caBundle: Buffer.from(caBundle).toString("base64") }),
  });

  const configurations = configurationKinds.flatMap(([type, { apiVersion, kind }]) => {
    const entries = webhooks.flatMap(({ path, registration }) => {
      if (registration.type !== type) return [];
      let entry: MutatingWebhook = { ...registration.entry, clientConfig: clientConfig(path) };
      if (namespace) entry = limitedTo(namespace, entry);
      return service ? sparing({ namespace: service.namespace, name }, entry) : entry;
    });
    return entries.length > 0 ? { apiVersion, kind, metadata: { name }, webhooks: draft(entries) } : [];
  });
  const crds = webhooks.flatMap(({ path, registration }) =>
    registration.type === "convert"
      ? registration.resource.crd({ conversionWebhook: clientConfig(path) })
      : [],
  );
  return { configurations, crds };
}

function limitedTo(namespace: Namespaces, entry: MutatingWebhook): MutatingWebhook {
  const matchExpressions = [
    ...(entry.namespaceSelector?.matchExpressions ?? []),
    ...(toNamespaceSelector("webhookManifests", namespace).matchExpressions ?? []),
  ];
  return { ...entry, namespaceSelector: { matchExpressions } };
}

/** The server cannot answer before it has a certificate, so it must not be asked about the Secret that holds it. */
function sparing(secret: Ref, entry: MutatingWebhook): MutatingWebhook {
  const [rule] = entry.rules ?? [];
  if (rule?.apiGroups?.[0] !== "" || rule.resources?.[0] !== "secrets") return entry;
  const [namespace, name] = [JSON.stringify(secret.namespace), JSON.stringify(secret.name)];
  const expression = `!(request.namespace == ${namespace} && has(request.name) && request.name == ${name})`;
  const condition = { name: "keelson.dev/not-own-certificate", expression };
  return { ...entry, matchConditions: [...(entry.matchConditions ?? []), condition] };
}

/** An object that must carry the CA. */
export interface Injectable {
  readonly kind: Kind;
  readonly name: string;
}

export function injectables(webhooks: readonly Webhook[], name: string): Injectable[] {
  const has = (type: string) => webhooks.some(({ registration }) => registration.type === type);
  return [
    ...configurationKinds.filter(([type]) => has(type)).map(([, kind]) => ({ kind, name })),
    ...webhooks
      .filter(({ registration }) => registration.type === "convert")
      .map((converter) => ({ kind: CustomResourceDefinition, name: converter.name })),
  ];
}

/** All that `certificates: { name }` needs. Even `create` is limited by name, as the Secret is made by an apply. */
export function certificatePermissions(webhooks: readonly Webhook[], name: string): Permission[] {
  const verbs = ["get", "list", "watch", "patch"];
  return [
    { resource: Secret, resourceNames: [name], verbs: [...verbs, "create"] },
    ...injectables(webhooks, name).map((target) => ({
      resource: target.kind,
      resourceNames: [target.name],
      verbs,
    })),
  ];
}
