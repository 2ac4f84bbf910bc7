// Lists the contexts of a kubeconfig file. It polls, since a mounted file is replaced through links that watchers miss.
import { dirname, resolve } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { type Config, ConfigError } from "../../config/config.js";
import { decodeText, readIfPresent, showPath } from "../../config/files.js";
import { configFromContext, entriesOf } from "../../config/kubeconfig/context.js";
import {
  type Entry,
  type Kubeconfig,
  kubeconfigOf,
  maxKubeconfigBytes,
} from "../../config/kubeconfig/kubeconfig.js";
import { parseYaml } from "../../config/yaml.js";
import { abortable } from "../../core/async.js";
import { pause } from "../../core/clock.js";
import { toError } from "../../core/errors.js";
import { isRecord, jsonEqual } from "../../core/json.js";
import { Reporter } from "./reporter.js";
import type { Listed, SourceContext } from "./source.js";

const pollMs = 2000;

export async function followFile(path: string, context: SourceContext): Promise<void> {
  const { env, signal } = context;
  const [file, reporter] = [new KubeconfigFile(path), new Reporter(context)];
  let logged: string | undefined;
  while (!signal.aborted) {
    try {
      const clusters = await abortable(file.list(signal), signal);
      if (clusters) {
        reporter.report(clusters);
        logged = undefined;
      }
    } catch (thrown) {
      const err = toError(thrown);
      if (thrown !== signal.reason && err.message !== logged) {
        env.logger.warn({ err }, "Cannot read the fleet's kubeconfig, so its clusters stay as they were");
      }
      logged = err.message;
    }
    await pause(env.clock, pollMs, signal);
  }
}

class KubeconfigFile {
  readonly #path: string;
  /** What the last poll read. */
  #seen: Buffer | undefined;
  #parsed: { readonly bytes: Buffer; readonly kubeconfig: Promise<Kubeconfig> } | undefined;
  /** The config of each context that worked, with the entries that it was made from. */
  #known = new Map<string, { readonly values: unknown; readonly config: Config }>();

  constructor(path: string) {
    this.#path = path;
  }

  /** The file's clusters, or `undefined` if it has changed since the last poll, and so may be half written. */
  async list(signal: AbortSignal): Promise<Listed[] | undefined> {
    const bytes = await readIfPresent(this.#path, maxKubeconfigBytes);
    if (!bytes)
      throw new ConfigError(`Cannot read ${showPath(this.#path)}: there is no such file. Check the path.`);
    const isSteady = this.#seen?.equals(bytes) ?? true;
    this.#seen = bytes;
    if (!isSteady) return undefined;
    if (!this.#parsed?.bytes.equals(bytes)) this.#parsed = { bytes, kubeconfig: this.#parse(bytes) };
    const kubeconfig = await this.#parsed.kubeconfig;

    const clusters: Listed[] = [];
    for (const [name, context] of kubeconfig.contexts) {
      signal.throwIfAborted();
      const config = await this.#configOf(kubeconfig, name, context).catch(toError);
      clusters.push({ name, namespace: undefined, labels: {}, config });
    }
    this.#known = new Map([...this.#known].filter(([name]) => kubeconfig.contexts.has(name)));
    return clusters;
  }

  /** The start of a YAML file is often valid YAML, so a list that should be there and is not counts as a cut. */
  async #parse(bytes: Buffer): Promise<Kubeconfig> {
    const path = this.#path;
    const root = await parseYaml(decodeText(bytes, path), path);
    const kubeconfig = kubeconfigOf(root, resolve(dirname(path)));
    const namesUser = [...kubeconfig.contexts.values()].some(
      ({ body: { value } }) => isRecord(value) && value.user,
    );
    const present = root.entries().map(([key]) => key);
    const lacking = ["clusters", "contexts", ...(namesUser ? ["users"] : [])].find(
      (key) => !present.includes(key),
    );
    if (lacking)
      throw new ConfigError(
        `${path} has no ${lacking}, so it looks half written. For none, write "${lacking}: []".`,
      );
    if (kubeconfig.contexts.has(""))
      throw new ConfigError(`${path} has a context without a name. Add "name".`);
    return kubeconfig;
  }

  /** A context that failed is tried at each poll, because a file that it names may have appeared. */
  async #configOf(kubeconfig: Kubeconfig, name: string, context: Entry): Promise<Config> {
    const entries = entriesOf(kubeconfig, context, { hidesNames: true });
    const values = [context, entries.cluster, entries.user].map((entry) => entry?.body.value);
    const known = this.#known.get(name);
    const isKnown = known && jsonEqual(known.values, values);
    // Hundreds of certificates in one turn would hold up the renewal of Leases.
    if (!isKnown) await nextTurn();
    const config = isKnown ? known.config : await configFromContext(entries);
    this.#known.set(name, { values, config });
    return config;
  }
}
