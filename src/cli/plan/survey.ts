// One cluster as the checks beside the runs read it. What the runs' caches hold is not listed a second time.
import type { Cache } from "../../cache/cache.js";
import type { Namespaces } from "../../cache/informer.js";
import type { Client, ListOptions } from "../../client/client.js";
import type { ObjectRef } from "../../core/cause.js";
import { describeKind, type Kind } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import { objectRefOf } from "../../core/refs.js";
import { Namespace } from "../../kinds/core.js";

export class Survey {
  readonly client: Client;
  /** The id of the member that it is, or `undefined` for the home cluster. */
  readonly cluster: string | undefined;
  readonly #cache: Cache;
  /** The namespaces that the operator watches here, or `undefined` for all. */
  readonly #namespaces: readonly string[] | undefined;

  static async open(cache: Cache, cluster: string | undefined, watched: Namespaces | undefined) {
    if (typeof watched !== "object" || !("labels" in watched))
      return new Survey(cache, cluster, typeof watched === "string" ? [watched] : watched);
    const chosen = await cache.client.list(Namespace, { labels: watched.labels, metadataOnly: true });
    return new Survey(
      cache,
      cluster,
      chosen.map(({ metadata }) => metadata.name),
    );
  }

  private constructor(cache: Cache, cluster: string | undefined, namespaces: readonly string[] | undefined) {
    this.client = cache.client;
    this.cluster = cluster;
    this.#cache = cache;
    this.#namespaces = namespaces;
  }

  watches(namespace: string | undefined): boolean {
    return !namespace || (this.#namespaces?.includes(namespace) ?? true);
  }

  /** The watched namespaces that are known not to exist. A misspelt one would look like one with nothing to change. */
  async absentNamespaces(): Promise<string[]> {
    const isAbsent = (name: string) =>
      this.client.get(Namespace, name).then(
        (found) => !found,
        () => false,
      );
    const absent = await Promise.all(
      (this.#namespaces ?? []).map(async (name) => ((await isAbsent(name)) ? name : [])),
    );
    return absent.flat();
  }

  refOf(object: KubeObject): ObjectRef {
    return { ...objectRefOf(object), ...(this.cluster && { cluster: this.cluster }) };
  }

  /** The objects in the watched namespaces. With `labels`, it may give others too. */
  async *objects(
    kind: Kind,
    options: Pick<ListOptions, "labels" | "metadataOnly"> = {},
  ): AsyncIterable<KubeObject> {
    const scope = kind.scope ?? (await this.client.discovery.resolve(kind)).scope;
    for (const namespace of (scope === "Namespaced" && this.#namespaces) || [undefined]) {
      const informer = this.#cache.sharedInformers.find(
        ({ selection, isSynced, namespace: covered }) =>
          isSynced &&
          describeKind(selection.kind) === describeKind(kind) &&
          (covered ?? namespace) === namespace &&
          !selection.hasSelectors &&
          (!selection.isPartial || (options.metadataOnly && !selection.transform)),
      );
      if (informer) yield* informer.store.list(namespace);
      else
        for await (const { items } of this.client.pages(kind, {
          ...options,
          namespace,
          managedFields: false,
        }))
          yield* items as KubeObject[];
    }
  }
}
