import { loadConfig } from "../../config/load-config.js";
import type { Config } from "../../config/config.js";
import { UsageError } from "../../core/errors.js";
import type { ManagerOptions } from "../../manager/options.js";
import type { Address } from "../../telemetry/options.js";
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
  const { leaderElection, shards, shardBy, metricsPort, healthPort, inspectorPort, host } = flags;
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
    metrics: listening(options.metrics, metricsPort, host),
    health: listening(options.health, healthPort, host),
    ...(inspectorPort !== undefined && { inspector: { port: inspectorPort } }),
  };
}

/** `--host` also moves a port that the module chose. */
function listening(own: Address | undefined, given: number | undefined, host: string | undefined) {
  const port = given ?? own?.port;
  return port === undefined ? undefined : { ...own, port, host: host ?? own?.host };
}
