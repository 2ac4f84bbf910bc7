import { UsageError } from "../../core/errors.js";
import type { ManagerOptions } from "../../manager/options.js";
import type { Account } from "../../manager/grants.js";
import type { Manifest } from "../../manager/rbac.js";

export const podPorts = { metrics: 8080, health: 8081, webhook: 9443 };

/** How long a Pod that is being deleted goes on answering, while the API servers learn that it has left the Service. */
const lingerSeconds = 5;

export interface Workload {
  readonly account: Account;
  readonly image: string;
  readonly replicas: number;
  /** For the image's entry point, which is `keelson run`. */
  readonly args: readonly string[];
  /** The module's own flags, as a container's `args` must spell them. */
  readonly moduleArgs: readonly string[];
  readonly options: ManagerOptions;
  readonly hasWebhooks: boolean;
  readonly webhookPort?: number | undefined;
}

export function podLabels(name: string): Record<string, string> {
  return { "app.kubernetes.io/name": name };
}

/** It meets the "restricted" Pod Security Standard. */
export function deploymentFor({
  account,
  image,
  replicas,
  args,
  moduleArgs,
  options,
  hasWebhooks,
  webhookPort = podPorts.webhook,
}: Workload) {
  if (webhookPort === podPorts.metrics || webhookPort === podPorts.health)
    throw new UsageError(
      `--webhook-port: the Pod serves its metrics and its probes on ${podPorts.metrics} and ${podPorts.health}. Choose another port.`,
    );
  const { name, namespace } = account;
  const labels = podLabels(name);
  const { leaderElection, sharding, drainMs = 0 } = options;
  // Longer than a health check may take, so that the answer can name the one that hung.
  const probe = (path: string) => ({ httpGet: { path, port: "health" }, timeoutSeconds: 6 });
  const container = {
    name: "operator",
    image,
    args: [
      ...args,
      "--host=$(POD_IP)",
      `--metrics-port=${podPorts.metrics}`,
      `--health-port=${podPorts.health}`,
      ...(hasWebhooks && webhookPort !== podPorts.webhook ? [`--webhook-port=${webhookPort}`] : []),
      ...(moduleArgs.length > 0 ? ["--", ...moduleArgs] : []),
    ],
    // The Pod's own address is right for IPv4 and IPv6 alike.
    // A fieldRef is owned whole, so a default that is left out makes a server-side apply conflict.
    env: [{ name: "POD_IP", valueFrom: { fieldRef: { apiVersion: "v1", fieldPath: "status.podIP" } } }],
    ports: Object.entries({ ...podPorts, webhook: webhookPort })
      .filter(([portName]) => hasWebhooks || portName !== "webhook")
      .map(([portName, containerPort]) => ({ name: portName, containerPort })),
    livenessProbe: { ...probe("/healthz"), initialDelaySeconds: 15, periodSeconds: 20 },
    readinessProbe: { ...probe("/readyz"), periodSeconds: 5 },
    ...(hasWebhooks && { lifecycle: { preStop: { sleep: { seconds: lingerSeconds } } } }),
    // The memory covers the benchmark's peak with 2,000 objects. No limit is set, as the cache grows with the cluster.
    resources: { requests: { cpu: "100m", memory: "160Mi" } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
    },
  };
  const pod = {
    serviceAccountName: name,
    securityContext: { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } },
    // After the drain, aborted runs are waited for and the Leases released.
    terminationGracePeriodSeconds:
      Math.max(30, Math.ceil(drainMs / 1000) + 15) + (hasWebhooks ? lingerSeconds : 0),
    containers: [container] as const,
  };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name, namespace },
    spec: {
      replicas,
      // With no Lease, a rolling update would have the old and the new Pod working at once.
      strategy: { type: (leaderElection ?? sharding) ? "RollingUpdate" : "Recreate" },
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: pod },
    },
  } satisfies Manifest;
}
