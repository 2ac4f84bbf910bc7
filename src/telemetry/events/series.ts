import { randomInt } from "node:crypto";
import { hostname } from "node:os";
import type { Client } from "../../client/client.js";
import { controllerLabelValue } from "../../controller/children/marks.js";
import { type Clock, formatMicroTime } from "../../core/clock.js";
import { ConflictError, NotFoundError } from "../../core/errors.js";
import type { KubeEvent } from "../../core/instruments.js";
import { EventsEvent } from "../../kinds/events.js";

/** The server's limits, in bytes. */
const limits = { name: 253, reason: 128, instance: 128, note: 1024 };

/** One Event object, and the count of its occurrences. It holds nothing of the object that it is about. */
export class Series {
  count = 1;
  /** The count that the server has, as far as is known. */
  writtenCount = 0;
  /** On the monotonic clock. */
  seenAt: number;
  writtenAt: number;
  readonly #client: Client;
  readonly #clock: Clock;
  readonly #event: EventsEvent & { readonly metadata: { readonly name: string } };
  #lastObserved: Date;

  constructor({ controller, regarding, type, reason, note }: KubeEvent, client: Client, clock: Clock) {
    const { apiVersion, kind } = regarding;
    const { namespace, name, uid, resourceVersion } = regarding.metadata;
    const reporter = controllerLabelValue(controller);
    this.#client = client;
    this.#clock = clock;
    this.#lastObserved = clock.date();
    this.seenAt = this.writtenAt = clock.now();
    this.#event = {
      metadata: { namespace: namespace ?? "default", name: eventName(name, this.#lastObserved) },
      eventTime: formatMicroTime(this.#lastObserved),
      type,
      action: "Reconcile",
      reason: truncate(reason, limits.reason),
      note: truncate(note, limits.note),
      regarding: { apiVersion, kind, namespace, name, uid, resourceVersion },
      reportingController: reporter,
      reportingInstance: truncate(`${reporter}-${hostname()}`, limits.instance),
    };
  }

  repeat(): void {
    this.count++;
    this.seenAt = this.#clock.now();
    this.#lastObserved = this.#clock.date();
  }

  async write(signal: AbortSignal): Promise<void> {
    const { count } = this;
    const series = count > 1 ? { count, lastObservedTime: formatMicroTime(this.#lastObserved) } : undefined;
    // The outbox paces Events, so they take no turn from a run.
    const client = this.#client.derive({ qps: 0, signal });
    const create = () => client.create(EventsEvent, { ...this.#event, series });
    const patch = () => client.patch(EventsEvent, this.#event.metadata, { merge: { series } });
    try {
      await (this.writtenCount === 0 ? create() : patch());
    } catch (error) {
      // The Event has expired, or an earlier try made it and the reply was lost.
      if (error instanceof NotFoundError && this.writtenCount > 0) await create();
      else if (!(error instanceof ConflictError)) throw error;
      else if (series) await patch();
    }
    this.writtenCount = count;
  }
}

/** `<object>.<hex nanoseconds>`, where chance stands in for the nanoseconds that a Date lacks. */
function eventName(objectName: string, date: Date): string {
  const suffix = (BigInt(date.getTime()) * 1_000_000n + BigInt(randomInt(1_000_000))).toString(16);
  // Some kinds, such as ClusterRole, allow names that an Event cannot have.
  const parts = objectName
    .toLowerCase()
    .slice(0, limits.name - suffix.length - 1)
    .split(".");
  const labels = parts.map((part) => part.replace(/[^a-z0-9]+/g, "-").replace(/^-|-$/g, ""));
  return [...labels.filter(Boolean), suffix].join(".");
}

function truncate(text: string, bytes: number): string {
  if (Buffer.byteLength(text) <= bytes) return text;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(bytes - Buffer.byteLength("…")));
  // Copied, since a slice would keep the whole text alive.
  return Buffer.from(`${text.slice(0, read)}…`).toString();
}
