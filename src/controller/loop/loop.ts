import type { InformerHandle } from "../../cache/handle.js";
import { abortable, ignore, LinkedAbort, whenAborted } from "../../core/async.js";
import type { Kind } from "../../core/kind.js";
import { keyOf } from "../../core/object.js";
import type { Tenure } from "../../core/tenure.js";
import type { Write } from "../../core/writes.js";
import { WorkQueue } from "../../queue/work-queue.js";
import type { Host } from "../host.js";
import { controllerFieldManager } from "../marks.js";
import { FightDetector } from "./fight-detector.js";
import { logOutcome, perform, type Plan } from "./perform.js";
import { QuietAuthor, Run } from "./run.js";
import type { Trigger } from "./trigger.js";

export interface LoopOptions {
  readonly name: string;
  readonly kind: Kind;
  readonly workers: number | undefined;
  readonly timeoutMs: number | undefined;
  /** Its objects are the keys. */
  readonly subject: InformerHandle;
  /** Those that must be current before any key runs. */
  readonly informers: () => readonly InformerHandle[];
  readonly plan: (run: Run) => Promise<Plan>;
  /** Drops what is kept for a key. It is never called during that key's run. */
  readonly forget?: (key: string) => void;
  /** Called each time work begins for a tenure. */
  readonly onWorking?: () => void;
}

const mostTriggers = 16;
const notReadyDelayMs = 200;

/** Runs the keys that this process holds, for a controller or a handler chain alike. */
export class Loop {
  readonly name: string;
  readonly kind: Kind;
  readonly workers: number;
  readonly queue: WorkQueue;
  readonly fights: FightDetector;
  readonly #host: Host;
  readonly #options: LoopOptions;
  /** Identifies this loop, where its name could be a replacement's too. */
  readonly #id = Symbol();
  readonly #tenures = new Set<Tenure>();
  readonly #runs = new Map<string, { readonly tenure: Tenure; readonly done: Promise<void> }>();
  readonly #triggers = new Map<string, Trigger[]>();
  /** Why a key will run if nothing wakes it sooner. */
  readonly #booked = new Map<string, Trigger>();
  readonly #draining = new LinkedAbort();
  readonly #aborting = new LinkedAbort();
  #leaveOwnership: (() => void) | undefined;

  constructor(host: Host, options: LoopOptions) {
    const { clock, instruments } = host.client;
    this.name = options.name;
    this.kind = options.kind;
    this.workers = options.workers ?? host.workers;
    this.#host = host;
    this.#options = options;
    this.fights = new FightDetector(controllerFieldManager(this.name), clock);
    this.queue = new WorkQueue({
      workers: this.workers,
      clock,
      onReady: () => instruments.queued?.(this.name, "add"),
      work: (key, waitedMs) => {
        instruments.dequeued?.(this.name, waitedMs);
        return this.#work(key);
      },
    });
  }

  /** The tenures for which caches have caught up and keys run. */
  get tenures(): ReadonlySet<Tenure> {
    return this.#tenures;
  }

  /** The keys that something has woken and that have yet to run. A timer or a retry is not that. */
  get woken(): string[] {
    return [...this.#triggers.keys()];
  }

  get informers(): readonly InformerHandle[] {
    return this.#options.informers();
  }

  /** No key runs before `predecessor` resolves. */
  start(predecessor?: Promise<void>): void {
    this.#host.client.instruments.controllerStarted?.(this.name);
    this.#leaveOwnership = this.#host.ownership.join((tenure) => this.#serve(tenure, predecessor));
  }

  /** A key that this process does not hold is ignored: whoever gains it runs it anyway. */
  wake(key: string, trigger: Trigger, delayMs = 0): void {
    if (!this.#tenureOf(key)) return;
    const triggers = this.#triggers.get(key) ?? [];
    const isRepeat = trigger.type !== "change" && triggers.some(({ type }) => type === trigger.type);
    if (!isRepeat && triggers.length < mostTriggers) this.#triggers.set(key, [...triggers, trigger]);
    const priority = trigger.type === "start" || trigger.type === "resync" ? "background" : "fresh";
    this.queue.add(key, { priority, delayMs });
  }

  wakeAll(): void {
    for (const key of this.#keys()) this.wake(key, { type: "start" });
  }

  /** Whether the echo of a write should leave a key asleep. */
  isQuietFor(key: string, { author }: Write): boolean {
    return author instanceof QuietAuthor && author.loop === this.#id && author.key === key && author.isQuiet;
  }

  /** Starts no more runs, and resolves when those under way have settled. */
  async drain(): Promise<void> {
    if (!this.#draining.signal.aborted && this.#leaveOwnership) {
      this.#leaveOwnership();
      this.#host.client.instruments.controllerStopped?.(this.name);
    }
    this.#draining.abort();
    this.#tenures.clear();
    this.queue.close();
    await Promise.all([...this.#runs.values()].map(({ done }) => done));
  }

  /** Aborts the runs under way. */
  abort(reason: Error): void {
    this.#aborting.abort(reason);
  }

  async #serve(tenure: Tenure, predecessor: Promise<void> | undefined): Promise<void> {
    const ending = new LinkedAbort(tenure.draining, this.#draining.signal);
    // This rejects only when the loop is stopped or the tenure ends.
    await this.#catchUp(tenure, predecessor, ending.signal).catch(ignore);
    if (!ending.signal.aborted) {
      this.#tenures.add(tenure);
      for (const key of this.#keys()) if (tenure.covers(key)) this.wake(key, { type: "start" });
      this.#options.onWorking?.();
    }
    await whenAborted(ending.signal);
    if (this.#tenures.delete(tenure)) {
      for (const key of this.#keys()) if (tenure.covers(key) && !this.#runs.has(key)) this.#release(key);
    }
    await Promise.all(
      [...this.#runs.values()].filter((run) => run.tenure === tenure).map(({ done }) => done),
    );
  }

  /** A cache that lags the last holder's writes would make its work be done twice. */
  async #catchUp(tenure: Tenure, predecessor: Promise<void> | undefined, signal: AbortSignal): Promise<void> {
    const synced = this.informers.map((informer) => informer.synced.catch(ignore));
    await abortable(Promise.all([predecessor, ...synced]), signal);
    // Under a gate, other shards' namespaces are current already or are none of this replica's concern.
    const isDivided = (informer: InformerHandle) => informer.isGated && this.#options.subject.isNamespaced;
    const members = this.informers.flatMap((informer) =>
      informer.members.filter(
        ({ namespace, isSynced }) =>
          isSynced && (!namespace || !isDivided(informer) || tenure.covers(`${namespace}/`)),
      ),
    );
    await Promise.all(members.map((member) => member.catchUp(tenure.since, signal)));
  }

  #keys(): string[] {
    return this.#options.subject.members.flatMap(({ store }) =>
      store.list().map(({ metadata }) => keyOf(metadata)),
    );
  }

  #tenureOf(key: string): Tenure | undefined {
    for (const tenure of this.#tenures) if (tenure.covers(key) && !tenure.draining.aborted) return tenure;
    return undefined;
  }

  async #work(key: string): Promise<void> {
    const tenure = this.#tenureOf(key);
    if (tenure && isHeld(tenure)) {
      const done = this.#run(key, tenure);
      this.#runs.set(key, { tenure, done });
      await done;
      this.#runs.delete(key);
    }
    if (!this.#tenureOf(key)) this.#release(key);
  }

  async #run(key: string, tenure: Tenure): Promise<void> {
    const triggers = this.#triggers.get(key) ?? [this.#booked.get(key) ?? { type: "retry" }];
    this.#triggers.delete(key);
    this.#booked.delete(key);
    // A namesake inherits nothing, not even from a run of the old object that ended after the deletion.
    if (triggers.some(isOwnDeletion)) {
      this.queue.resetBackoff(key);
      this.fights.forget(key);
    }
    const abort = new LinkedAbort(tenure.lost, this.#aborting.signal);
    const author = new QuietAuthor(this.#id, key);
    const run = new Run({
      host: this.#host,
      controller: this.name,
      author,
      triggers,
      tenure,
      signal: abort.signal,
      wake: this.wake.bind(this, key),
    });
    const outcome = await perform(this.#host, run, { ...this.#options, abort, fights: this.fights });
    abort.release();

    if (outcome === "not ready") {
      for (const trigger of triggers) this.wake(key, trigger, notReadyDelayMs);
      return;
    }
    if (outcome === "nothing to do") {
      this.#forget(key);
      return;
    }
    const holdMs = this.fights.judge(run);
    if (holdMs > 0) this.queue.hold(key, holdMs);
    let retryInMs: number | undefined;
    if (outcome.result === "requeue_after") {
      this.queue.resetBackoff(key);
      this.#booked.set(key, { type: "timer" });
      this.queue.add(key, { delayMs: run.requeueAfterMs ?? 0 });
    } else if (outcome.result === "success" || outcome.result === "terminal") {
      if (run.subject) this.queue.resetBackoff(key);
      else this.#forget(key);
    } else {
      retryInMs = this.queue.retry(key);
      this.#host.client.instruments.queued?.(this.name, "retry");
    }
    logOutcome(run, outcome, { retryInMs, failures: this.queue.failures.get(key) ?? 0 });
  }

  /** Leaves a booked run alone: the object may have come back while this run looked. */
  #forget(key: string): void {
    this.queue.resetBackoff(key);
    this.fights.forget(key);
    this.#options.forget?.(key);
    this.#host.client.instruments.keyForgotten?.(this.name, key);
  }

  #release(key: string): void {
    this.queue.forget(key);
    this.#triggers.delete(key);
    this.#booked.delete(key);
    this.#forget(key);
  }
}

function isOwnDeletion(trigger: Trigger): boolean {
  return trigger.type === "change" && trigger.relation === "for" && trigger.event.type === "delete";
}

/** After a stall, a run can come up before the timer that ends its Lease. */
function isHeld(tenure: Tenure): boolean {
  try {
    tenure.assertHeld();
    return true;
  } catch {
    return false;
  }
}
