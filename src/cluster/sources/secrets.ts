import type { InformerHandle } from "../../cache/handle.js";
import { abortable } from "../../core/async.js";
import { keyOf } from "../../core/refs.js";
import { secretKind } from "./kinds.js";
import { KubeconfigSecret } from "./kubeconfig-secret.js";
import type { SecretsOptions } from "./options.js";
import { Reporter } from "./reporter.js";
import { contentOf, Rounds } from "./rounds.js";
import type { Listed, SourceContext } from "./source.js";

/** Lists a cluster for each matching Secret. */
export async function followSecrets(options: SecretsOptions, context: SourceContext): Promise<void> {
  const { cache, env, signal } = context;
  let handle: InformerHandle | undefined;
  try {
    signal.throwIfAborted();
    handle = cache.open(secretKind, { namespace: options.namespace, labels: options.labels });
    await follow(handle, options, context);
  } catch (err) {
    if (!signal.aborted) env.logger.error({ err }, "Stopped following the Secrets of the fleet");
  } finally {
    await handle?.close();
  }
}

async function follow(
  handle: InformerHandle,
  { key = "kubeconfig", trust }: SecretsOptions,
  context: SourceContext,
): Promise<never> {
  const { signal } = context;
  const [rounds, reporter] = [new Rounds(), new Reporter(context)];
  let readers = new Map<string, KubeconfigSecret>();
  rounds.follow(handle);
  for (;;) {
    await rounds.next(signal);
    if (!handle.isAvailable) continue;
    rounds.hear(handle, signal);
    const { objects, unlisted, basis } = contentOf(handle);
    const earlier = readers;
    readers = new Map();
    const clusters: Listed[] = [];
    for (const secret of objects) {
      const { name, namespace, labels = {} } = secret.metadata;
      const reader = earlier.get(keyOf(secret.metadata)) ?? new KubeconfigSecret(key, trust);
      readers.set(keyOf(secret.metadata), reader);
      clusters.push({ name, namespace, labels, config: await abortable(reader.configOf(secret), signal) });
    }
    reporter.report(clusters, unlisted);
    context.vouch?.(basis);
  }
}
