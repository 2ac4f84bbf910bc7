/*
 * The backlog decides which waiting key runs next. There is a lane for each priority, and within a lane namespaces
 * take turns. A higher lane goes first, but gives every second turn to those below it when either of these holds:
 *
 * - a lower lane has been busy for a second, so that work of every priority finishes under any load;
 * - the higher lane is working off one namespace's backlog, and another namespace waits below.
 *
 * So with all four lanes full, they get a half, a quarter, an eighth and an eighth of the turns.
 *
 * That alone would leave a quiet namespace a quarter of the turns beside one flood, and less beside several, so that its
 * changes would queue behind each other. So while several namespaces wait, those with only a few changes get three
 * turns before each of those above.
 */
import { Lane, namespaceOf } from "./lane.js";

/** From the highest to the lowest: changes, `requeueAfter`, retries, and the work of a start or a resync. */
const priorities = ["fresh", "timer", "retry", "background"] as const;
export type Priority = (typeof priorities)[number];

const agedMs = 1000;
const shortTurnsInARow = 3;

export function higher(one: Priority, other: Priority | undefined): Priority {
  return other && priorities.indexOf(other) < priorities.indexOf(one) ? other : one;
}

/** The keys that wait for a worker. No operation's cost depends on how many there are. */
export class Backlog {
  readonly #lanes = { fresh: new Lane(), timer: new Lane(), retry: new Lane(), background: new Lane() };
  readonly #inOrder = priorities.map((priority) => this.#lanes[priority]);
  readonly #priorities = new Map<string, Priority>();
  /** The lanes that took the last turn which reached them, and so may have to pass on the next. */
  readonly #indebted = new Set<Lane>();
  /** The same for turns that leave out a namespace. In one set, those would cancel what is owed to its lower lanes. */
  readonly #indebtedWithout = new Set<Lane>();
  #shortTurnsLeft = shortTurnsInARow;

  get size(): number {
    return this.#priorities.size;
  }

  get fresh(): number {
    return this.#lanes.fresh.size;
  }

  has(key: string): boolean {
    return this.#priorities.has(key);
  }

  /** Whether any key waits, leaving out one namespace. */
  hasAny(except: string | undefined): boolean {
    return except === undefined ? this.size > 0 : this.#inOrder.some((lane) => lane.hasOtherThan(except));
  }

  /** Adds a key, or raises the priority of one that waits. */
  add(key: string, priority: Priority, now: number): void {
    const present = this.#priorities.get(key);
    if (higher(priority, present) === present) return;
    const since = present && this.#lanes[present].remove(key);
    this.#priorities.set(key, priority);
    this.#lanes[priority].push(key, since ?? now, now);
  }

  remove(key: string): void {
    const priority = this.#priorities.get(key);
    if (priority) this.#lanes[priority].remove(key);
    this.#priorities.delete(key);
  }

  /** Removes the key that runs next, leaving out one namespace. */
  take(now: number, except: string | undefined): { key: string; since: number } | undefined {
    const { fresh } = this.#lanes;
    const short = except === undefined && this.#shortTurnsLeft > 0 ? fresh.peekShort() : undefined;
    if (short !== undefined && this.hasAny(namespaceOf(short))) {
      this.#shortTurnsLeft--;
      return this.#takeFrom(fresh, short, now, except);
    }
    if (except === undefined) this.#shortTurnsLeft = shortTurnsInARow;
    const indebted = except === undefined ? this.#indebted : this.#indebtedWithout;
    for (const [rank, lane] of this.#inOrder.entries()) {
      const next = lane.peek(except);
      const isIndebted = indebted.delete(lane);
      if (!next) continue;
      const hasClaim = (lower: Lane) =>
        now - lower.busySince >= agedMs
          ? lower.peek(except) !== undefined
          : next.isBacklog && lower.hasOtherThan(next.namespace, except);
      if (isIndebted && this.#inOrder.slice(rank + 1).some(hasClaim)) continue;
      indebted.add(lane);
      return this.#takeFrom(lane, next.key, now, except);
    }
    return undefined;
  }

  #takeFrom(lane: Lane, key: string, now: number, except: string | undefined) {
    this.#priorities.delete(key);
    return { key, since: lane.take(key, except) ?? now };
  }
}
