import { Chain, type Handler } from "../controller/handlers/chain.js";
import type { Loop } from "../controller/loop/loop.js";
import { ignore, onAbort } from "../core/async.js";
import type { Clock } from "../core/clock.js";
import { UsageError } from "../core/errors.js";
import { checkKind, describeKind, groupKindOf, type Kind, type ObjectOf } from "../core/kind.js";
import type { Ref } from "../core/object.js";
import { checkFunction, checkNumber, checkOptions } from "../core/options.js";
import { keyForHandlers } from "../core/refs.js";
import type { ManagerOptions } from "./options.js";
import { Registry } from "./registry.js";
import type { Wirings } from "./wirings.js";

/** One kind's chain, from its first handler to its last, and the way to close its connection to the cluster. */
interface Life {
  readonly chain: Chain;
  readonly release: () => Promise<void>;
}

/**
 * `manager.handlers` runs plain functions on a kind's objects, which are added and removed at run time. A kind's
 * handlers share one queue.
 *
 * A handler's `key` is `namespace/name` or `name`. If it returns an object with the same UID, such as the reply to its
 * write or a `draft`, the next handler gets that object.
 *
 * A throw does not interrupt the chain. The errors are combined under their handlers' names, and the whole chain runs
 * again after a delay that doubles from 5 ms to 1,000 s. Only retries are delayed. If all errors are conflicts, the
 * first ten retries are not logged, and if all are a `TerminalError`, there is no retry.
 */
export class Handlers {
  readonly #wirings: Wirings;
  readonly #workers: ManagerOptions["handlerWorkers"];
  readonly #chains = new Registry<Life>(async ({ chain, release }) => {
    await chain.drain();
    await release();
  });
  readonly #waiting: WaitingKeys;
  readonly #unlisteners = new Set<() => void>();

  /** @internal */
  constructor(wirings: Wirings, workers: ManagerOptions["handlerWorkers"], clock: Clock) {
    this.#wirings = wirings;
    this.#workers = workers;
    this.#waiting = new WaitingKeys(clock);
  }

  /**
   * Adds a handler to the end of a kind's chain, and runs the chain for every existing object. The object is
   * `undefined` after a deletion. The signal, like the result, removes this one registration. The kind's watch ends
   * with its last handler.
   *
   * The object is also `undefined` once before the first run for a new object of the same name. Handlers' names may
   * repeat, and a removal takes effect even in the middle of a chain.
   */
  add<K extends Kind>(
    kind: K,
    name: string,
    handler: Handler<ObjectOf<K>>,
    options?: {
      /** Removes the handler when it aborts. */
      readonly signal?: AbortSignal | undefined;
    },
  ): () => void;
  add(kind: Kind, name: string, handler: Handler<never>, options: { signal?: AbortSignal | undefined } = {}) {
    checkKind("handlers.add", kind);
    if (typeof name !== "string" || !name)
      throw new UsageError("handlers.add(Kind, name, handler): give the handler a name, for its errors.");
    checkFunction("handlers.add(Kind, name, handler)", "the handler", handler);
    checkOptions("handlers.add", options, ["signal"]);
    if (this.#chains.isClosed)
      throw new UsageError(`Cannot add the handler "${name}": the manager has stopped.`);
    if (options.signal?.aborted) return ignore;

    const life = this.#chains.get(describeKind(kind)) ?? this.#open(kind);
    const { chain } = life;
    const unregister = chain.add(name, handler as Handler);
    const remove = () => {
      unlisten();
      this.#unlisteners.delete(unlisten);
      unregister();
      if (chain.size === 0) void this.#chains.retire(life);
    };
    const unlisten = onAbort(options.signal, remove);
    this.#unlisteners.add(unlisten);
    return remove;
  }

  /**
   * Runs a kind's chain for one key, whether or not it has an object. A key that cannot run yet, because the start, a
   * handler or a Lease is missing, is kept until it can. The latest 10,000 of each kind are kept.
   */
  enqueue(
    kind: Kind,
    ref: Ref | string,
    options: {
      /** How long to wait first. Default: 0. */
      readonly delayMs?: number | undefined;
    } = {},
  ): void {
    checkKind("handlers.enqueue", kind);
    checkOptions("handlers.enqueue", options, ["delayMs"]);
    checkNumber("handlers.enqueue", "delayMs", options.delayMs);
    const { delayMs = 0 } = options;
    const key = keyForHandlers(kind, ref);
    const id = describeKind(kind);
    if (!this.#chains.isClosed && !this.#chains.get(id)?.chain.enqueue(key, delayMs))
      this.#waiting.add(id, key, delayMs);
  }

  /** @internal */
  get loops(): Loop[] {
    return this.#chains.all.map(({ chain }) => chain.loop);
  }

  /** @internal Lets the runs under way finish. */
  drain(): Promise<void> {
    for (const unlisten of this.#unlisteners) unlisten();
    return this.#chains.close();
  }

  #open(kind: Kind): Life {
    const id = describeKind(kind);
    const name = `handlers:${groupKindOf(kind)}/${kind.apiVersion.replace(/.*\//, "")}`;
    const workers = this.#workers?.find(({ resource }) => describeKind(resource) === id)?.workers;
    const onWorking = () => this.#waiting.offer(id, (key, delayMs) => chain.enqueue(key, delayMs));
    const { wiring, release } = this.#wirings.open({ name });
    const chain = new Chain(wiring, { name, kind, workers, onWorking });
    const life = { chain, release };
    this.#chains.add(id, life);
    chain.start(this.#chains.predecessorOf(id));
    return life;
  }
}

/** How many keys may wait for one kind. Those for a kind with no handler, or in another replica's shard, may never be taken. */
const mostKeys = 10_000;

/** For each kind, the keys that were enqueued when its chain could not run them. The oldest give way. */
class WaitingKeys {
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
