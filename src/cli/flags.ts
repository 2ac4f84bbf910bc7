import { type Command, InvalidArgumentError, Option } from "commander";
import { longestName } from "./package.js";

export interface ClusterFlags {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

export interface ScopeFlags {
  readonly namespace?: string | undefined;
  readonly watch?: readonly string[] | undefined;
  readonly allNamespaces?: boolean | undefined;
}

export interface OperatorFlags extends ScopeFlags {
  readonly name?: string | undefined;
  readonly enabled?: readonly string[] | undefined;
}

export interface ReplicaFlags {
  readonly leaderElection?: boolean | undefined;
  readonly shards?: number | undefined;
  readonly shardBy?: "key" | "namespace" | "cluster" | undefined;
}

export interface PortFlags {
  readonly metricsPort?: number | undefined;
  readonly metricsSecure?: boolean | undefined;
  readonly metricsCertDir?: string | undefined;
  readonly healthPort?: number | undefined;
  readonly inspectorPort?: number | undefined;
  readonly host?: string | undefined;
}

/** An unset shell variable must not quietly stand for the default, least of all the default cluster. */
export function text(value: string): string {
  if (value.trim() === "") throw new InvalidArgumentError("It is empty.");
  return value;
}

export function wholeNumber(min: number, max: number): (value: string) => number {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) >= min && Number(value) <= max) return Number(value);
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
  };
}

export const port = wholeNumber(0, 65_535);

export function matching(pattern: RegExp, remedy: string): (value: string) => string {
  return (value) => {
    if (pattern.test(value)) return value;
    throw new InvalidArgumentError(remedy);
  };
}

/** Values may be separated by commas, or the flag repeated. */
export function listOf(parse: (value: string) => string) {
  return (value: string, earlier: readonly string[] = []) => [...earlier, ...value.split(",").map(parse)];
}

export const namespaceName = matching(
  /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/,
  'A namespace has at most 63 lower-case letters, digits and "-".',
);

export const operatorName = matching(
  new RegExp(`^[a-z]([a-z0-9-]{0,${longestName - 2}}[a-z0-9])?$`),
  `Use at most ${longestName} lower-case letters, digits and "-", starting with a letter.`,
);

export function clusterFlags(command: Command): void {
  command
    .optionsGroup("Cluster:")
    .option("--kubeconfig <file>", "the kubeconfig to use", text)
    .option("--context <name>", "the kubeconfig's context to use", text);
}

export function scopeFlags(command: Command): void {
  command
    .optionsGroup("Namespaces (default: watch all):")
    .option("-n, --namespace <name>", "the operator's own namespace, and the only one watched", namespaceName)
    .option("--watch <names>", "watch these namespaces instead", listOf(namespaceName))
    .addOption(new Option("-A, --all-namespaces", "watch all namespaces, even with -n").conflicts("watch"));
}

export function operatorFlags(command: Command): void {
  command
    .argument("[module]", "the operator's module (default: src/operator.ts or operator.ts)", text)
    .optionsGroup("Operator:")
    .option("--name <name>", "names its Leases and other objects (default: from package.json)", operatorName)
    .option("--enabled <names>", 'which controllers run, such as "*,-backup" (default: "*")', listOf(text));
  scopeFlags(command);
}

export function replicaFlags(command: Command): void {
  command
    .optionsGroup("Replicas:")
    .option("--leader-election", "let one replica work at a time")
    .option("--no-leader-election", "work without holding a Lease")
    .option("--shards <count>", "divide the work among replicas, in 1 to 1,024 parts", wholeNumber(1, 1024))
    .addOption(
      new Option("--shard-by <what>", "what is divided (default: key)").choices([
        "key",
        "namespace",
        "cluster",
      ]),
    );
}

export function portFlags(command: Command): void {
  command
    .optionsGroup("Ports (each is off unless given, and 0 takes a free one):")
    .option("--metrics-port <port>", "serve /metrics", port)
    .option("--metrics-secure", "serve it over HTTPS, to those whom the API server allows")
    .option(
      "--metrics-cert-dir <folder>",
      "the same, with its tls.crt and tls.key (default: self-signed)",
      text,
    )
    .option("--health-port <port>", "serve /healthz and /readyz", port)
    .option("--inspector-port <port>", "serve the inspector, on loopback", port)
    .option("--host <address>", "where metrics, health and webhooks listen (default: 127.0.0.1)", text);
}
