import { UsageError } from "../../core/errors.js";
import type { OperatorFlags, ReplicaFlags } from "../flags.js";
import { needsOf } from "../operator/needs.js";
import { loadOperator, type Operator } from "../operator/operator.js";
import { managerOptionsFor } from "../operator/settings.js";
import { deploymentFor, podLabels } from "./deployment.js";
import { grantsFor } from "./grants.js";
import { type Manifest, rbacObjects } from "./rbac.js";
import { webhookObjects } from "./webhooks.js";
import { printYaml } from "./yaml.js";

export interface ManifestFlags extends OperatorFlags, ReplicaFlags {
  readonly image?: string | undefined;
  readonly replicas?: number | undefined;
}

export async function manifests(module: string | undefined, flags: ManifestFlags): Promise<void> {
  // What the module logs as it loads must not end up in kubectl's input.
  globalThis.console = new console.Console(process.stderr);
  process.stdout.write(printYaml(await manifestsFor(await loadOperator(module, flags.name), flags)));
}

/** In an order that can be applied in one pass. */
export async function manifestsFor(operator: Operator, given: ManifestFlags): Promise<Manifest[]> {
  const { name, version = "latest" } = operator;
  const isSharded = Boolean(given.shards ?? operator.options.sharding);
  const flags = { ...given, name, leaderElection: given.leaderElection ?? (isSharded ? undefined : true) };
  const options = managerOptionsFor(operator, flags);
  const hasLease = Boolean(options.leaderElection ?? options.sharding);
  // A tag cannot hold the "+" of a version's build number.
  const { image = `${name}:${version.replace("+", "_")}`, replicas = hasLease ? 2 : 1 } = flags;
  if (replicas > 1 && !hasLease) {
    throw new UsageError("Replicas with no Lease would fight. Drop --no-leader-election, or add --shards.");
  }
  const account = { name, namespace: flags.namespace ?? `${name}-system` };
  const needs = await needsOf(operator, options, account);
  const webhooks = webhookObjects(operator.webhooks, account, options.namespace);
  const hasWebhooks = operator.webhooks.length > 0;

  const objects: Manifest[] = [
    // A namespace that the user named is left out, or "kubectl delete" of this output would take it along.
    ...(flags.namespace
      ? []
      : [{ apiVersion: "v1", kind: "Namespace", metadata: { name: account.namespace } }]),
    ...operator.resources.filter(({ convert }) => !convert).map((resource) => ({ ...resource.crd() })),
    ...webhooks.crds,
    ...rbacObjects(account, [...grantsFor(needs), ...webhooks.grants]),
    deploymentFor({ account, image, replicas, args: runArguments(flags), options, hasWebhooks }),
    ...webhooks.rest,
  ];
  return objects.map((object) => ({
    ...object,
    metadata: { ...object.metadata, labels: { ...podLabels(name), ...object.metadata.labels } },
  }));
}

/** The flags under which `keelson run` does what the RBAC allows. */
function runArguments(flags: ManifestFlags): string[] {
  const { name, namespace, watch, enabled, shards, shardBy, allNamespaces, leaderElection } = flags;
  const valued = {
    name,
    namespace,
    watch: watch?.join(),
    enabled: enabled?.join(),
    shards,
    "shard-by": shardBy,
  };
  return [
    ...Object.entries(valued).flatMap(([flag, value]) => (value === undefined ? [] : `--${flag}=${value}`)),
    ...(allNamespaces ? ["--all-namespaces"] : []),
    ...(leaderElection === undefined ? [] : [leaderElection ? "--leader-election" : "--no-leader-election"]),
  ];
}
