// Lists Cluster API's clusters. Each one's Secret has a watch of its own name: the Secrets that carry Cluster API's label
// include every cluster's CA keys, which we should not hold, and one that was made by hand may lack the label.
import type { InformerHandle } from "../../cache/handle.js";
import { WatchHealth } from "../../cache/watch/watch-health.js";
import { ConfigError } from "../../config/config.js";
import type { Trust } from "../../config/kubeconfig/untrusted.js";
import { abortable, LinkedAbort } from "../../core/async.js";
import { pause } from "../../core/clock.js";
import { KindNotServedError, toError } from "../../core/errors.js";
import { groupKindOf, type Kind } from "../../core/kind.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import { clusterKinds, secretKind } from "./kinds.js";
import { KubeconfigSecret } from "./kubeconfig-secret.js";
import type { ClusterApiOptions } from "./options.js";
import { Reporter } from "./reporter.js";
import { contentOf, Rounds } from "./rounds.js";
import type { Listed, SourceContext } from "./source.js";

const discoveryPollMs = 2000;

interface ClusterObject extends KubeObject {
  readonly status?: {
    readonly initialization?: { readonly controlPlaneInitialized?: boolean };
    readonly controlPlaneReady?: boolean;
    readonly conditions?: readonly { readonly type?: string; readonly status?: string }[];
  };
}

export function followClusterApi(options: ClusterApiOptions, context: SourceContext): Promise<void> {
  return new ClusterApiSource(options, context).run();
}

class ClusterApiSource {
  readonly #options: ClusterApiOptions;
  readonly #context: SourceContext;
  readonly #rounds = new Rounds();
  readonly #reporter: Reporter;
  /** The Secret of each Cluster that has been seen initialized, by the Cluster's key. */
  readonly #secrets = new Map<string, NamedSecret>();

  constructor(options: ClusterApiOptions, context: SourceContext) {
    this.#options = options;
    this.#context = context;
    this.#reporter = new Reporter(context);
  }

  async run(): Promise<void> {
    const { env, signal } = this.#context;
    try {
      for (;;) await this.#follow(await this.#servedKind());
    } catch (err) {
      if (!signal.aborted) env.logger.error({ err }, "Stopped following the clusters of Cluster API");
    } finally {
      await this.#keepOnly([]);
    }
  }

  /** Waits until the server serves one of the versions. */
  async #servedKind(): Promise<Kind> {
    const { client, env, signal } = this.#context;
    const health = new WatchHealth(groupKindOf(clusterKinds[0]), env.clock, env.logger);
    for (;;) {
      for (const kind of clusterKinds) {
        try {
          await client.discovery.resolve(kind, { fresh: true, signal });
          return kind;
        } catch (error) {
          signal.throwIfAborted();
          if (!(error instanceof KindNotServedError)) {
            health.failed(toError(error));
            break;
          }
          if (kind === clusterKinds.at(-1)) health.missing(error, { wasServed: false });
        }
      }
      await pause(env.clock, discoveryPollMs, signal);
    }
  }

  /**
   * Follows one version until it is no longer served, as after an upgrade of Cluster API. The informer is about to
   * empty itself then, which must not be taken for the deletion of every cluster.
   */
  async #follow(kind: Kind): Promise<void> {
    const { cache, env, signal } = this.#context;
    const { namespace, labels } = this.#options;
    const handle = cache.open(kind, { namespace, labels });
    const following = new LinkedAbort(signal);
    try {
      this.#rounds.follow(handle);
      while (!handle.members.some(({ health }) => health.state === "missing")) {
        this.#rounds.hear(handle, following.signal);
        if (handle.isAvailable) await this.#list(handle);
        await this.#rounds.next(signal);
      }
    } finally {
      following.abort();
      await handle.close();
    }
    await pause(env.clock, discoveryPollMs, signal);
  }

  async #list(handle: InformerHandle): Promise<void> {
    const { objects, unlisted, basis } = contentOf(handle);
    // A cluster that has joined stays, even if a restore or an outage clears its status.
    const members = objects
      .filter((object) => this.#secrets.has(keyOf(object.metadata)) || isInitialized(object))
      .map(({ metadata }) => ({ metadata, secret: this.#secretOf(metadata) }));
    // Until every namespace is listed again at a new version, a report would drop clusters that are still there.
    const unknown = new Set<string | undefined>(unlisted);
    const kept = [...this.#reporter.last.values()].filter(({ namespace }) => unknown.has(namespace));
    await this.#keepOnly([...members.map(({ metadata }) => metadata), ...kept]);
    // The answer about a new Secret is moments away, and wakes another round.
    if (members.some(({ secret }) => secret.isPending)) return;

    const clusters: Listed[] = [...kept];
    for (const { metadata, secret } of members) {
      const { name, namespace, labels = {} } = metadata;
      clusters.push({
        name,
        namespace,
        labels,
        config: await abortable(secret.config(), this.#context.signal),
      });
    }
    this.#reporter.report(clusters, unlisted);
    this.#context.vouch?.(basis);
  }

  #secretOf(cluster: Ref): NamedSecret {
    const ref = { namespace: cluster.namespace, name: `${cluster.name}-kubeconfig` };
    const secret =
      this.#secrets.get(keyOf(cluster)) ??
      new NamedSecret(ref, this.#options.trust, this.#context, this.#rounds);
    this.#secrets.set(keyOf(cluster), secret);
    return secret;
  }

  async #keepOnly(clusters: readonly Ref[]): Promise<void> {
    const wanted = new Set(clusters.map(keyOf));
    const gone = [...this.#secrets].filter(([key]) => !wanted.has(key));
    for (const [key] of gone) this.#secrets.delete(key);
    await Promise.all(gone.map(([, secret]) => secret.close()));
  }
}

/** v1beta2 has a field for it. v1beta1 has a condition, and a field that implies it. */
function isInitialized({ status }: ClusterObject): boolean {
  if (status?.initialization?.controlPlaneInitialized === true || status?.controlPlaneReady === true)
    return true;
  const conditions = status?.conditions ?? [];
  return conditions.some(({ type, status }) => type === "ControlPlaneInitialized" && status === "True");
}

/** The watch on one cluster's Secret. */
class NamedSecret {
  readonly #ref: Ref;
  readonly #handle: InformerHandle;
  readonly #reader: KubeconfigSecret;
  readonly #closed = new LinkedAbort();

  constructor(ref: Ref, trust: Trust | undefined, { cache }: SourceContext, rounds: Rounds) {
    const { namespace, name } = (this.#ref = ref);
    this.#reader = new KubeconfigSecret("value", trust);
    this.#handle = cache.open(secretKind, { namespace, only: { name, scope: "Namespaced" } });
    rounds.follow(this.#handle);
    rounds.hear(this.#handle, this.#closed.signal);
  }

  /** Whether the first list has neither come nor failed. */
  get isPending(): boolean {
    return !this.#handle.isSynced && !this.#failure;
  }

  get #failure(): Error | undefined {
    return this.#handle.members[0]?.health.error;
  }

  async config(): Promise<Listed["config"]> {
    const name = `Secret ${keyOf(this.#ref)}`;
    if (!this.#handle.isSynced)
      return new ConfigError(`Cannot read ${name}. ${this.#failure?.message ?? ""}`);
    const secret = this.#handle.get(this.#ref);
    if (secret) return this.#reader.configOf(secret);
    return new ConfigError(
      `${name} does not exist. Check that the cluster's control plane provider has made it.`,
    );
  }

  close(): Promise<void> {
    this.#closed.abort();
    return this.#handle.close();
  }
}
