import { Campaign } from "../../src/coordination/election/campaign.js";
import { within } from "../../src/coordination/lease/store.js";
import { timingOf } from "../../src/coordination/options.js";
import { joinGroup } from "../../src/coordination/shards/group.js";
import { abortable, deferred, onAbort, whenAborted } from "../../src/core/async.js";
import { pause } from "../../src/core/clock.js";
import { ManualClock, seededRandom } from "../support/manual-clock.js";
import { recordingLogger } from "../support/recording-logger.js";
import { MemoryLeases } from "./memory-leases.js";

export function isHeld(tenure) {
  try {
    tenure.assertHeld();
    return true;
  } catch {
    return false;
  }
}

/** Records the tenures of several replicas. One never revives, so to check as each begins is to check always. */
export class Ledger {
  /** The Lease of each tenure begun, in order. */
  gains = [];
  /** Those that began while the one before could still write. */
  overlaps = [];
  #latest = new Map();

  began(tenure) {
    const last = this.#latest.get(tenure.name);
    if (last && isHeld(last)) this.overlaps.push(`${tenure.name} at ${tenure.since}`);
    this.#latest.set(tenure.name, tenure);
    this.gains.push(tenure.name);
  }
}

/** Simulated processes that run the real Lease logic against one store, on one clock. */
export class Fleet extends Ledger {
  server = new MemoryLeases();
  replicas = [];

  constructor(seed = 1) {
    super();
    this.clock = new ManualClock(seededRandom(seed));
  }

  advance(ms) {
    return this.clock.advance(ms);
  }

  elect(options = {}) {
    return this.#start(options, (setting) => new Campaign("app", setting).run());
  }

  shard({ shards = 8, by = "key", ...options } = {}) {
    return this.#start(options, (setting, replica) =>
      joinGroup({ name: "app", shards, by }, setting, {
        onJoined: () => replica.joins++,
        onStatus: (status) => (replica.status = status),
      }),
    );
  }

  #start(options, run) {
    const replica = new Replica(this, `replica-${this.replicas.length}`, options);
    this.replicas.push(replica);
    run(replica.setting, replica).then(
      () => (replica.outcome = "stopped"),
      (error) => (replica.outcome = error),
    );
    return replica;
  }
}

class Replica {
  logger = recordingLogger();
  tenures = [];
  /** As `verb name`. */
  requests = [];
  measured = [];
  outcome = undefined;
  status = undefined;
  joins = 0;
  /** Each way. */
  latencyMs = () => 0;
  /** Gives an error to answer with, "hang", "lose reply", or nothing. */
  fault = () => undefined;
  /** Watches stay open and deliver nothing more. */
  deaf = false;
  #fleet;
  #stop = new AbortController();
  /** What waits for a frozen process to go on. */
  #backlog = undefined;

  constructor(fleet, name, { drainMs = 0, skewMs = 0, work, date, ...options }) {
    this.#fleet = fleet;
    let incarnation = 0;
    const clock = {
      now: () => fleet.clock.now() + skewMs,
      date: date ?? (() => new Date(fleet.clock.date().getTime() + skewMs)),
      random: fleet.clock.random,
      after: (ms, callback) => {
        let cancelled = false;
        const cancel = fleet.clock.after(ms, () => this.#whenRunning(() => cancelled || callback()));
        return () => ((cancelled = true), cancel());
      },
    };
    const timing = timingOf(options);
    const request = (verb, name, signal, perform) =>
      within(clock, timing.requestMs, signal, (limit) => abortable(this.#send(verb, name, perform), limit));
    const { server } = fleet;
    this.setting = {
      clock,
      timing,
      logger: this.logger,
      signal: this.#stop.signal,
      newIdentity: () => `${name}_${incarnation++}`,
      instruments: {
        leaseHeld: (lease, held) => this.measured.push(`${lease} ${held ? "held" : "not held"}`),
        leaseSlowPath: (lease) => this.measured.push(`${lease} slow path`),
      },
      store: {
        namespace: "ops",
        get: (name, signal) => request("get", name, signal, () => server.get(name)),
        create: (lease, signal) => request("create", lease.metadata.name, signal, () => server.create(lease)),
        update: (lease, signal) => request("update", lease.metadata.name, signal, () => server.update(lease)),
        delete: (name, version, signal) =>
          request("delete", name, signal, () => server.delete(name, version)),
        list: (labels, signal) => request("list", "", signal, () => server.list(labels)),
        watch: (labels, version, signal) => this.#watch(labels, version, signal),
      },
      work: async (tenure) => {
        fleet.began(tenure);
        this.tenures.push(tenure);
        if (work) return work(tenure);
        await whenAborted(tenure.draining);
        if (drainMs) await pause(clock, drainMs, tenure.lost);
      },
    };
  }

  /** The Leases under which it may write now. */
  get held() {
    return this.tenures.filter(isHeld).map(({ name }) => name);
  }

  stop() {
    this.#stop.abort();
  }

  /** As SIGSTOP, or SIGKILL if it is never resumed. */
  freeze() {
    this.#backlog ??= [];
  }

  resume() {
    const backlog = this.#backlog ?? [];
    this.#backlog = undefined;
    for (const callback of backlog) callback();
  }

  partition() {
    this.fault = () => "hang";
    this.deaf = true;
  }

  heal() {
    this.fault = () => undefined;
    this.deaf = false;
  }

  #whenRunning(callback) {
    if (this.#backlog) this.#backlog.push(callback);
    else callback();
  }

  async #travel() {
    const ms = this.latencyMs();
    if (ms > 0) await pause(this.#fleet.clock, ms);
  }

  /** Once sent, a request lands even if its sender has given up on it. */
  async #send(verb, name, perform) {
    if (this.#backlog) await new Promise((resolve) => this.#whenRunning(resolve));
    this.requests.push(`${verb} ${name}`.trim());
    const fault = this.fault(verb, name);
    if (fault === "hang") await deferred().promise;
    if (fault instanceof Error) throw fault;
    await this.#travel();
    try {
      const reply = perform();
      if (fault === "lose reply") throw new Error("socket hang up");
      return reply;
    } finally {
      await this.#travel();
      await new Promise((resolve) => this.#whenRunning(resolve));
    }
  }

  async *#watch(labels, version, signal) {
    this.requests.push("watch");
    const fault = this.fault("watch", "");
    if (fault instanceof Error) throw fault;
    const queue = [];
    let wake = () => undefined;
    let broken = false;
    const close = this.#fleet.server.watch(labels, version, (event) => {
      broken ||= this.deaf;
      if (!broken && queue.push(event) === 1) this.#whenRunning(() => wake());
    });
    const unlink = onAbort(signal, () => wake());
    try {
      for (;;) {
        signal.throwIfAborted();
        if (queue.length > 0 && !this.#backlog) yield queue.shift();
        else await new Promise((resolve) => (wake = resolve));
      }
    } finally {
      unlink();
      close();
    }
  }
}
