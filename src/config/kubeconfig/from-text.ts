import { type Config, ConfigError } from "../config.js";
import { parseYaml } from "../yaml.js";
import { configFromContext, entriesOf } from "./context.js";
import { kubeconfigOf, maxKubeconfigBytes } from "./kubeconfig.js";
import { refuseUntrusted, type Trust, untrustedLimits } from "./untrusted.js";

interface TextOptions {
  /** What errors call the text. */
  readonly source: string;
  readonly context?: string | undefined;
  readonly trust?: Trust | undefined;
}

/**
 * Reads a kubeconfig that is given as text. It takes nothing from this process's surroundings, not even the pod's
 * namespace. The text is usually a Secret's, so errors give places in it and quote none of its names.
 */
export async function configFromText(text: string, { source, context, trust }: TextOptions): Promise<Config> {
  const { bytes, tokens } =
    trust === true ? { bytes: maxKubeconfigBytes, tokens: undefined } : untrustedLimits;
  if (Buffer.byteLength(text) > bytes) {
    throw new ConfigError(`${source} is over the limit of ${bytes / 1024} KiB. Remove unused entries.`);
  }
  // The parser makes an Error of each bad escape, and counts a whole quoted text as one token.
  if (tokens && text.split("\\", tokens + 2).length > tokens + 1) {
    throw new ConfigError(`${source} is over the limit of ${tokens} backslashes. Remove unused entries.`);
  }
  const kubeconfig = kubeconfigOf(await parseYaml(text, source, tokens), ".", { hidesNames: true });
  const name = context || kubeconfig.currentContext?.text();
  if (!name) throw new ConfigError(`${source} has no current-context. Set it to the name of a context.`);
  const chosen = kubeconfig.contexts.get(name);
  if (!chosen) {
    const which = context ? `named "${context}"` : "of the name in current-context";
    throw new ConfigError(`${source} has no context ${which}. Correct the name, or add the context.`);
  }
  const entries = entriesOf(kubeconfig, chosen, { hidesNames: true });
  if (trust !== true) refuseUntrusted(entries, trust || []);
  return configFromContext(entries);
}
