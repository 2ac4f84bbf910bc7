/*
 * The objects of an `onDemand` entry. The entry's own informer holds nothing, and only knows the namespaces in scope.
 * Each name that a key depends on gets an entry of its own, whose informer selects that one name. So an object that
 * nobody reads never crosses the wire, and one that is read has all that an informer gives: it is shared between
 * controllers, its watch heals, and it knows this process's writes.
 *
 * The rest of the design comes from these races.
 *
 * The first list is no change.
 *   1. A run depends on a name, and waits for its list.
 *   2. The list comes. Its event would wake the run that is about to read that very state.
 *   So the events of a first list are dropped. The watch begins at the list's version, so every later change counts.
 *
 * A run gives up before the list comes.
 *   1. The list is slow or fails, so the read throws. The user's code may well catch that, and succeed.
 *   2. The list comes, with an event that is dropped, or with none if there is no such object.
 *   So a key whose read threw is woken once the name can be read. If it was only told to wait, it is also woken
 *   when the list fails, so that the failure shows.
 *
 * A Lease is gained.
 *   1. Another key, or another controller, holds the name already, and its watch lags.
 *   2. The last holder of the Lease wrote the object.
 *   So a read needs a list that began after its key was gained, and asks for one if there is none.
 */
import type { InformerHandle } from "../../cache/handle.js";
import type { InformerEvent } from "../../cache/informer.js";
import { isNamespaceName } from "../../cache/namespaces.js";
import type { SharedInformer } from "../../cache/shared-informer.js";
import { ignore, LinkedAbort, settlesWithin } from "../../core/async.js";
import { ForbiddenError, UsageError } from "../../core/errors.js";
import { describeKind, type Kind } from "../../core/kind.js";
import type { Ref } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import type { Declaration } from "../define/declaration.js";
import type { RunInCluster } from "../loop/run-in-cluster.js";
import type { Dependents, Question } from "./dependents.js";

/** What is needed here of a `DeclaredKind`. */
interface Openable {
  readonly declaration: Declaration;
  readonly kind: Kind;
  readonly informer: InformerHandle;
  readonly dependents: Dependents;
  close(): Promise<void>;
}

/** How the objects' news reaches the controller. */
interface Listener<Entry> {
  readonly route: (entry: Entry, event: InformerEvent) => void;
  readonly wake: (key: string) => void;
}

/** One name, present or not, for as long as any key depends on it. */
interface Demand<Entry> {
  readonly ref: Ref;
  readonly keys: Set<string>;
  /** The keys whose read threw, each with the moment at which this process gained it. */
  readonly waiting: Map<string, number>;
  isFollowed: boolean;
  /** Whether its namespace was in scope when its keys last heard. */
  isInScope: boolean;
  /** It is absent until the first read, and while the namespace is out of scope. */
  entry: Entry | undefined;
}

/** How long a read holds its worker for a list. It is far shorter once a few lists are overdue, as more will be. */
const patienceMs = { usual: 2000, short: 100 };
const fewOverdue = 4;
/** A name goes into a URL, and one that is far too long would be retried for ever. Most kinds allow 253 characters. */
const longestName = 1024;

export class DemandedObjects<Entry extends Openable> {
  readonly #whole: Entry;
  readonly #open: (ref: Ref) => Entry;
  readonly #demands = new Map<string, Demand<Entry>>();
  /** The names whose list has neither come in time nor failed. */
  readonly #overdue = new Set<Demand<Entry>>();
  readonly #closed = new LinkedAbort();
  #listener: Listener<Entry> | undefined;

  /** `whole` is the entry as it was declared, and `open` makes the one for a name. */
  constructor(whole: Entry, open: (ref: Ref) => Entry) {
    this.#whole = whole;
    this.#open = open;
  }

  listen(listener: Listener<Entry>): void {
    this.#listener = listener;
  }

  /** Makes a key depend on a name. The function returned ends that, and the watch too if the key was the last. */
  add(key: string, { namespace, name = "" }: Question): () => void {
    const ref = { namespace, name };
    const demand = this.#demands.get(keyOf(ref)) ?? {
      ref,
      keys: new Set(),
      waiting: new Map(),
      isFollowed: false,
      isInScope: this.#whole.informer.covers(namespace),
      entry: undefined,
    };
    this.#demands.set(keyOf(ref), demand);
    demand.keys.add(key);
    const remove = this.#whole.dependents.add(key, ref);
    return () => {
      remove();
      demand.keys.delete(key);
      demand.waiting.delete(key);
      if (demand.keys.size > 0) return;
      this.#demands.delete(keyOf(ref));
      void this.#release(demand);
    };
  }

  /** The entry that holds a name on which the run depends. It throws unless that can be read. */
  async entryFor(run: RunInCluster, ref: Ref, signal: AbortSignal | undefined): Promise<Entry> {
    this.#closed.signal.throwIfAborted();
    const demand = this.#demands.get(keyOf(ref));
    // This is so only before the namespaces in scope are known.
    if (!demand || !this.#whole.informer.covers(ref.namespace))
      throw run.waitFor(`the scope of ${describeKind(this.#whole.kind)}`);
    // The entry as it was declared holds nothing, so it answers that the object is absent.
    if (!canExist(ref)) return this.#whole;
    if (ref.name.length > longestName) {
      throw new UsageError(
        `Cannot read a ${this.#whole.kind.kind} on demand by a name of ${ref.name.length} characters. ` +
          `Give one of at most ${longestName}.`,
      );
    }
    const entry = (demand.entry ??= this.#watch(ref));
    const [member] = entry.informer.members;
    if (!member || isReadable(member, run.heldSince)) return entry;

    const waiting = new LinkedAbort(run.signal, signal);
    try {
      // This goes on without the run, until the list has come or the watch has ended.
      if (!demand.waiting.has(run.key)) member.catchUp(run.heldSince, this.#closed.signal).catch(ignore);
      const listed = member.untilCurrentOrFailing(run.heldSince, waiting.signal).catch(ignore);
      await settlesWithin(run.env.clock, this.#patienceFor(demand), listed, waiting.signal);
    } finally {
      waiting.abort();
      if (!isReadable(member, run.heldSince)) this.#wakeLater(demand, run);
    }
    if (isReadable(member, run.heldSince)) return entry;

    const name = `${this.#whole.kind.kind} ${keyOf(ref)}`;
    const { error: cause, state } = member.health;
    if (!cause) {
      if (!member.isStopped) this.#overdue.add(demand);
      throw run.waitFor(`the first read of ${name}`);
    }
    const error = new Error(`Cannot read ${name}, as its watch fails. ${cause.message}`, { cause });
    // It takes a few seconds to be sure that an optional kind has gone, and the key then runs again.
    if (state === "missing" && this.#whole.declaration.isOptional) run.excuse(error, { isWait: true });
    throw error;
  }

  /** Wakes the readers of the names whose namespace has entered or left the scope, and lets go of the latter. */
  prune(): void {
    for (const demand of this.#demands.values()) {
      if (demand.isInScope === this.#whole.informer.covers(demand.ref.namespace)) continue;
      demand.isInScope = !demand.isInScope;
      if (!demand.isInScope) void this.#release(demand);
      for (const key of demand.keys) this.#listener?.wake(key);
    }
  }

  async close(): Promise<void> {
    this.#closed.abort(new UsageError(`The informer for ${describeKind(this.#whole.kind)} is closed.`));
    await Promise.all([...this.#demands.values()].map((demand) => this.#release(demand)));
  }

  #watch(ref: Ref): Entry {
    const entry = this.#open(ref);
    entry.informer.follow((event) => event.reason !== "initial" && this.#listener?.route(entry, event));
    return entry;
  }

  async #release(demand: Demand<Entry>): Promise<void> {
    const { entry } = demand;
    demand.entry = undefined;
    demand.waiting.clear();
    this.#overdue.delete(demand);
    await entry?.close();
  }

  #patienceFor(demand: Demand<Entry>): number {
    if (this.#overdue.has(demand)) return 0;
    return this.#overdue.size < fewOverdue ? patienceMs.usual : patienceMs.short;
  }

  #wakeLater(demand: Demand<Entry>, { key, heldSince }: RunInCluster): void {
    if (!demand.keys.has(key)) return;
    demand.waiting.set(key, heldSince);
    // This rejects only when the entry is closed.
    if (!demand.isFollowed) this.#follow(demand).catch(ignore);
  }

  async #follow(demand: Demand<Entry>): Promise<void> {
    demand.isFollowed = true;
    for (let member; demand.waiting.size > 0 && (member = demand.entry?.informer.members[0]);) {
      await member.nextNews(this.#closed.signal);
      const hasFailedLate = this.#overdue.delete(demand) && member.health.error !== undefined;
      for (const [key, since] of demand.waiting) {
        const isOver = isReadable(member, since);
        if (isOver) demand.waiting.delete(key);
        if (isOver || hasFailedLate) this.#listener?.wake(key);
      }
    }
    demand.isFollowed = false;
    this.#overdue.delete(demand);
  }
}

/**
 * Whether any kind allows an object of this name. Names come from users' specs, and the server would search a whole
 * namespace for one that it cannot store.
 */
function canExist({ namespace, name }: Ref): boolean {
  return (namespace === undefined || isNamespaceName(namespace)) && !/^\.{0,2}$|[/%]/.test(name);
}

/** Through an outage a watch answers with what it last saw. Once forbidden it does not, as that may last for good. */
function isReadable(member: SharedInformer, since: number): boolean {
  return member.isCurrent(since) && !(member.health.error instanceof ForbiddenError);
}
