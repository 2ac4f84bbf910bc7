import { isThenable } from "../core/async.js";
import type { Logger } from "../core/logger.js";
import { keyOf } from "../core/refs.js";
import { maskThrown } from "../core/secrets.js";
import type { InformerEvent } from "./informer.js";

/** Feeds one subscriber in order. Its failures and its slowness touch nobody else. */
export class Subscription {
  readonly #subscriber: (event: InformerEvent) => unknown;
  readonly #log: Logger;
  /** The events that wait for the subscriber. There is a backlog only while a promise of its is pending. */
  #backlog: InformerEvent[] | undefined;
  #closed = false;

  constructor(subscriber: (event: InformerEvent) => unknown, log: Logger) {
    this.#subscriber = subscriber;
    this.#log = log;
  }

  deliver(events: readonly InformerEvent[]): void {
    for (const event of events) {
      if (this.#backlog) {
        this.#backlog.push(event);
        continue;
      }
      const pending = this.#call(event);
      if (pending) void this.#workOff(pending);
    }
  }

  close(): void {
    this.#closed = true;
    this.#backlog = undefined;
  }

  async #workOff(pending: Promise<unknown>): Promise<void> {
    this.#backlog = [];
    await pending;
    for (let events; (events = this.#takeBacklog());) {
      for (const event of events) await this.#call(event);
    }
  }

  #takeBacklog(): InformerEvent[] | undefined {
    const events = this.#backlog?.length ? this.#backlog : undefined;
    this.#backlog = events && [];
    return events;
  }

  #call(event: InformerEvent): Promise<unknown> | undefined {
    if (this.#closed) return undefined;
    try {
      const result = this.#subscriber(event);
      if (isThenable(result))
        return Promise.resolve(result).catch((error: unknown) => this.#report(error, event));
    } catch (error) {
      this.#report(error, event);
    }
    return undefined;
  }

  #report(thrown: unknown, { object, previous }: InformerEvent): void {
    const err = maskThrown(thrown, object, previous);
    this.#log.error({ err, kind: object.kind, object: keyOf(object.metadata) }, "A subscriber failed");
  }
}
