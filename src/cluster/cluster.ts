import type { Cache } from "../cache/cache.js";
import type { Client } from "../client/client.js";
import type { EventSink } from "../core/instruments.js";

/** One Kubernetes cluster, as one controller reaches it. */
export interface Cluster {
  /** Sends requests under the controller's identity and rate limit. */
  readonly client: Client;
  /** The informers of this cluster. They see every write of `client`, which is what keeps reads current. */
  readonly cache: Cache;
  /** Publishes Kubernetes Events in this cluster. */
  readonly events: EventSink;
}
