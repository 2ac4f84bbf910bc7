/*
 * An optional entry, whose kind the server may have or lack at any time. While the kind is served and listed, it is an
 * entry like any other. Otherwise the controller has no informer for it, so nothing waits for one or reports it missing.
 *
 *   unknown ──► unserved ──► listing ──► served
 *      │            ▲           ▲ │         │
 *      └────────────┼───────────┘ │         │
 *                   └─────────────┴─────────┘
 *
 * Discovery is polled for a kind that is unserved. Watching CRDs instead would need rights across the cluster, and
 * would miss aggregated and built-in kinds. Whether a served kind has gone is left to its informer, which does not
 * take one answer of a server that has just started for the truth. An `onDemand` entry may have no watch at all,
 * so discovery is polled for it throughout, with the same caution.
 */
import type { WatchHealth } from "../../cache/watch/watch-health.js";
import { abortable, deferred, ignore, LinkedAbort, settlesWithin } from "../../core/async.js";
import { pause } from "../../core/clock.js";
import { KindNotServedError, toError } from "../../core/errors.js";
import { describeKind } from "../../core/kind.js";
import type { Logger } from "../../core/logger.js";
import type { Declaration } from "../define/declaration.js";
import { lateSyncMs } from "../loop/run.js";
import type { RunInCluster } from "../loop/run-in-cluster.js";
import type { Wiring } from "../loop/wiring.js";
import type { DeclaredKind } from "./declared-kinds.js";

/** How the entry joins and leaves its controller. */
export interface Host {
  readonly log: Logger;
  readonly open: () => DeclaredKind;
  readonly attach: (entry: DeclaredKind) => void;
  readonly detach: (entry: DeclaredKind) => void;
  readonly wake: (key: string) => void;
}

type State =
  | { readonly type: "unknown"; readonly error?: Error }
  | { readonly type: "unserved" }
  | { readonly type: "listing" | "served"; readonly entry: DeclaredKind };

const pollMs = 5000;
/** How many times in a row discovery must lack the kind of an `onDemand` entry before it counts as gone. */
const verdictsBeforeGone = 3;

export class OptionalKind {
  readonly declaration: Declaration;
  readonly #wiring: Wiring;
  readonly #host: Host;
  readonly #closed = new LinkedAbort();
  /** The keys whose last run depended on whether the kind is served. */
  readonly #askers = new Set<string>();
  #state: State = { type: "unknown" };
  #missingVerdicts = 0;
  /** The wait for a state that is an answer: when it began, and its end. */
  #doubt: { readonly since: number; readonly promise: Promise<void>; readonly resolve: () => void };

  constructor(wiring: Wiring, declaration: Declaration, host: Host) {
    this.declaration = declaration;
    this.#wiring = wiring;
    this.#host = host;
    this.#doubt = { since: wiring.env.clock.now(), ...deferred() };
    // This rejects only when the entry is closed.
    this.#follow().catch(ignore);
  }

  /** Resolves once it is known whether the kind is served, and its objects can be read if so. */
  get known(): Promise<void> {
    return this.#doubt.promise;
  }

  get isKnown(): boolean {
    return this.#state.type === "served" || this.#state.type === "unserved";
  }

  /** Whether the kind is served, or `undefined` while that is not known. */
  get answer(): boolean | undefined {
    return this.isKnown ? this.#state.type === "served" : undefined;
  }

  /** Wakes a key when the answer changes. The function returned ends that. */
  add(key: string): () => void {
    this.#askers.add(key);
    return () => void this.#askers.delete(key);
  }

  /** Whether the kind is served. Not knowing must never pass for "no", so it waits briefly and then throws. */
  async isServed(run: RunInCluster): Promise<boolean> {
    const { clock } = this.#wiring.env;
    if (!this.isKnown && !this.#error)
      await settlesWithin(clock, this.#doubt.since + lateSyncMs - clock.now(), this.known, run.signal);
    if (this.isKnown) return this.#state.type === "served";
    const [name, cause] = [describeKind(this.declaration.kind), this.#error];
    if (cause) throw new Error(`Cannot read the optional kind ${name}. ${cause.message}`, { cause });
    throw run.waitFor(`the first list of the optional kind ${name}`);
  }

  /** Finds out now whether the kind has come or gone. It rejects only if the entry is closed. */
  async check(): Promise<void> {
    const state = this.#state;
    if ("entry" in state && !this.declaration.isOnDemand) {
      if (hasGone(state.entry)) this.#enter({ type: "unserved" });
      return;
    }
    const { signal } = this.#closed;
    // The cache's client is asked, as the informers are the manager's whichever account the controller has.
    const { discovery } = this.#wiring.cluster.cache.client;
    try {
      await discovery.resolve(this.declaration.kind, { fresh: true, signal });
      signal.throwIfAborted();
      this.#missingVerdicts = 0;
      if (this.#state === state && !("entry" in state))
        this.#enter({ type: "listing", entry: this.#host.open() });
    } catch (error) {
      signal.throwIfAborted();
      const isGoing = this.#state === state && "entry" in state && error instanceof KindNotServedError;
      if (isGoing && ++this.#missingVerdicts >= verdictsBeforeGone) this.#enter({ type: "unserved" });
      // A kind that is known to be unserved stays so through an outage.
      if (this.#state.type !== "unknown") return;
      this.#enter(
        error instanceof KindNotServedError
          ? { type: "unserved" }
          : { type: "unknown", error: toError(error) },
      );
    }
  }

  async close(): Promise<void> {
    this.#closed.abort();
    this.#doubt.resolve();
    if ("entry" in this.#state) await this.#state.entry.close();
  }

  get #error(): Error | undefined {
    const state = this.#state;
    if (state.type === "listing") return healthOf(state.entry).find(({ error }) => error)?.error;
    return state.type === "unknown" ? state.error : undefined;
  }

  async #follow(): Promise<void> {
    const { cluster, env } = this.#wiring;
    const { signal } = this.#closed;
    await abortable(cluster.cache.started, signal);
    while (!signal.aborted) {
      await this.check();
      await pause(env.clock, pollMs * (1 + env.clock.random() / 5), signal);
    }
  }

  #enter(state: State): void {
    const [previous, wasKnown] = [this.#state, this.isKnown];
    const { log, attach, detach, wake } = this.#host;
    const name = describeKind(this.declaration.kind);
    this.#state = state;
    switch (state.type) {
      case "unknown":
        if (previous.type === "unknown" && !previous.error)
          log.warn(
            { err: state.error },
            `Cannot tell whether the optional kind ${name} is served, and will ask again`,
          );
        return;
      case "listing":
        if (wasKnown) this.#doubt = { since: this.#wiring.env.clock.now(), ...deferred() };
        state.entry.informer.available.then(() => {
          if (this.#state === state && !this.#closed.signal.aborted)
            this.#enter({ ...state, type: "served" });
        }, ignore);
        return;
      case "served":
        attach(state.entry);
        break;
      case "unserved":
        if ("entry" in previous) {
          detach(previous.entry);
          void previous.entry.close();
        }
    }
    log.info(`The optional kind ${name} is ${state.type === "served" ? "served" : "not served"}`);
    this.#doubt.resolve();
    for (const key of this.#askers) wake(key);
  }
}

function healthOf({ informer: { discoveryHealth, members } }: DeclaredKind): WatchHealth[] {
  return discoveryHealth ? [discoveryHealth] : members.map(({ health }) => health);
}

/** Whether the server is known to have dropped an entry's kind, and every object's deletion has been delivered. */
export function hasGone(entry: DeclaredKind): boolean {
  const states = healthOf(entry).map(({ state }) => state);
  const isEmpty = entry.informer.members.every(({ store }) => store.size === 0);
  return states.length > 0 && states.every((state) => state === "missing") && isEmpty;
}
