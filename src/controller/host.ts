import type { AsyncLocalStorage } from "node:async_hooks";
import type { Cache } from "../cache/cache.js";
import type { Namespaces } from "../cache/informer.js";
import type { NamespaceGate } from "../cache/namespaces.js";
import type { Client } from "../client/client.js";
import type { EventSink } from "../core/instruments.js";
import type { Ownership } from "../core/ownership.js";

/** Tells code that is called from a run which run that is. It is emptied when the run ends. */
export type CurrentRun = AsyncLocalStorage<{ signal: AbortSignal | undefined }>;

/** What a controller or a handler chain needs from whoever runs it. */
export interface Host {
  /** It also carries the logger, the clock and the instruments. */
  readonly client: Client;
  readonly cache: Cache;
  readonly ownership: Ownership;
  readonly events: EventSink;
  readonly currentRun: CurrentRun;
  /** For entries that name no namespace. */
  readonly namespaces: Namespaces | undefined;
  /** Narrows `namespaces` to the shards held. */
  readonly gate: NamespaceGate | undefined;
  /** For the kind that is reconciled, unless its entry says otherwise. */
  readonly resyncMs: number;
  /** Unless the controller names a number. */
  readonly workers: number;
}
