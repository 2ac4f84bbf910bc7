// A chart's Deployment, which is that of the plain YAML with values in the place of its settings, and what surrounds it.
import { deploymentFor, podPorts } from "../deployment.js";
import { certificateSecrets } from "./cert-manager.js";
import { is, own, selector, type Source } from "./parts.js";
import { all, any, besides, computed, itemsOf, joined, optional, release, value, when } from "./template.js";

const portOf = (name: string) => `int .Values.${name}.port`;

/** A list of our own items, which have conditions, and the user's. It is left out if it would be empty. */
function listOf(path: string, items: readonly (readonly [condition: string, item: object])[]) {
  const conditions = items.map(([condition]) => condition);
  const ours = items.map(([condition, item]) => when(condition, item));
  return when(any(...conditions, `.Values.${path}`), [...ours, itemsOf(path)]);
}

export function deployment({ chart, expressions, wide, narrow }: Source): unknown {
  const plain = deploymentFor({ ...wide.workload, moduleArgs: [] });
  const pod = plain.spec.template.spec;
  const [container] = pod.containers;
  const [narrowContainer] = deploymentFor({ ...narrow.workload, moduleArgs: [] }).spec.template.spec
    .containers;

  const mounts = [
    ...(wide.webhooks ? [["webhook", is.certManaged] as const] : []),
    ["metrics", all(is.certManaged, is.secure)] as const,
  ].map(([use, condition]) => ({ use, condition, name: `${use}-certificate`, path: `/etc/keelson/${use}` }));
  const withValues = (arg: string) => {
    if (arg.startsWith("--metrics-port="))
      return when(is.measured, joined("--metrics-port=", portOf("metrics")));
    if (arg.startsWith("--health-port=")) return joined("--health-port=", portOf("health"));
    return narrowContainer.args.includes(arg) ? arg : when(is.wide, arg);
  };
  const movedWebhooks = when(
    `ne (${portOf("webhook")}) ${podPorts.webhook}`,
    joined("--webhook-port=", portOf("webhook")),
  );
  const args = [
    ...container.args.map(withValues),
    ...narrowContainer.args.filter((arg) => !container.args.includes(arg)).map((arg) => when(is.narrow, arg)),
    when(is.secure, "--metrics-secure"),
    ...(wide.webhooks ? [movedWebhooks] : []),
    ...mounts.map(({ use, condition, path }) => when(condition, `--${use}-cert-dir=${path}`)),
    itemsOf("args"),
    when(".Values.moduleArgs", "--"),
    itemsOf("moduleArgs"),
  ];
  const ports = container.ports.map(({ name }) => {
    const port = { name, containerPort: value(`${name}.port`) };
    return name === "metrics" ? when(is.measured, port) : port;
  });

  const spec = {
    ...pod,
    serviceAccountName: release.serviceAccount,
    securityContext: optional("podSecurityContext"),
    terminationGracePeriodSeconds: value("terminationGracePeriodSeconds"),
    imagePullSecrets: optional("imagePullSecrets"),
    priorityClassName: optional("priorityClassName"),
    nodeSelector: optional("nodeSelector"),
    affinity: optional("affinity"),
    tolerations: optional("tolerations"),
    topologySpreadConstraints: optional("topologySpreadConstraints"),
    containers: [
      {
        ...container,
        image: computed(`include "${chart}.image" $`),
        imagePullPolicy: optional("image.pullPolicy"),
        args,
        env: [...container.env, itemsOf("env")],
        ports,
        resources: optional("resources"),
        securityContext: optional("securityContext"),
        volumeMounts: listOf(
          "volumeMounts",
          mounts.map(({ condition, name, path }) => [condition, { name, mountPath: path, readOnly: true }]),
        ),
      },
    ],
    volumes: listOf(
      "volumes",
      mounts.map(({ use, condition, name }) => [
        condition,
        { name, secret: { secretName: certificateSecrets[use] } },
      ]),
    ),
  };
  const podLabels = {
    "app.kubernetes.io/name": expressions.name,
    "app.kubernetes.io/instance": "$.Release.Name",
  };
  return when(is.running, {
    ...plain,
    metadata: {
      ...plain.metadata,
      labels: besides("labels", { ...podLabels, "app.kubernetes.io/managed-by": "$.Release.Service" }),
      annotations: optional("annotations"),
    },
    spec: {
      ...plain.spec,
      replicas: value("replicas"),
      strategy: optional("strategy"),
      template: {
        metadata: { labels: besides("podLabels", podLabels), annotations: optional("podAnnotations") },
        spec,
      },
    },
  });
}

/** It counts Pods that may be missing, so a single replica never blocks the draining of its node. */
export function disruptionBudget(): unknown {
  const budget = own("policy/v1", "PodDisruptionBudget", release.name, {
    selector: { matchLabels: selector },
    maxUnavailable: value("podDisruptionBudget.maxUnavailable"),
    unhealthyPodEvictionPolicy: "AlwaysAllow",
  });
  return when(all(is.running, ".Values.podDisruptionBudget.enabled"), budget);
}

/** No selector names the kubelet or the API server, so the ports that they call are open to all. */
export function networkPolicy({ wide }: Source): unknown {
  const port = (name: string) => ({ protocol: "TCP", port: value(`${name}.port`) });
  const policy = own("networking.k8s.io/v1", "NetworkPolicy", release.name, {
    podSelector: { matchLabels: selector },
    policyTypes: ["Ingress"],
    ingress: [
      { ports: [port("health"), ...(wide.webhooks ? [port("webhook")] : [])] },
      // A rule with no sources would let everyone in.
      when(all(is.measured, ".Values.networkPolicy.metricsFrom"), {
        from: value("networkPolicy.metricsFrom"),
        ports: [port("metrics")],
      }),
    ],
  });
  return when(".Values.networkPolicy.enabled", policy);
}
