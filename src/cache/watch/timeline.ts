import type { Client } from "../../client/client.js";
import type { Logger } from "../../core/logger.js";
import { isOlder, isOrdered } from "../../core/resource-version.js";
import type { Selection } from "../selection.js";

interface Subject {
  readonly namespace: string | undefined;
  readonly selection: Selection;
  readonly resourceVersion: string;
}

/**
 * Tracks whether the server still has the history that a cache was built from. After an etcd restore it has not:
 * a watch would then wait in silence for it to catch up, and the cache would lack objects that exist again.
 */
export class Timeline {
  /**
   * The history is `doubted` after an outage, because every restore comes with one. A check that finds the server
   * behind the cache shows that it has `diverged`. One that finds the server ahead leaves it `unproven`, as a busy
   * server passes its old version within seconds of a restore. Only a new list makes it `shared` again.
   */
  state: "shared" | "doubted" | "unproven" | "diverged" = "shared";
  readonly #client: Client;
  readonly #log: Logger;
  readonly #subject: Subject;
  readonly #stop: AbortSignal;
  readonly #onDiverged: () => void;
  #checking: Promise<void> | undefined;

  constructor(client: Client, log: Logger, subject: Subject, stop: AbortSignal, onDiverged: () => void) {
    this.#client = client;
    this.#log = log;
    this.#subject = subject;
    this.#stop = stop;
    this.#onDiverged = onDiverged;
  }

  /** Whether the server is back, and may have objects that the cache has seen go, or the reverse. */
  get needsServer(): boolean {
    return this.state === "unproven" || this.state === "diverged";
  }

  doubt(): void {
    if (this.state !== "diverged") this.state = "doubted";
  }

  /** Asks the server for its version. Concurrent calls share one request. */
  check(): Promise<void> {
    return (this.#checking ??= this.#compare().finally(() => (this.#checking = undefined)));
  }

  /** The version that the server has reached, from the smallest list that shows it. */
  async serverVersion(signal: AbortSignal): Promise<string> {
    const { selection, namespace } = this.#subject;
    // Selectors are left out, as they would make the server scan. One by name stays, as RBAC may allow only that.
    const fields = selection.request.fields?.includes("metadata.name=")
      ? selection.request.fields
      : undefined;
    const options = { namespace, fields, metadataOnly: true, limit: 1, signal };
    for await (const { resourceVersion } of this.#client.pages(selection.kind, options))
      return resourceVersion;
    return "";
  }

  async #compare(): Promise<void> {
    const { selection, namespace, resourceVersion: ours } = this.#subject;
    const theirs = await this.serverVersion(this.#stop);
    if (this.state === "diverged") return;
    if (this.state === "doubted") this.state = "unproven";
    if (!isOrdered(theirs) || !isOlder(theirs, ours)) return;
    this.state = "diverged";
    this.#log.warn(`The server has gone back in time. Listing ${selection.describe(namespace)} again`);
    this.#onDiverged();
  }
}
