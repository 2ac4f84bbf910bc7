import type { Client } from "../../client/client.js";
import { isOlder, isOrdered } from "../../core/resource-version.js";
import type { Selection } from "../selection.js";

interface Subject {
  readonly namespace: string | undefined;
  readonly selection: Selection;
  readonly resourceVersion: string;
}

/**
 * Whether the server still has the history that a cache was built from. An etcd restore takes it back in time:
 * a watch would then wait in silence for it to catch up, and the cache would lack objects that exist again.
 */
export class Timeline {
  /** Every restore comes with an outage, so an outage casts doubt. Only a new list ends `diverged`. */
  state: "shared" | "doubted" | "diverged" = "shared";
  readonly #client: Client;
  readonly #subject: Subject;
  readonly #stop: AbortSignal;
  readonly #onDiverged: () => void;
  #checking: Promise<void> | undefined;

  constructor(client: Client, subject: Subject, stop: AbortSignal, onDiverged: () => void) {
    this.#client = client;
    this.#subject = subject;
    this.#stop = stop;
    this.#onDiverged = onDiverged;
  }

  doubt(): void {
    if (this.state === "shared") this.state = "doubted";
  }

  /** Asks the server for its version. Concurrent calls share one request. */
  check(): Promise<void> {
    return (this.#checking ??= this.#compare().finally(() => (this.#checking = undefined)));
  }

  async #compare(): Promise<void> {
    const { selection, namespace, resourceVersion: ours } = this.#subject;
    // Selectors would make the server scan for a match. A name stays, as RBAC may allow only that.
    const fields = selection.request.fields?.includes("metadata.name=")
      ? selection.request.fields
      : undefined;
    const options = { namespace, fields, metadataOnly: true, limit: 1, signal: this.#stop };
    for await (const { resourceVersion: theirs } of this.#client.pages(selection.kind, options)) {
      if (this.state === "diverged") return;
      this.state = isOrdered(theirs) && isOlder(theirs, ours) ? "diverged" : "shared";
      if (this.state === "shared") return;
      this.#client.logger.warn(
        `The server has gone back in time. Listing ${selection.describe(namespace)} again`,
      );
      this.#onDiverged();
      return;
    }
  }
}
