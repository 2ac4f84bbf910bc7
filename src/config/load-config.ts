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
import { choices, configFromContext, entriesOf } from "./kubeconfig/context.js";
import { configFromText } from "./kubeconfig/from-text.js";
import { inClusterConfig, podNamespace, serviceAccountFolder, whyNotInCluster } from "./in-cluster.js";
import { type Kubeconfig, mergeKubeconfigs, readKubeconfig } from "./kubeconfig/kubeconfig.js";
import { checkTrust, type Trust } from "./kubeconfig/untrusted.js";

/** The options of `loadConfig`. */
export interface LoadConfigOptions extends CallOptions {
  /** The path of the one file to read. Default: KUBECONFIG's files, else ~/.kube/config, else the pod's. */
  readonly kubeconfig?: string | undefined;
  /**
   * A kubeconfig's content, in place of a file. It may hold only inline values, unless `trust` allows more. Its
   * namespace is its context's or `default`, and never the Pod's. Errors quote nothing from it but the paths, commands
   * and names in trusted fields. The server's address is no secret, and appears in errors and metrics.
   */
  readonly text?: string | undefined;
  /** The unsafe fields that `text` may use, or `true` to treat it as a file of your own. Default: none. */
  readonly trust?: Trust | undefined;
  /** The context to use. Default: the kubeconfig's `current-context`. */
  readonly context?: string | undefined;
}

/** Everything ambient that decides which cluster is found. */
export interface Surroundings {
  readonly env: Environment;
  readonly home: () => string;
  readonly serviceAccountFolder: string;
}

/**
 * Finds a cluster as kubectl does, except that it never falls back to a default address.
 *
 * Of several files in KUBECONFIG, missing ones are skipped. The first file to define a cluster, user or context
 * supplies all of it, and the first to set `current-context` chooses the context. Relative paths start from the file
 * that holds them. The Pod's account is used if KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are set and a token
 * is mounted. If the context has no namespace, a Pod uses POD_NAMESPACE or its own.
 *
 * Files may be YAML or JSON, in UTF-8 or in UTF-16 with a byte order mark, and are never written. YAML is read as Go
 * reads it, so quote `no` or `1234` where you mean text. Only the cluster, user and context in use are checked, and a
 * `ConfigError` gives the place of a mistake.
 *
 * Where kubectl would guess, keelson fails: at a context whose cluster is not defined, at an empty CA file, and at a
 * proxy variable that is not a URL. It never prompts for a login, so a context without credentials is anonymous. It
 * does not refresh an `oidc` provider's token, since that can use up the refresh token that kubectl has stored.
 */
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
  checkOptions("loadConfig", options, ["kubeconfig", "text", "trust", "context", "signal"]);
  const { signal, trust, ...texts } = options;
  for (const [name, value] of Object.entries(texts)) {
    if (value !== undefined && typeof value !== "string")
      throw new UsageError(`loadConfig: ${name} must be a string.`);
  }
  checkSignal(signal);
  checkTrust("loadConfig", trust);
  signal?.throwIfAborted();
  return abortable("text" in options ? readText(around, options) : readFiles(around, options), signal);
}

/** A `text` that is `undefined` is most likely a Secret's missing key, and must not lead to our own cluster. */
function readText(around: Surroundings, options: LoadConfigOptions): Promise<Config> {
  const { text, kubeconfig, context, trust } = options;
  if (text === undefined) {
    if (kubeconfig) return readFiles(around, options);
    throw new UsageError(
      "loadConfig: text is undefined. Give a kubeconfig's content, or leave the option out.",
    );
  }
  if (kubeconfig !== undefined) throw new UsageError("loadConfig: give either text or kubeconfig, not both.");
  return configFromText(text, { source: "The kubeconfig text", context, trust });
}

function readFiles(around: Surroundings, options: LoadConfigOptions): Promise<Config> {
  if (options.trust === undefined) return findCluster(around, options);
  throw new UsageError("loadConfig: trust applies only to text, as a file is always trusted. Leave it out.");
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
    const fallback = namespace ?? (notInCluster ? "default" : await podNamespace(env, folder));
    return configFromContext(entriesOf(merged, context), fallback);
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
