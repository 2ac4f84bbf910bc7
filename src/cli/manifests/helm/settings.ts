// A chart's values: what each means, what it may hold, and its default. values.yaml and its schema are made from this.
import { deploymentFor, podPorts, type Workload } from "../deployment.js";
import { longestName } from "../../package.js";

export interface Setting {
  /** Such as `image.tag`. */
  readonly path: string;
  readonly description: string;
  /** A JSON Schema. */
  readonly schema: object;
  readonly default: unknown;
  /** Whether the templates work without it. */
  readonly isOptional: boolean;
}

export interface Defaults {
  readonly workload: Workload;
  readonly image: { readonly repository: string; readonly tag: string };
  readonly isNamespaced: boolean;
  readonly isSecure: boolean;
}

const text = { type: "string" };
const flag = { type: "boolean" };
const map = { type: "object" };
const textMap = { type: "object", additionalProperties: text };
const maps = { type: "array", items: map };
const count = { type: "integer", minimum: 0 };
const port = { type: "integer", minimum: 1, maximum: 65_535 };
const name = (maxLength: number) => ({ ...text, maxLength, pattern: "^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$" });

export function settingsOf({ workload, image, isNamespaced, isSecure }: Defaults): Setting[] {
  const { spec } = deploymentFor(workload);
  const pod = spec.template.spec;
  const [container] = pod.containers;
  const setting =
    (isOptional: boolean) => (path: string, schema: object, value: unknown, description: string) => ({
      path,
      description,
      schema,
      default: value,
      isOptional,
    });
  const [needed, optional] = [setting(false), setting(true)];
  // The command has no flag that overrides the module's choice.
  const isAlwaysSecure = Boolean(workload.options.metrics?.secure);

  return [
    needed(
      "image.repository",
      { ...text, pattern: "^\\S+$" },
      image.repository,
      "The operator's image, without its tag.",
    ),
    optional(
      "image.tag",
      { type: ["string", "number"] },
      image.tag,
      "A tag, a digest or TAG@DIGEST. If it is empty, the chart's appVersion.",
    ),
    optional(
      "image.pullPolicy",
      { enum: ["", "Always", "IfNotPresent", "Never"] },
      "",
      "If it is empty, Kubernetes chooses by the tag.",
    ),
    optional("imagePullSecrets", maps, [], "Such as [{ name: registry }]."),
    optional(
      "fullnameOverride",
      name(253),
      "",
      `Names the objects and Leases in place of the release. Beyond ${longestName} characters it is shortened.`,
    ),
    needed(
      "manager.enabled",
      flag,
      true,
      "Whether the operator runs. Without it there is no Deployment, and no admission webhook is called.",
    ),
    needed("replicas", count, spec.replicas, "How many Pods run."),
    optional("strategy", map, spec.strategy, "How the Deployment replaces its Pods."),
    optional(
      "args",
      { type: "array", items: text },
      [],
      'More flags for "keelson run". The roles do not follow them.',
    ),
    optional("moduleArgs", { type: "array", items: text }, workload.moduleArgs, "The module's own flags."),
    optional("env", maps, [], "More environment variables, such as [{ name: KEELSON_LOG, value: debug }]."),
    optional("resources", map, container.resources, "Memory grows with the number of cached objects."),
    optional("podSecurityContext", map, pod.securityContext, "The Pod's."),
    optional("securityContext", map, container.securityContext, "The container's."),
    needed(
      "terminationGracePeriodSeconds",
      count,
      pod.terminationGracePeriodSeconds,
      "It must outlast the operator's drain.",
    ),
    optional("priorityClassName", text, "", "The Pods' priority."),
    optional("nodeSelector", textMap, {}, "The labels of the nodes that may run the Pods."),
    optional("affinity", map, {}, "As in a Pod."),
    optional("tolerations", maps, [], "As in a Pod."),
    optional("topologySpreadConstraints", maps, [], "As in a Pod."),
    optional("volumes", maps, [], "More volumes for the Pod."),
    optional("volumeMounts", maps, [], "Where the container has them."),
    optional("labels", textMap, {}, "For the Deployment."),
    optional("annotations", textMap, {}, "For the Deployment."),
    optional("podLabels", textMap, {}, "For the Pods."),
    optional("podAnnotations", textMap, {}, "For the Pods."),
    needed("serviceAccount.create", flag, true, "If it is false, name an account that exists."),
    optional("serviceAccount.name", name(253), "", "If it is empty, the name of the Deployment."),
    optional("serviceAccount.annotations", textMap, {}, "For a cloud's workload identity, say."),
    needed(
      "rbac.namespaced",
      flag,
      isNamespaced,
      "Whether the operator watches only the release's namespace, and gets Roles there.",
    ),
    needed(
      "rbac.userRoles.enabled",
      flag,
      true,
      "Whether each kind has an admin, an editor and a viewer role, for you to bind.",
    ),
    needed(
      "rbac.userRoles.aggregate",
      flag,
      false,
      "Whether those are added to the cluster's admin, edit and view roles.",
    ),
    needed(
      "crds.enabled",
      flag,
      true,
      "Whether this release installs and upgrades the CRDs. Only one release can.",
    ),
    needed(
      "crds.keep",
      flag,
      true,
      "Whether the CRDs outlive the release. Deleting a CRD deletes all of its objects.",
    ),
    needed("metrics.enabled", flag, true, "Whether /metrics is served, and has a Service."),
    needed("metrics.port", port, podPorts.metrics, "Of the container and the Service."),
    needed(
      "metrics.secure",
      isAlwaysSecure ? { enum: [true] } : flag,
      isSecure || isAlwaysSecure,
      "Whether it is served over HTTPS, and only to those whom the API server allows.",
    ),
    needed("health.port", port, podPorts.health, "Where the probes are answered."),
    needed(
      "webhook.enabled",
      flag,
      true,
      "Whether the API server calls the operator's admission webhooks. Conversions are always called.",
    ),
    needed("webhook.port", port, workload.webhookPort ?? podPorts.webhook, "Of the container."),
    needed(
      "certManager.enabled",
      flag,
      false,
      "Whether cert-manager, and not the operator, issues the certificates of webhooks and secure metrics.",
    ),
    needed("podDisruptionBudget.enabled", flag, true, "Whether evictions are limited."),
    needed(
      "podDisruptionBudget.maxUnavailable",
      { type: ["integer", "string"], minimum: 0, pattern: "^\\d+%$" },
      1,
      "A number of Pods, or a percentage.",
    ),
    needed(
      "serviceMonitor.enabled",
      flag,
      false,
      "Whether the Prometheus Operator is told to scrape the metrics.",
    ),
    optional(
      "serviceMonitor.labels",
      textMap,
      {},
      "The labels by which your Prometheus selects ServiceMonitors.",
    ),
    needed(
      "networkPolicy.enabled",
      flag,
      false,
      "Whether traffic to the Pods is limited to probes, webhooks and scrapes.",
    ),
    optional(
      "networkPolicy.metricsFrom",
      maps,
      [{ namespaceSelector: { matchLabels: { metrics: "enabled" } } }],
      "Who may then reach the metrics.",
    ),
  ];
}
