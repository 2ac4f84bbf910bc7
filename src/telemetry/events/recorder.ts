import { createHash } from "node:crypto";
import { format } from "node:util";
import type { Client } from "../../client/client.js";
import type { Clock } from "../../core/clock.js";
import type { Env } from "../../core/env.js";
import type { KubeEvent } from "../../core/instruments.js";
import { Outbox } from "./outbox.js";
import { Series } from "./series.js";

const minuteMs = 60_000;
const idleMs = 6 * minuteMs;
const refreshMs = 30 * minuteMs;
const mostRemembered = 4096;
/** For each controller, object and type: so many new Events at once, and then one for each `refillMs`. */
const allowance = { burst: 25, refillMs: 5 * minuteMs };

/** Folds repeated Events into series, and limits how many new ones an object gets. */
export class EventRecorder {
  readonly #clock: Clock;
  readonly #outbox: Outbox;
  /** Both maps have the least recently used first. */
  readonly #series = new Map<string, Series>();
  /** When each allowance will be whole again. */
  readonly #refilledAt = new Map<string, number>();
  #cancelSweep: (() => void) | undefined;
  #isClosed = false;

  constructor({ clock, logger }: Pick<Env, "clock" | "logger">) {
    this.#clock = clock;
    this.#outbox = new Outbox(clock, logger);
  }

  get isSending(): boolean {
    return this.#outbox.isSending;
  }

  record(given: KubeEvent, client: Client): void {
    if (this.#isClosed) return;
    const event = { ...given, note: textOf(given.note) };
    const source = JSON.stringify([event.controller, event.regarding.metadata.uid, event.type]);
    // A written note cannot change, so a new one needs a new Event or nobody would see it.
    const key = source + createHash("sha256").update(`${event.reason}\n${event.note}`).digest("base64");
    const known = this.#series.get(key);
    if (!known && !this.#spend(source)) return;

    const series = known ?? new Series(event, client, this.#clock);
    known?.repeat();
    const evicted = touch(this.#series, key, series);
    if (evicted) this.#outbox.add(evicted);
    if (series.count <= 2) this.#outbox.add(series);
    this.#cancelSweep ??= this.#clock.after(minuteMs, this.#sweep);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#cancelSweep?.();
    for (const series of this.#series.values()) this.#outbox.add(series);
    this.#series.clear();
    await this.#outbox.close();
  }

  /** Closes it with no last writes, for a cluster that cannot take them. */
  discard(): void {
    this.#isClosed = true;
    this.#cancelSweep?.();
    this.#series.clear();
    this.#outbox.discard();
  }

  #spend(source: string): boolean {
    const now = this.#clock.now();
    const refilledAt = Math.max(now, this.#refilledAt.get(source) ?? now) + allowance.refillMs;
    if (Math.round(refilledAt - now) > allowance.burst * allowance.refillMs) return false;
    touch(this.#refilledAt, source, refilledAt);
    return true;
  }

  readonly #sweep = (): void => {
    const now = this.#clock.now();
    for (const [key, series] of this.#series) {
      const isOver = now - series.seenAt >= idleMs;
      if (isOver) this.#series.delete(key);
      if ((isOver && series.count > 1) || now - series.writtenAt >= refreshMs) this.#outbox.add(series);
    }
    for (const [source, refilledAt] of this.#refilledAt)
      if (refilledAt <= now) this.#refilledAt.delete(source);
    const isEmpty = this.#series.size + this.#refilledAt.size === 0;
    this.#cancelSweep = isEmpty ? undefined : this.#clock.after(minuteMs, this.#sweep);
  };
}

/** Makes an entry the most recently used. Returns the one that had to go for it. */
function touch<T>(entries: Map<string, T>, key: string, value: T): T | undefined {
  entries.delete(key);
  entries.set(key, value);
  if (entries.size <= mostRemembered) return undefined;
  const [oldest] = entries;
  if (oldest) entries.delete(oldest[0]);
  return oldest?.[1];
}

/** JavaScript callers pass numbers and errors as notes. */
function textOf(note: unknown): string {
  return format("%s", note instanceof Error ? note.message : note);
}
