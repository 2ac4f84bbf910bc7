import type { Cache } from "../../cache/cache.js";
import type { Cluster } from "../../cluster/cluster.js";
import { abortable } from "../../core/async.js";
import { type Clock, pause } from "../../core/clock.js";
import { isRecord } from "../../core/json.js";
import { groupOf, type Kind } from "../../core/kind.js";
import type { Logger } from "../../core/logger.js";

/** The CRDs that have been named already. Controllers that share a cache share the warning too. */
const reported = new WeakMap<Cache, Set<string>>();

/** How many fields the warning names. */
const maxFields = 20;

/** The wait before each look at the server's OpenAPI document, which follows a change of a CRD by a few seconds. */
const publishingMs = 10_000;

/** Names an installed CRD that is older than the code, once for each kind. */
export class OutdatedCrds {
  readonly #cluster: Cluster;
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #inspected = new WeakSet<Kind>();

  constructor(cluster: Cluster, clock: Clock, log: Logger) {
    this.#cluster = cluster;
    this.#clock = clock;
    this.#log = log;
  }

  hasReported(kind: Kind): boolean {
    return reported.get(this.#cluster.cache)?.has(crdName(kind)) ?? false;
  }

  /** `fields` are those that the code declares and the CRD lacks, or lacks the default of. */
  report(kind: Kind, fields: readonly string[]): void {
    if (fields.length === 0 || this.hasReported(kind)) return;
    const { cache } = this.#cluster;
    const crd = crdName(kind);
    reported.set(cache, (reported.get(cache) ?? new Set<string>()).add(crd));
    const unique = [...new Set(fields)];
    const more = unique.length > maxFields ? ` and ${unique.length - maxFields} more` : "";
    this.#log.warn(
      { crd },
      `The installed CRD ${crd} is older than this code: it lacks the field or the default for ` +
        `${unique.slice(0, maxFields).join(", ")}${more}. The server does not store a field that the CRD lacks. ` +
        `Apply the CRD from "keelson manifests" again. "helm upgrade" does not upgrade a chart's crds/ folder.`,
    );
  }

  /**
   * Compares a kind's schema with the one that the server publishes, which shows fields that no object could.
   * Every authenticated user may read that, unlike the CRD. A field counts only if it is missing in two looks, so
   * that a CRD that was upgraded along with the code is not named. It never rejects, and ends with the signal.
   */
  async inspect(kind: Kind, served: Promise<unknown>, signal: AbortSignal): Promise<void> {
    if (!kind.schema || this.#inspected.has(kind)) return;
    this.#inspected.add(kind);
    try {
      await abortable(served, signal);
      const first = await this.#lookLater(kind, signal);
      if (first.length === 0) return;
      const second = await this.#lookLater(kind, signal);
      const lasting = second.filter((field) => first.includes(field));
      this.report(kind, lasting);
    } catch (err) {
      if (!signal.aborted) this.#log.debug({ err, crd: crdName(kind) }, "Cannot check the installed CRD");
    }
  }

  async #lookLater(kind: Kind, signal: AbortSignal): Promise<readonly string[]> {
    await pause(this.#clock, publishingMs, signal);
    if (signal.aborted || this.hasReported(kind)) return [];
    const response = await this.#cluster.client.request(`/openapi/v3/apis/${kind.apiVersion}`, { signal });
    const published = schemaIn(await response.json(), kind);
    return (published && kind.schema?.fieldsLackedBy(published)) ?? [];
  }
}

function crdName(kind: Kind): string {
  return `${kind.plural ?? kind.kind}.${groupOf(kind)}`;
}

function schemaIn(document: unknown, { apiVersion, kind }: Kind): Record<string, unknown> | undefined {
  const schemas = isRecord(document) && isRecord(document.components) && document.components.schemas;
  const isOurs = (name: unknown) =>
    isRecord(name) && name.kind === kind && [name.group, name.version].join("/") === apiVersion;
  return Object.values(isRecord(schemas) ? schemas : {})
    .filter(isRecord)
    .find((schema) => [schema["x-kubernetes-group-version-kind"]].flat().some(isOurs));
}
