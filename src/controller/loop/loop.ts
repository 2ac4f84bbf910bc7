import type { InformerHandle } from "../../cache/handle.js";
import { LinkedAbort } from "../../core/async.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import type { Tenure, TenureSet } from "../../core/tenure.js";
import { WorkQueue } from "../../queue/work-queue.js";
import { controllerFieldManager } from "../children/marks.js";
import type { Trigger } from "../wake/trigger.js";
import { FailureLog } from "./failure-log.js";
import { FightDetector } from "./fight-detector.js";
import { HeldKeys } from "./held-keys.js";
import { logOutcome, perform, type Plan } from "./perform.js";
import type { RetryOptions } from "./retries.js";
import { Run } from "./run.js";
import type { Wiring } from "./wiring.js";

export interface LoopOptions {
  readonly name: string;
  readonly kind: Kind;
  readonly workers: number | undefined;
  readonly timeoutMs: number | undefined;
  readonly retry?: RetryOptions | undefined;
  readonly runsPerSecond?: number | undefined;
  /** The names of the controller's externals, for those who report on it. */
  readonly externals?: readonly string[] | undefined;
  /** Whether an object is paused. The plan acts on that, and the loop only tells those who ask. */
  readonly isPaused?: (object: KubeObject) => boolean;
  /** Whether no run has yet dealt with an object's generation. */
  readonly isBehind?: (object: KubeObject) => boolean;
  /** The informer whose objects are the keys. */
  readonly subject: InformerHandle;
  /** The informers that must be current in a key's namespace before it runs. */
  readonly informers: () => readonly InformerHandle[];
  readonly plan: (run: Run) => Promise<Plan>;
  /** Drops what is kept for a key. It is never called during that key's run. */
  readonly forget?: (key: string) => void;
  /** Called each time work begins for a tenure. */
  readonly onWorking?: () => void;
}

const mostTriggers = 16;

/**
 * Runs the keys that this process holds, for a controller or a handler chain alike, as they are woken. After each
 * run it books the next one: a retry, a timer, or none.
 */
export class Loop {
  readonly name: string;
  /** The id of the member cluster that it works in. A controller that runs in the fleet has a loop for each. */
  readonly cluster: string | undefined;
  readonly kind: Kind;
  readonly workers: number;
  readonly queue: WorkQueue;
  readonly fights: FightDetector;
  readonly #wiring: Wiring;
  readonly #options: LoopOptions;
  readonly #held: HeldKeys;
  readonly #failureLog: FailureLog;
  readonly #runs = new Map<string, { readonly tenure: Tenure; readonly done: Promise<void> }>();
  readonly #triggers = new Map<string, Trigger[]>();
  /** Why a key will run if nothing wakes it sooner. */
  readonly #booked = new Map<string, Trigger>();
  readonly #draining = new LinkedAbort();
  readonly #aborting = new LinkedAbort();
  #leaveTenures: (() => void) | undefined;

  constructor(wiring: Wiring, options: LoopOptions) {
    const { clock, instruments } = wiring.env;
    this.name = options.name;
    this.cluster = wiring.member?.id;
    this.kind = options.kind;
    this.workers = options.workers ?? wiring.workers;
    this.#wiring = wiring;
    this.#options = options;
    this.fights = new FightDetector(controllerFieldManager(this.name), clock);
    this.#failureLog = new FailureLog(wiring.env, this.name);
    this.#held = new HeldKeys({
      clock,
      subject: options.subject,
      informers: options.informers,
      draining: this.#draining.signal,
      onWorking: () => options.onWorking?.(),
      start: (key) => this.#start(key),
      release: (key) => {
        if (!this.#runs.has(key)) this.#release(key);
      },
    });
    this.queue = new WorkQueue({
      workers: this.workers,
      perSecond: options.runsPerSecond,
      shared: wiring.member?.shared,
      isStalled: wiring.member?.isStalled,
      clock,
      onReady: () => instruments.queued?.(this.name, "add"),
      work: (key, waitedMs) => {
        instruments.dequeued?.(this.name, waitedMs);
        return this.#work(key);
      },
    });
  }

  /** The tenures for which caches have caught up and keys run. */
  get tenures(): Pick<TenureSet, "size" | "find"> {
    return this.#held.tenures;
  }

  /** Whether any key can run. On a standby none can. */
  get isWorking(): boolean {
    return this.#held.tenures.size > 0 && !this.#draining.signal.aborted;
  }

  /** Whether there are keys whose run is due but not yet in the queue, as when their namespace is being listed. */
  get hasPendingKeys(): boolean {
    return this.#held.hasPendingKeys;
  }

  /** The keys that something has woken and that have yet to run. A timer or a retry is not that. */
  get woken(): string[] {
    return [...this.#triggers.keys()];
  }

  get externals(): readonly string[] {
    return this.#options.externals ?? [];
  }

  get informers(): readonly InformerHandle[] {
    return this.#options.informers();
  }

  /** Whether a run is due, under way or held up that has yet to deal with an object's generation. */
  owesRun(object: KubeObject): boolean {
    const { subject, isBehind } = this.#options;
    const { metadata } = object;
    const key = keyOf(metadata);
    if (subject.memberFor(metadata.namespace)?.store.get(metadata)?.metadata.uid !== metadata.uid)
      return false;
    const isBusy = this.#triggers.has(key) || this.#runs.has(key) || this.queue.failures.has(key);
    return (isBusy || this.isPaused(object)) && (isBehind?.(object) ?? false);
  }

  isPaused(object: KubeObject): boolean {
    return this.#options.isPaused?.(object) ?? false;
  }

  /** No key runs before `predecessor` resolves. */
  start(predecessor?: Promise<void>): void {
    this.#wiring.env.instruments.controllerStarted?.(this.name);
    this.#leaveTenures = this.#wiring.tenures.join((tenure) => this.#serve(tenure, predecessor));
  }

  /** A key that this process does not hold is ignored: whoever gains it runs it anyway. Returns whether it is held. */
  wake(key: string, trigger: Trigger, delayMs = 0): boolean {
    if (!this.#held.use(key)) return false;
    const triggers = this.#triggers.get(key) ?? [];
    const isRepeat = trigger.type !== "change" && triggers.some(({ type }) => type === trigger.type);
    if (!isRepeat && triggers.length < mostTriggers) this.#triggers.set(key, [...triggers, trigger]);
    const isRoutine = trigger.type === "start" || trigger.type === "resync";
    const priority = isRoutine ? "background" : trigger.type === "timer" ? "timer" : "fresh";
    this.queue.add(key, { priority, delayMs });
    return true;
  }

  wakeAll(): void {
    this.#held.sweep();
  }

  /** Called when a key's object is deleted. The next object of that name inherits neither backoff nor timers. */
  deleted(key: string): void {
    this.queue.forget(key);
  }

  /** Starts no more runs, and resolves when those under way have settled. */
  async drain(): Promise<void> {
    if (!this.#draining.signal.aborted && this.#leaveTenures) {
      this.#leaveTenures();
      this.#wiring.env.instruments.controllerStopped?.(this.name);
    }
    this.#draining.abort();
    this.queue.close();
    await Promise.all([...this.#runs.values()].map(({ done }) => done));
    this.#failureLog.flush();
  }

  /** Aborts the runs under way. */
  abort(reason: Error): void {
    this.#aborting.abort(reason);
  }

  async #serve(tenure: Tenure, predecessor: Promise<void> | undefined): Promise<void> {
    await this.#held.serve(tenure, predecessor);
    await Promise.all(
      [...this.#runs.values()].filter((run) => run.tenure === tenure).map(({ done }) => done),
    );
  }

  /** Asks for a run that no change has caused. A key that was put aside keeps the causes that it had. */
  #start(key: string): void {
    if (this.#triggers.has(key) || this.#booked.has(key)) this.queue.add(key, { priority: "background" });
    else this.wake(key, { type: "start" });
  }

  async #work(key: string): Promise<void> {
    const tenure = this.#held.use(key);
    const obstacle = tenure && this.#held.obstacleFor(key, tenure);
    if (obstacle) {
      this.#held.startAfter(obstacle, key);
      this.queue.refund();
    } else if (tenure && isHeld(tenure)) {
      const done = this.#run(key, tenure).catch((err: unknown) => this.#survive(key, err));
      this.#runs.set(key, { tenure, done });
      await done;
      this.#runs.delete(key);
    }
    if (!this.#held.tenureOf(key)) this.#release(key);
  }

  /** Whatever goes wrong around one key's run, the others go on and that key is tried again. */
  #survive(key: string, err: unknown): void {
    const retryInMs = Math.round(this.queue.retry(key));
    const fields = { err, controller: this.name, object: key, retryInMs };
    this.#wiring.env.logger.error(fields, "keelson failed around this run, and will retry");
  }

  async #run(key: string, tenure: Tenure): Promise<void> {
    const triggers = this.#triggers.get(key) ?? [this.#booked.get(key) ?? { type: "retry" }];
    this.#triggers.delete(key);
    this.#booked.delete(key);
    const { planner } = this.#wiring;
    const rehearsal = planner?.rehearse(this, key, triggers);
    if (planner && !rehearsal) {
      this.queue.refund();
      return;
    }
    // A namesake inherits nothing, not even from a run of the old object that ended after the deletion.
    if (triggers.some(isOwnDeletion)) {
      this.queue.resetBackoff(key);
      this.fights.forget(key);
    }
    const abort = new LinkedAbort(tenure.lost, this.#aborting.signal);
    const run = new Run({
      wiring: this.#wiring,
      controller: this.name,
      key,
      triggers,
      tenure,
      failures: this.queue.failures.get(key) ?? 0,
      retry: this.#options.retry,
      signal: abort.signal,
      wake: this.wake.bind(this, key),
      park: () => this.queue.park(key),
      held: this.#held,
      rehearsal,
    });
    const outcome = await perform(this.#wiring, run, {
      ...this.#options,
      abort,
      fights: this.fights,
    }).finally(() => abort.release());
    if (typeof outcome === "string" || run.isPaused) this.queue.refund();

    if (rehearsal) {
      // A plan has no retries and no timers.
      if (rehearsal.end(run, typeof outcome === "string" ? undefined : outcome))
        this.wake(key, { type: "start" });
      return;
    }
    if (outcome === "nothing to do") {
      this.#forget(key);
      return;
    }
    const holdMs = this.fights.judge(run);
    if (holdMs > 0) this.queue.hold(key, holdMs);
    let retryInMs = outcome.result === "conflict" ? run.waitMsOf(run.thrown) : undefined;
    if (retryInMs !== undefined) {
      this.wake(key, { type: "timer" }, retryInMs);
    } else if (outcome.result === "requeue_after") {
      this.queue.resetBackoff(key);
      this.#booked.set(key, { type: "timer" });
      this.queue.add(key, { priority: "timer", delayMs: run.requeueAfterMs ?? 0 });
    } else if (outcome.result === "success" || outcome.result === "terminal") {
      if (run.subject) this.queue.resetBackoff(key);
      else this.#forget(key);
    } else {
      // A first conflict is no fault of the object, and the change that woke it is still to be dealt with.
      const priority = outcome.result === "conflict" && run.failures === 0 ? "fresh" : "retry";
      retryInMs = this.queue.retry(key, priority, run.retryDelayMs(run.thrown));
      this.#wiring.env.instruments.queued?.(this.name, "retry");
    }
    logOutcome(this.#failureLog, run, outcome, { retryInMs, failures: this.queue.failures.get(key) ?? 0 });
  }

  /** Drops what is kept for a key. A booked run stays, as the object may have come back while this run looked. */
  #forget(key: string): void {
    this.queue.resetBackoff(key);
    this.fights.forget(key);
    this.#held.forget(key);
    this.#options.forget?.(key);
    this.#wiring.env.instruments.keyForgotten?.(this.name, key, this.cluster);
  }

  /** Drops everything about a key that this process no longer holds. */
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
