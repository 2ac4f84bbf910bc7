// The options that say where a fleet's clusters come from.
import type { Namespaces } from "../../cache/informer.js";
import { checkNamespaces } from "../../cache/namespaces.js";
import type { ConfigSource } from "../../config/config.js";
import { checkTrust, type Trust } from "../../config/kubeconfig/untrusted.js";
import { UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import type { Kind } from "../../core/kind.js";
import { type Labels, parseLabels } from "../../core/labels.js";
import type { StringMap } from "../../core/object.js";
import { checkFunction, checkOptions } from "../../core/options.js";
import { clusterKinds, namespaceKind, secretKind } from "./kinds.js";

export interface SecretsOptions {
  /** Where the Secrets are. Default: all. */
  readonly namespace?: Namespaces | undefined;
  /** Selects the Secrets. */
  readonly labels: Labels;
  /** The key that holds the kubeconfig. Default: `kubeconfig`. */
  readonly key?: string | undefined;
  /** The unsafe fields that the kubeconfigs may use. Default: none. */
  readonly trust?: Trust | undefined;
}

export interface ClusterApiOptions {
  /** Where the Cluster objects are. Default: all. */
  readonly namespace?: Namespaces | undefined;
  /** Selects the Cluster objects. Default: all. */
  readonly labels?: Labels | undefined;
  /** The unsafe fields that the kubeconfigs may use. Default: none. */
  readonly trust?: Trust | undefined;
}

/** One cluster, as a source of your own gives it. */
export interface ClusterDescription {
  /** The name by which runs ask for the cluster. */
  readonly name: string;
  /** The namespace that the cluster belongs to. Default: none. */
  readonly namespace?: string | undefined;
  /** What `ctx.clusters` selects by. Default: none. */
  readonly labels?: StringMap | undefined;
  /** How to reach it. An Error says that the cluster exists, but that its config cannot be had. */
  readonly config: ConfigSource | Error;
}

export type CustomSource = (signal: AbortSignal) => AsyncIterable<readonly ClusterDescription[]>;

/** Where a fleet's clusters come from. Give at least one. */
export interface FleetSources {
  /** Each matching Secret is a cluster, with that Secret's name, namespace and labels. */
  readonly secrets?: SecretsOptions | undefined;
  /**
   * Each of Cluster API's Cluster objects is a cluster, once its control plane is initialized. Its kubeconfig is in the
   * Secret `NAME-kubeconfig`. `ctx.clusters` throws until Cluster API is installed. After a restart, a Cluster whose
   * status no longer says that it is initialized counts as having left.
   */
  readonly clusterApi?: ClusterApiOptions | undefined;
  /**
   * The path of a kubeconfig, of which each context is a cluster with no namespace or labels. The file is trusted,
   * and is read every two seconds.
   */
  readonly kubeconfig?: string | undefined;
  /**
   * A source of your own. It yields the whole set of clusters, at first and after each change. If it throws, it is
   * called again.
   * @shown (signal: AbortSignal) => AsyncIterable<ClusterDescription[]>
   */
  readonly source?: CustomSource | undefined;
}

export const sourceOptionNames = [
  "secrets",
  "clusterApi",
  "kubeconfig",
  "source",
] as const satisfies (keyof FleetSources)[];

/** Checks the sources. Unknown names beside them are the caller's to refuse, as it may have options of its own. */
export function checkSources(where: string, options: FleetSources): void {
  if (sourceOptionNames.every((name) => options[name] === undefined)) {
    throw new UsageError(
      `${where}: say where the clusters come from, with at least one of: ${sourceOptionNames.join(", ")}.`,
    );
  }
  const { secrets, clusterApi, kubeconfig, source } = options;
  if (secrets !== undefined) checkSecrets(`${where}.secrets`, secrets);
  if (clusterApi !== undefined) checkSelection(`${where}.clusterApi`, clusterApi);
  if (kubeconfig !== undefined && (typeof kubeconfig !== "string" || /^$|\n|^\s*\{/.test(kubeconfig))) {
    throw new UsageError(`${where}: kubeconfig must be the path of a file, and not its content.`);
  }
  if (source !== undefined) checkFunction(where, "source", source);
}

function checkSelection(where: string, options: ClusterApiOptions, ...otherNames: string[]): void {
  checkOptions(where, options, ["namespace", "labels", ...otherNames, "trust"]);
  checkNamespaces(where, options.namespace);
  parseLabels(options.labels);
  checkTrust(where, options.trust);
}

function checkSecrets(where: string, options: SecretsOptions): void {
  checkSelection(where, options, "key");
  const { namespace, labels, key } = options as Partial<SecretsOptions>;
  if (labels === undefined || (namespace === undefined && parseLabels(labels).length === 0)) {
    throw new UsageError(
      `${where}: labels must select the Secrets that hold kubeconfigs, as in { "example.com/cluster": "true" }.`,
    );
  }
  if (key !== undefined && (typeof key !== "string" || !/^[\w.-]{1,253}$/.test(key))) {
    throw new UsageError(`${where}: key must be a key of a Secret's data, such as "kubeconfig".`);
  }
}

/** Access that a source needs in the home cluster. */
export interface SourceNeed {
  readonly kind: Kind;
  /** `undefined` is the whole cluster. */
  readonly namespaces: Namespaces | undefined;
  readonly verbs: readonly string[];
}

export function sourceNeeds({ secrets, clusterApi }: FleetSources): SourceNeed[] {
  const watch = (kind: Kind, namespaces?: Namespaces) => ({ kind, namespaces, verbs: ["list", "watch"] });
  const needs: SourceNeed[] = [];
  if (secrets) needs.push(watch(secretKind, secrets.namespace));
  // A rule names no version, so one serves for both.
  if (clusterApi)
    needs.push(...[clusterKinds[0], secretKind].map((kind) => watch(kind, clusterApi.namespace)));
  if (needs.some(({ namespaces }) => isRecord(namespaces))) needs.push(watch(namespaceKind));
  return needs;
}
