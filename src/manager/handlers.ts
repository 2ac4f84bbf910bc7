import { Chain, type Handler } from "../controller/handlers/chain.js";
import type { Loop } from "../controller/loop/loop.js";
import { ignore, onAbort } from "../core/async.js";
import type { Clock } from "../core/clock.js";
import { UsageError } from "../core/errors.js";
import { checkKind, describeKind, groupKindOf, type Kind, type ObjectOf } from "../core/kind.js";
import { keyOf, type Ref, refOf } from "../core/object.js";
import { checkFunction, checkNumber, checkOptions } from "../core/options.js";
import type { Hosts } from "./hosts.js";
import type { ManagerOptions } from "./options.js";
import { Succession } from "./succession.js";
import { WaitingKeys } from "./waiting-keys.js";

/** Plain functions on a kind's objects, added and removed at run time. A kind's handlers share one queue. */
export class Handlers {
  readonly #hosts: Hosts;
  readonly #workers: ManagerOptions["handlerWorkers"];
  readonly #byKind = new Map<string, Chain>();
  /** Those that are ending too. */
  readonly #chains = new Set<Chain>();
  readonly #waiting: WaitingKeys;
  readonly #succession = new Succession();
  readonly #unlisteners = new Set<() => void>();
  #isClosed = false;

  /** @internal */
  constructor(hosts: Hosts, workers: ManagerOptions["handlerWorkers"], clock: Clock) {
    this.#hosts = hosts;
    this.#workers = workers;
    this.#waiting = new WaitingKeys(clock);
  }

  /**
   * Adds a handler to the end of a kind's chain, and runs the chain for every existing object. The object is
   * `undefined` after a deletion. The signal, like the result, removes this one registration. The kind's watch
   * ends with its last handler.
   */
  add<K extends Kind>(
    kind: K,
    name: string,
    handler: Handler<ObjectOf<K>>,
    options?: { readonly signal?: AbortSignal | undefined },
  ): () => void;
  add(kind: Kind, name: string, handler: Handler<never>, options: { signal?: AbortSignal | undefined } = {}) {
    checkKind("handlers.add", kind);
    if (typeof name !== "string" || !name)
      throw new UsageError("handlers.add(Kind, name, handler): give the handler a name, for its errors.");
    checkFunction("handlers.add(Kind, name, handler)", "the handler", handler);
    checkOptions("handlers.add", options, ["signal"]);
    if (this.#isClosed) throw new UsageError(`Cannot add the handler "${name}": the manager has stopped.`);
    if (options.signal?.aborted) return ignore;

    const chain = this.#byKind.get(describeKind(kind)) ?? this.#open(kind);
    const unregister = chain.add(name, handler as Handler);
    const remove = () => {
      unlisten();
      this.#unlisteners.delete(unlisten);
      unregister();
      if (chain.size === 0) this.#retire(chain);
    };
    const unlisten = onAbort(options.signal, remove);
    this.#unlisteners.add(unlisten);
    return remove;
  }

  /** Runs a kind's chain for one key, whether or not it has an object. `delayMs` defaults to 0. */
  enqueue(kind: Kind, ref: Ref | string, options: { readonly delayMs?: number | undefined } = {}): void {
    checkKind("handlers.enqueue", kind);
    checkOptions("handlers.enqueue", options, ["delayMs"]);
    checkNumber("handlers.enqueue", "delayMs", options.delayMs);
    const { delayMs = 0 } = options;
    const key = keyFor(kind, ref);
    const id = describeKind(kind);
    if (!this.#isClosed && !this.#byKind.get(id)?.enqueue(key, delayMs)) this.#waiting.add(id, key, delayMs);
  }

  /** @internal */
  get loops(): Loop[] {
    return [...this.#chains].map(({ loop }) => loop);
  }

  /** @internal Lets the runs under way finish. */
  async drain(): Promise<void> {
    this.#isClosed = true;
    for (const unlisten of this.#unlisteners) unlisten();
    for (const chain of this.#byKind.values()) this.#retire(chain);
    await Promise.all(this.#succession.all);
  }

  #open(kind: Kind): Chain {
    const id = describeKind(kind);
    const name = `handlers:${groupKindOf(kind)}/${kind.apiVersion.replace(/.*\//, "")}`;
    const workers = this.#workers?.find(({ resource }) => describeKind(resource) === id)?.workers;
    const onWorking = () => this.#waiting.offer(id, (key, delayMs) => chain.enqueue(key, delayMs));
    const chain = new Chain(this.#hosts.lend({ name }).host, { name, kind, workers, onWorking });
    this.#byKind.set(id, chain);
    this.#chains.add(chain);
    chain.start(this.#succession.predecessorOf(id));
    return chain;
  }

  #retire(chain: Chain): void {
    const id = describeKind(chain.loop.kind);
    if (this.#byKind.get(id) !== chain) return;
    this.#byKind.delete(id);
    void this.#succession.retire(id, () => chain.drain().finally(() => this.#chains.delete(chain)));
  }
}

function keyFor(kind: Kind, target: Ref | string): string {
  const ref = typeof target === "string" ? refOf(target) : (target as Ref | undefined);
  if (typeof ref?.name !== "string" || !ref.name)
    throw new UsageError("handlers.enqueue: give a ref like { namespace, name }.");
  // The handlers would find no object, and take that for a deletion.
  if (kind.scope === "Namespaced" && !ref.namespace)
    throw new UsageError(`handlers.enqueue: ${kind.kind} is namespaced, so "${ref.name}" needs a namespace.`);
  return keyOf(ref);
}
