import type { Clock } from "../core/clock.js";

/** Keys for a kind with no handler, or of another replica's shard, may never be taken. */
const mostKeys = 10_000;

/** For each kind, the keys that were enqueued when its chain could not run them. The oldest give way. */
export class WaitingKeys {
  readonly #clock: Clock;
  readonly #dueAtByKind = new Map<string, Map<string, number>>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(kind: string, key: string, delayMs: number): void {
    const dueAt = this.#dueAtByKind.get(kind) ?? new Map<string, number>();
    this.#dueAtByKind.set(kind, dueAt);
    dueAt.set(key, Math.min(this.#clock.now() + delayMs, dueAt.get(key) ?? Infinity));
    const [oldest] = dueAt.keys();
    if (oldest !== undefined && dueAt.size > mostKeys) dueAt.delete(oldest);
  }

  /** `take` returns whether it took the key. */
  offer(kind: string, take: (key: string, delayMs: number) => boolean): void {
    const dueAt = this.#dueAtByKind.get(kind);
    if (!dueAt) return;
    for (const [key, at] of dueAt) if (take(key, Math.max(0, at - this.#clock.now()))) dueAt.delete(key);
    if (dueAt.size === 0) this.#dueAtByKind.delete(kind);
  }
}
