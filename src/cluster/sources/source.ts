// What a source of clusters is. The fleet follows each of its sources, and makes members of what they list.
import type { Cache } from "../../cache/cache.js";
import type { SharedInformer } from "../../cache/shared-informer.js";
import type { Client } from "../../client/client.js";
import type { Config } from "../../config/config.js";
import type { Env } from "../../core/env.js";
import type { StringMap } from "../../core/object.js";

/** One cluster, as a source knows it at one moment. */
export interface Listed {
  readonly name: string;
  /** That of the object which describes the cluster. It is absent if there is no such object. */
  readonly namespace: string | undefined;
  readonly labels: StringMap;
  /** How to reach it, or why that cannot be said. An unchanged cluster has the very same value in each listing. */
  readonly config: Config | Error;
}

/** A watch from which a listing was made, and its `listedSince` at that moment. */
export interface Basis {
  readonly watch: SharedInformer;
  readonly listedSince: number;
}

export interface SourceContext {
  /** The home cluster's. */
  readonly client: Client;
  readonly cache: Cache;
  readonly env: Env;
  readonly signal: AbortSignal;
  /** Takes all of the source's clusters, once they are known and after each change. A failure to list is never reported as none. */
  readonly report: (clusters: readonly Listed[]) => void;
  /**
   * Takes the place of `report` while some namespaces have never been listed. Their clusters are unknown, not absent.
   * Without this, the first report waits for every namespace.
   */
  readonly reportPart?: ((clusters: readonly Listed[], unlisted: readonly string[]) => void) | undefined;
  /** Says what the last listing, changed or not, was made from, so that a new holder of a Lease can ask for a newer one. */
  readonly vouch?: ((basis: readonly Basis[]) => void) | undefined;
}

/** Reports until the signal aborts, and then resolves once it has let go of everything. It recovers by itself, and never rejects. */
export type Source = (context: SourceContext) => Promise<void>;
