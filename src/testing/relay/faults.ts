import { LinkedAbort } from "../../core/async.js";
import { type Clock, pause } from "../../core/clock.js";
import type { Status } from "../../core/errors.js";
import { type FaultMatch, matches } from "./match.js";
import type { RelayedRequest } from "./request.js";

/** A fault that a relay is causing. Call it to lift the fault, which also lets go of whatever it holds. */
export interface Fault {
  /** Lifts the fault. */
  (): void;
  /** How many requests, watches or connections it has struck. */
  readonly hits: number;
}

export function faultHandle(lift: () => void, countHits: () => number): Fault {
  return Object.defineProperty(lift, "hits", { get: countHits }) as Fault;
}

export type Hook = (request: RelayedRequest) => unknown;

/** A wait of `Infinity` is a hold. */
export type Effect =
  | { readonly stage: "request" | "reply" | "watch"; readonly type: "wait"; readonly ms: number }
  | { readonly stage: "request" | "success"; readonly type: "hook"; readonly hook: Hook }
  | { readonly stage: "answer"; readonly type: "fail"; readonly status: Status }
  | { readonly stage: "loss"; readonly type: "lose" }
  | { readonly stage: "watch"; readonly type: "cut" | "end" | "expire" };

/** A request in progress, with the token that its record must not hold. */
export interface Subject {
  readonly record: RelayedRequest;
  readonly token: string | undefined;
}

export class Rule {
  readonly effect: Effect;
  readonly #match: FaultMatch;
  readonly #lifted = new LinkedAbort();
  #limit: number;
  #hits = 0;

  constructor(match: FaultMatch, effect: Effect) {
    this.#match = match;
    this.#limit = match.times ?? Infinity;
    this.effect = effect;
  }

  get hits(): number {
    return this.#hits;
  }

  get lifted(): AbortSignal {
    return this.#lifted.signal;
  }

  /** Counts a hit if the rule applies. */
  claim({ record, token }: Subject): boolean {
    if (this.#hits >= this.#limit) return false;
    if (this.#match.token !== undefined && this.#match.token !== token) return false;
    if (!matches(this.#match, record)) return false;
    this.#hits++;
    return true;
  }

  /** Whether it strikes every such request, whoever sends it. A `when` is not asked, since it may count its calls. */
  alwaysStrikes(request: RelayedRequest): boolean {
    const { token, when } = this.#match;
    return this.#limit === Infinity && token === undefined && !when && matches(this.#match, request);
  }

  limitTo(hits: number): void {
    this.#limit = hits;
  }

  lift(): void {
    this.#lifted.abort();
  }

  /** Waits until the time has passed, the rule is lifted or the signal aborts. */
  async wait(clock: Clock, ms: number, signal: AbortSignal): Promise<void> {
    const over = new LinkedAbort(this.lifted, signal);
    await pause(clock, ms, over.signal);
    over.release();
  }
}

/** The rules in force, oldest first, and the first error from a user's callback. */
export class Faults {
  readonly #rules = new Set<Rule>();
  #thrown: { error: unknown } | undefined;

  add(rule: Rule): Fault {
    this.#rules.add(rule);
    const lift = () => {
      this.#rules.delete(rule);
      rule.lift();
    };
    return faultHandle(lift, () => rule.hits);
  }

  /** Lazy, so a rule after the one that settles a request is not charged a hit. */
  *claim(stage: Effect["stage"], subject: Subject): Generator<Rule, undefined> {
    for (const rule of this.#rules) {
      if (rule.effect.stage === stage && this.#claims(rule, subject)) yield rule;
    }
  }

  /** What is certain to befall a request. */
  effectsOn(request: RelayedRequest): Effect[] {
    return [...this.#rules].filter((rule) => rule.alwaysStrikes(request)).map(({ effect }) => effect);
  }

  liftAll(): void {
    for (const rule of this.#rules) rule.lift();
    this.#rules.clear();
  }

  /** Nobody awaits a hook or a predicate, so what one throws is kept for `rethrow`. */
  report(error: unknown): void {
    this.#thrown ??= { error };
  }

  rethrow(): void {
    const thrown = this.#thrown;
    this.#thrown = undefined;
    if (thrown) throw thrown.error;
  }

  #claims(rule: Rule, subject: Subject): boolean {
    try {
      return rule.claim(subject);
    } catch (error) {
      this.report(error);
      return false;
    }
  }
}
