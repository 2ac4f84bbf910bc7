import { join } from "node:path";
import { loadConfig } from "../../config/load-config.js";
import type { Config } from "../../config/config.js";
import { UsageError } from "../../core/errors.js";
import type { ManagerOptions } from "../../manager/options.js";
import type { Address, MetricsOptions } from "../../telemetry/options.js";
import type { ClusterFlags, OperatorFlags, PortFlags, ReplicaFlags, ScopeFlags } from "../flags.js";
import type { Operator } from "./operator.js";

export async function configFor(flags: ClusterFlags & ScopeFlags): Promise<Config> {
  const config = await loadConfig({ kubeconfig: flags.kubeconfig, context: flags.context });
  return { ...config, namespace: flags.namespace ?? config.namespace };
}

/** The module's options, with the flags laid over them. `run`, `dev` and `manifests` all decide here. */
export function managerOptionsFor(
  { name, options }: Pick<Operator, "name" | "options">,
  flags: OperatorFlags & ReplicaFlags & PortFlags,
): ManagerOptions {
  const { leaderElection, shards, shardBy, healthPort, inspectorPort, host } = flags;
  if (shardBy && !shards && !options.sharding) throw new UsageError("--shard-by needs --shards.");
  return {
    ...options,
    namespace: flags.allNamespaces ? undefined : (flags.watch ?? flags.namespace ?? options.namespace),
    enabled: flags.enabled ?? options.enabled,
    ...(leaderElection !== undefined && {
      leaderElection: leaderElection ? (options.leaderElection ?? { name }) : undefined,
    }),
    ...((shards ?? shardBy) && {
      sharding: { name, ...options.sharding, ...(shards && { shards }), ...(shardBy && { by: shardBy }) },
    }),
    metrics: metricsFor(options.metrics, flags),
    health: listening(options.health, healthPort, host),
    ...(inspectorPort !== undefined && { inspector: { port: inspectorPort } }),
  };
}

function metricsFor(own: MetricsOptions | undefined, flags: PortFlags): MetricsOptions | undefined {
  const { metricsPort, metricsSecure, metricsCertDir: folder, host } = flags;
  const metrics = listening(own, metricsPort, host);
  if (!metricsSecure && !folder) return metrics;
  if (!metrics) throw new UsageError(`--metrics-${folder ? "cert-dir" : "secure"} needs --metrics-port.`);
  const ownFiles = typeof own?.secure === "object" ? own.secure : undefined;
  const files = folder ? { certFile: join(folder, "tls.crt"), keyFile: join(folder, "tls.key") } : ownFiles;
  return { ...metrics, secure: files ?? true };
}

/** `--host` also moves a port that the module chose. */
function listening(own: Address | undefined, given: number | undefined, host: string | undefined) {
  const port = given ?? own?.port;
  return port === undefined ? undefined : { ...own, port, host: host ?? own?.host };
}
