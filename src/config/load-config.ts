import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { abortable } from "../core/async.js";
import { UsageError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import { type CallOptions, checkOptions, checkSignal } from "../core/options.js";
import { checkConfig } from "./check-config.js";
import { type Config, ConfigError, type ConfigSource, type Environment } from "./config.js";
import { showPath } from "./files.js";
import { configFromClientNode, isKubeConfigLike } from "./kubeconfig/from-client-node.js";
import { configFromEntries } from "./kubeconfig/from-entries.js";
import { inClusterConfig, podNamespace, serviceAccountFolder, whyNotInCluster } from "./in-cluster.js";
import { type Entry, type Kubeconfig, mergeKubeconfigs, readKubeconfig } from "./kubeconfig/kubeconfig.js";
import { parseServer } from "./server-url.js";

export interface LoadConfigOptions extends CallOptions {
  /** The path of the one file to read. Default: KUBECONFIG's files, else ~/.kube/config, else the pod's. */
  readonly kubeconfig?: string | undefined;
  /** The context to use. Default: the kubeconfig's `current-context`. */
  readonly context?: string | undefined;
}

/** Everything ambient that decides which cluster is found. */
export interface Surroundings {
  readonly env: Environment;
  readonly home: () => string;
  readonly serviceAccountFolder: string;
}

/** Finds a cluster as kubectl does, except that it never falls back to a default address. */
export function loadConfig(options: LoadConfigOptions = {}): Promise<Config> {
  return loadConfigIn({ env: process.env, home: homedir, serviceAccountFolder }, options);
}

export async function resolveConfig(source: ConfigSource | undefined): Promise<Config> {
  if (source === undefined) return loadConfig();
  if (isKubeConfigLike(source)) return configFromClientNode(source);
  if (isRecord(source) && !(source instanceof Promise)) return checkConfig(source);
  throw new UsageError(
    "config must be a Config or a KubeConfig. For a file, pass `await loadConfig({ kubeconfig })`.",
  );
}

export async function loadConfigIn(around: Surroundings, options: LoadConfigOptions = {}): Promise<Config> {
  checkOptions("loadConfig", options, ["kubeconfig", "context", "signal"]);
  const { signal, ...texts } = options;
  for (const [name, value] of Object.entries(texts)) {
    if (value !== undefined && typeof value !== "string")
      throw new UsageError(`loadConfig: ${name} must be a string.`);
  }
  checkSignal(signal);
  signal?.throwIfAborted();
  return abortable(findCluster(around, options), signal);
}

async function findCluster(around: Surroundings, options: LoadConfigOptions): Promise<Config> {
  const { env, serviceAccountFolder: folder } = around;
  const paths = candidatePaths(around, options);
  const files: Kubeconfig[] = [];
  const looked: string[] = [];
  for (const path of paths) {
    const file = await readKubeconfig(path);
    if (file) files.push(file);
    looked.push(file ? path : `${showPath(path)} (no such file)`);
  }
  const merged = mergeKubeconfigs(files);
  const notInCluster = await whyNotInCluster(env, folder);

  const name = options.context || merged.currentContext?.text();
  if (name) {
    const problem = `names "${name}", but there is no such context in ${looked.join(", ")}. ${choices(merged.contexts)}`;
    const context = merged.contexts.get(name);
    if (!context && !options.context) merged.currentContext?.fail(problem);
    if (!context) throw new ConfigError(`The context option ${problem}`);
    const namespace = context.body.get("namespace").text();
    return useContext(
      merged,
      context,
      namespace ?? (notInCluster ? "default" : await podNamespace(env, folder)),
    );
  }
  // Whoever names a file means that file, and not the cluster that the process happens to run in.
  if (!options.kubeconfig && !notInCluster) return inClusterConfig(env, folder);

  if (!options.kubeconfig) looked.push(`the pod's service account (${notInCluster ?? ""})`);
  if (!options.kubeconfig && !env.KUBECONFIG) looked.unshift("KUBECONFIG (not set)");
  const remedy =
    files.length > 0
      ? `No current-context is set. Run \`kubectl config use-context NAME\`, or pass the context option. ${choices(merged.contexts)}`
      : "Give the path of a kubeconfig in KUBECONFIG or the kubeconfig option.";
  throw new ConfigError(`Found no cluster to connect to. Looked at: ${looked.join("; ")}. ${remedy}`);
}

function candidatePaths({ env, home }: Surroundings, { kubeconfig }: LoadConfigOptions): string[] {
  const named = kubeconfig || env.KUBECONFIG;
  if (named && /\n|^\s*\{/.test(named)) {
    const source = kubeconfig ? "The kubeconfig option" : "KUBECONFIG";
    throw new ConfigError(`${source} holds a file's content. Save that to a file, and give its path.`);
  }
  if (kubeconfig) return [kubeconfig];
  if (named) return [...new Set(named.split(delimiter))].filter(Boolean);
  try {
    return [join(home(), ".kube", "config")];
  } catch {
    // A container's user often has no home.
    return [];
  }
}

function useContext({ clusters, users }: Kubeconfig, { body }: Entry, namespace: string): Promise<Config> {
  const reference = body.get("cluster");
  const name = reference.text();
  const problem = name ? `names "${name}", but there is no such cluster.` : "is missing.";
  const cluster = clusters.get(name ?? "") ?? reference.fail(`${problem} ${choices(clusters)}`);
  const userName = body.get("user").text();
  const user = users.get(userName ?? "");
  // kubectl ignores the user over plain HTTP. Over TLS it would prompt for a login.
  if (userName && !user && parseServer(cluster.body.get("server")).server.startsWith("https:")) {
    body.get("user").fail(`names "${userName}", but there is no such user. ${choices(users)}`);
  }
  return configFromEntries(cluster, user, namespace);
}

function choices(entries: ReadonlyMap<string, Entry>): string {
  const names = [...entries.keys()].sort().map((name) => `"${name}"`);
  if (names.length === 0) return "None is defined, so add one.";
  return `Choose from: ${names.slice(0, 20).join(", ")}${names.length > 20 ? " and more" : ""}.`;
}
