import type { Config } from "../../config/config.js";
import { type Status, UsageError } from "../../core/errors.js";
import { checkFunction, checkNumber, checkOptions } from "../../core/options.js";
import { type Effect, type Fault, type Faults, Rule } from "./faults.js";
import type { Forwarder } from "./forwarder.js";
import { type FaultMatch, type RequestMatch, checkFaultMatch, checkMatch, matches } from "./match.js";
import type { Network } from "./network.js";
import { describeRequest, podStreams, type RelayedRequest } from "./request.js";

/** @internal */
export interface RelayParts {
  readonly config: Config;
  readonly kubeconfigPath: string;
  readonly faults: Faults;
  readonly forwarder: Forwarder;
  readonly network: Network;
  readonly close: () => Promise<void>;
}

/** A relay stands between an operator and the API server, records what passes, and makes it go wrong on request. */
export class Relay implements AsyncDisposable {
  /** Reaches the cluster through the relay, with the identity of the config that it was started with. */
  readonly config: Config;
  /** A kubeconfig with the same access, for other processes. */
  readonly kubeconfigPath: string;
  readonly #parts: RelayParts;
  #closed: Promise<void> | undefined;

  /** @internal */
  constructor(parts: RelayParts) {
    this.config = parts.config;
    this.kubeconfigPath = parts.kubeconfigPath;
    this.#parts = parts;
  }

  /** Gives those of the last 100,000 requests that match, oldest first. */
  requests(match: RequestMatch = {}): RelayedRequest[] {
    return select("requests", this.#parts.forwarder.records, match);
  }

  /** Gives the same as `requests`, without gets, lists and watches. Failed writes are among them. */
  writes(match: RequestMatch = {}): RelayedRequest[] {
    return select("writes", this.requests({ verb: "write" }), match);
  }

  /** Gives the watches that the server has accepted and that have not ended. */
  openWatches(match: RequestMatch = {}): RelayedRequest[] {
    const open = this.#parts.forwarder.watches.map((watch) => watch.subject.record);
    return select("openWatches", open, match);
  }

  /** How many TCP connections callers have open. */
  get connections(): number {
    return this.#parts.network.connections;
  }

  /** @internal Whether the faults in force make a fleet's probe fail, so that the cluster counts as unreachable. */
  get isDown(): boolean {
    const probe = describeRequest({ method: "GET", url: "/version", headers: {} }, Buffer.alloc(0));
    const isFatal = (effect: Effect) =>
      effect.type === "fail"
        ? ![403, 404, 429].includes(effect.status.code)
        : effect.type === "lose" ||
          (effect.type === "wait" && effect.stage !== "watch" && effect.ms === Infinity);
    return this.#parts.network.isBlackHole || this.#parts.faults.effectsOn(probe).some(isFatal);
  }

  /** Forgets the requests so far. */
  clearRequests(): void {
    this.#parts.forwarder.clearRecords();
  }

  /** Answers with a failure, 500 by default, and does not tell the server. */
  fail(match: FaultMatch = {}, status: number | Status = 500): Fault {
    const failure = typeof status === "number" ? { code: status } : status;
    checkOptions("relay.fail", failure, ["code", "reason", "message", "details"]);
    if (!(Number.isInteger(failure.code) && failure.code >= 400 && failure.code <= 599)) {
      throw new UsageError("relay.fail: the status code must be a whole number from 400 to 599.");
    }
    return this.#add("fail", match, { stage: "answer", type: "fail", status: failure });
  }

  /** Answers with 429 and Retry-After, which is rounded up to seconds. Default: 1,000 ms. */
  throttle(match: FaultMatch = {}, retryAfterMs = 1000): Fault {
    checkNumber("relay.throttle", "retryAfterMs", retryAfterMs);
    const status = { code: 429, details: { retryAfterSeconds: Math.ceil(retryAfterMs / 1000) } };
    return this.#add("throttle", match, { stage: "answer", type: "fail", status });
  }

  /** Sends requests to the server late. One whose caller gives up meanwhile is never sent. */
  delayRequests(match: FaultMatch, ms: number): Fault {
    return this.#delay("delayRequests", match, "request", ms);
  }

  /** Keeps requests from the server until the fault is lifted. */
  holdRequests(match: FaultMatch = {}): Fault {
    return this.#add("holdRequests", match, { stage: "request", type: "wait", ms: Infinity });
  }

  /** Lets the server act at once, but tells the caller late, so that a watch event can overtake the reply. */
  delayReplies(match: FaultMatch, ms: number): Fault {
    return this.#delay("delayReplies", match, "reply", ms);
  }

  /** Lets the server act at once, but keeps its reply from the caller until the fault is lifted. */
  holdReplies(match: FaultMatch = {}): Fault {
    return this.#add("holdReplies", match, { stage: "reply", type: "wait", ms: Infinity });
  }

  /**
   * Lets a request succeed, then breaks off without a reply. The default verb is `"write"`, unless the subresource
   * is `exec`, `attach` or `portforward`. An exec's reply is its exit status, here and for the other faults.
   */
  loseReplies(match: FaultMatch = {}): Fault {
    checkFaultMatch("relay.loseReplies", match);
    const verb = match.verb ?? (podStreams.includes(match.subresource) ? "get" : "write");
    return this.#add("loseReplies", { ...match, verb }, { stage: "loss", type: "lose" });
  }

  /** Makes open and later watches lag. Events keep their order. */
  delayEvents(match: FaultMatch, ms: number): Fault {
    return this.#delay("delayEvents", match, "watch", ms);
  }

  /** Keeps the events of open and later watches back until the fault is lifted. */
  holdEvents(match: FaultMatch = {}): Fault {
    return this.#add("holdEvents", match, { stage: "watch", type: "wait", ms: Infinity });
  }

  /**
   * Breaks watches off. Like `endWatches`, `expireWatches` and `stallWatches`, it strikes the matching watches that
   * are open, or the next one if none is. With `times` it goes on to later ones.
   */
  cutWatches(match: FaultMatch = {}): Fault {
    return this.#strikeWatches("cutWatches", match, { stage: "watch", type: "cut" });
  }

  /** Ends watches cleanly, as the server does when their time is up. */
  endWatches(match: FaultMatch = {}): Fault {
    return this.#strikeWatches("endWatches", match, { stage: "watch", type: "end" });
  }

  /** Ends watches with an ERROR event of code 410, inside their HTTP 200. */
  expireWatches(match: FaultMatch = {}): Fault {
    return this.#strikeWatches("expireWatches", match, { stage: "watch", type: "expire" });
  }

  /** Leaves watches open but silent. The connection still answers pings, and a new watch works. */
  stallWatches(match: FaultMatch = {}): Fault {
    return this.#strikeWatches("stallWatches", match, { stage: "watch", type: "wait", ms: Infinity });
  }

  /** Hides the events of what `change` does and then expires the watches, so only a new list reveals it. */
  async forceRelist(match: RequestMatch = {}, change?: () => unknown): Promise<void> {
    checkMatch("relay.forceRelist", match);
    const release = this.holdEvents(match);
    try {
      await change?.();
      this.expireWatches(match);
    } finally {
      release();
    }
  }

  /** Swallows all traffic, pings included. Lifting it closes the connections that lost any. */
  blackHole(): Fault {
    return this.#parts.network.swallow({ takesNewConnections: true });
  }

  /** Swallows the traffic of the connections that are open now, as when a NAT forgets them. New ones work. */
  stallConnections(): Fault {
    return this.#parts.network.swallow({ takesNewConnections: false });
  }

  /** Calls the hook, and waits for it, before a request goes to the server. */
  beforeRequest(match: FaultMatch, hook: (request: RelayedRequest) => unknown): Fault {
    checkFunction("relay.beforeRequest", "hook", hook);
    return this.#add("beforeRequest", match, { stage: "request", type: "hook", hook });
  }

  /** Calls the hook, and waits for it, after a request has succeeded and before its caller is told. */
  afterSuccess(match: FaultMatch, hook: (request: RelayedRequest) => unknown): Fault {
    checkFunction("relay.afterSuccess", "hook", hook);
    return this.#add("afterSuccess", match, { stage: "success", type: "hook", hook });
  }

  /** Lifts every fault and hook. */
  heal(): void {
    this.#parts.faults.liftAll();
    this.#parts.network.liftAll();
  }

  /** Closes every connection. Rejects with the first error that a hook or a fault's `when` threw, if any. */
  async stop(): Promise<void> {
    await (this.#closed ??= this.#parts.close());
    this.#parts.faults.rethrow();
  }

  /** Calls `stop`, at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  #delay(method: string, match: FaultMatch, stage: "request" | "reply" | "watch", ms: number): Fault {
    checkNumber(`relay.${method}`, "ms", Number.isFinite(ms) ? ms : NaN);
    return this.#add(method, match, { stage, type: "wait", ms });
  }

  #add(method: string, match: FaultMatch, effect: Effect): Fault {
    return this.#parts.faults.add(this.#makeRule(method, match, effect));
  }

  #strikeWatches(method: string, match: FaultMatch, effect: Effect): Fault {
    const rule = this.#makeRule(method, match, effect);
    if (match.times === undefined) rule.limitTo(Math.max(1, rule.hits));
    return this.#parts.faults.add(rule);
  }

  /** A rule for watches applies at once to those that are open. */
  #makeRule(method: string, match: FaultMatch, effect: Effect): Rule {
    checkFaultMatch(`relay.${method}`, match);
    const rule = new Rule({ ...match }, effect);
    if (effect.stage !== "watch") return rule;
    for (const watch of this.#parts.forwarder.watches) {
      if (rule.claim(watch.subject)) watch.strike(rule);
    }
    return rule;
  }
}

function select(method: string, requests: readonly RelayedRequest[], match: RequestMatch): RelayedRequest[] {
  checkMatch(`relay.${method}`, match);
  return requests.filter((request) => matches(match, request));
}
