import type { FleetSources } from "./options.js";
import type { Source } from "./source.js";

/** The sources that some options name. Each one's code is loaded when it first runs. */
export function sourcesOf({ secrets, clusterApi, kubeconfig, source }: FleetSources): Source[] {
  const sources: Source[] = [];
  if (secrets)
    sources.push(async (context) => (await import("./secrets.js")).followSecrets(secrets, context));
  if (clusterApi) {
    sources.push(async (context) => (await import("./cluster-api.js")).followClusterApi(clusterApi, context));
  }
  if (kubeconfig)
    sources.push(async (context) => (await import("./file.js")).followFile(kubeconfig, context));
  if (source) sources.push(async (context) => (await import("./custom.js")).followCustom(source, context));
  return sources;
}
