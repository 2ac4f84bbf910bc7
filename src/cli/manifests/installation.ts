// The parts of one installation of an operator. The plain YAML, the Kustomize base and the chart are all made of them.
import { UsageError } from "../../core/errors.js";
import { groupOf, type Kind } from "../../core/kind.js";
import { type Account, type Grant, grantsFor, memberGrantsFor, type Needs } from "../../manager/grants.js";
import type { ManagerOptions } from "../../manager/options.js";
import type { Manifest } from "../../manager/rbac.js";
import type { OperatorFlags, ReplicaFlags } from "../flags.js";
import { needsOf } from "../operator/needs.js";
import type { Operator } from "../operator/operator.js";
import { managerOptionsFor } from "../operator/settings.js";
import { podPorts, type Workload } from "./deployment.js";
import { webhookObjects, type WebhookObjects } from "./webhooks.js";

export interface InstallationFlags extends OperatorFlags, ReplicaFlags {
  readonly image?: string | undefined;
  readonly replicas?: number | undefined;
  readonly metricsSecure?: boolean | undefined;
  readonly webhookPort?: number | undefined;
}

export interface Installation {
  readonly needs: Needs;
  /** Those of the home cluster. */
  readonly crds: readonly Manifest[];
  /** All but those of `webhooks`. */
  readonly grants: readonly Grant[];
  readonly workload: Workload;
  readonly webhooks: WebhookObjects | undefined;
}

/** Where an installation goes. Its `name` starts the names of its objects. */
export interface Site extends Account {
  /** What the Pods run as. Default: `name`. */
  readonly serviceAccount?: string;
}

export async function installationOf(
  operator: Operator,
  given: InstallationFlags,
  { name, namespace, serviceAccount = name }: Site,
  findNeeds = needsOf,
): Promise<Installation> {
  const isSharded = Boolean(given.shards ?? operator.options.sharding);
  const flags = { ...given, name, leaderElection: given.leaderElection ?? (isSharded ? undefined : true) };
  const metricsPort = flags.metricsSecure ? podPorts.metrics : undefined;
  const options = managerOptionsFor({ name, options: operator.options }, { ...flags, metricsPort });
  const { image = `${operator.name}:${tagOf(operator)}`, replicas = hasLease(options) ? 2 : 1 } = flags;
  if (replicas > 1 && !hasLease(options)) {
    throw new UsageError("Replicas with no Lease would fight. Drop --no-leader-election, or add --shards.");
  }
  const account = { name, namespace };
  const needs = await findNeeds(operator, options, account);
  const hasWebhooks = operator.webhooks.length > 0;
  const webhooks = hasWebhooks
    ? webhookObjects(operator.webhooks, account, options.namespace, serviceAccount)
    : undefined;
  const [grants, inMembers] = [grantsFor(needs), memberGrantsFor(needs)];
  const isAtHome = (kind: Kind) => covers(grants, kind) || !covers(inMembers, kind);
  const unconverted = operator.resources.filter((each) => !each.convert && isAtHome(each));
  // The kubelet expands "$(NAME)" in an argument, and makes "$" of "$$".
  const moduleArgs = operator.args.map((arg) => arg.replaceAll("$", () => "$$"));
  return {
    needs,
    crds: [...unconverted.map((each) => ({ ...each.crd() })), ...(webhooks?.crds ?? [])],
    grants,
    workload: {
      account,
      image,
      replicas,
      args: runArguments(flags),
      moduleArgs,
      options,
      hasWebhooks,
      webhookPort: flags.webhookPort,
    },
    webhooks,
  };
}

export function hasLease({ leaderElection, sharding }: ManagerOptions): boolean {
  return Boolean(leaderElection ?? sharding);
}

/** The image's default tag. A tag cannot hold the "+" of a version's build number. */
export function tagOf({ version = "latest" }: Operator): string {
  return version.replace("+", "_");
}

/** Whether some grant is for a kind, which shows that the kind is used in that cluster. */
export function covers(grants: readonly Grant[], kind: Kind): boolean {
  return grants.some(
    ({ group, resource }) => group === groupOf(kind) && [kind.plural, "*"].includes(resource.split("/")[0]),
  );
}

/** The flags under which `keelson run` does what the RBAC allows. */
function runArguments(flags: InstallationFlags): string[] {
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
    ...(flags.metricsSecure ? ["--metrics-secure"] : []),
  ];
}
