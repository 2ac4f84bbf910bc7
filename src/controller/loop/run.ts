import { randomUUID } from "node:crypto";
import type { SharedInformer } from "../../cache/shared-informer.js";
import type { Client } from "../../client/client.js";
import { LinkedAbort } from "../../core/async.js";
import type { Cause } from "../../core/cause.js";
import type { Env } from "../../core/env.js";
import { ConflictError, toError, UsageError } from "../../core/errors.js";
import type { ExternalCall, ReadRecord, WriteRecord } from "../../core/instruments.js";
import type { Logger } from "../../core/logger.js";
import { maskedLogger } from "../../core/masked-logger.js";
import type { KubeObject, Ref } from "../../core/object.js";
import { refOf } from "../../core/refs.js";
import { checkNumber, checkOptions } from "../../core/options.js";
import { isSecret, type Masker, maskFields, SecretMasker, withOwnData } from "../../core/secrets.js";
import type { Tenure } from "../../core/tenure.js";
import type { WriteObserver } from "../../core/writes.js";
import type { RunContext } from "../define/context.js";
import { causeOf, type Trigger } from "../wake/trigger.js";
import type { HeldKeys } from "./held-keys.js";
import type { DryCluster, Rehearsal } from "./planner.js";
import { retryDelayMs, type RetryOptions } from "./retries.js";
import type { Wiring } from "./wiring.js";

type Jitter = NonNullable<Parameters<RunContext["requeueAfter"]>[1]>;

interface RunOptions {
  readonly wiring: Wiring;
  readonly controller: string;
  readonly key: string;
  readonly triggers: readonly Trigger[];
  readonly tenure: Tenure;
  readonly failures: number;
  readonly retry: RetryOptions | undefined;
  readonly signal: AbortSignal;
  readonly wake: (trigger: Trigger, delayMs?: number) => void;
  readonly park: () => void;
  readonly held: Pick<HeldKeys, "lags" | "startAfter">;
  readonly rehearsal?: Rehearsal | undefined;
}

/** How many conflicts in a row are retried without an error in the log. More are no longer bad luck. */
export const quietConflicts = 10;

/** For how long after its start a list is waited for. */
export const lateSyncMs = 10_000;

const logOf = Symbol("logOf");
/**
 * The property `ctx.log`. All contexts share it, because V8 puts a getter in the old generation, from where one made
 * for each run would keep that run in memory until the next major collection.
 */
const lazyLog = {
  enumerable: true,
  get(this: { [logOf]: () => Logger }): Logger {
    return this[logOf]();
  },
};

/** One pass over one key, by a controller or a handler chain, and the record of what it did. */
export class Run {
  readonly id = randomUUID().slice(0, 8);
  readonly env: Env;
  readonly controller: string;
  readonly key: string;
  readonly ref: Ref;
  readonly signal: AbortSignal;
  /** When the run began, on the monotonic clock. */
  readonly beganAt: number;
  /** When this process gained the key, on the same clock. */
  readonly heldSince: number;
  /** How many runs of this key in a row have failed before this one. */
  readonly failures: number;
  readonly triggers: readonly Trigger[];
  readonly causes: readonly Cause[];
  readonly reads: ReadRecord[] = [];
  readonly writes: WriteRecord[] = [];
  readonly externalCalls: ExternalCall[] = [];
  /** The cluster's client. It ends with the run's signal, refuses writes past the Lease, and records the rest. */
  readonly client: Client;
  /** These two are present under `keelson plan`. */
  readonly rehearsal: Rehearsal | undefined;
  readonly dry: DryCluster | undefined;
  /** Runs the key again. It works after this run has ended too, and does not keep the run in memory. */
  readonly wake: (trigger: Trigger, delayMs?: number) => void;
  /** Gives the run's worker back for good, as the run waits for another cluster. */
  readonly park: () => void;
  readonly patienceMs = lateSyncMs;
  requeueAfterMs: number | undefined;
  /** What the run threw, before it was masked. */
  thrown: Error | undefined;
  /** Present once the run has been aborted for taking too long. */
  timeout: Error | undefined;
  /** Whether the object is paused, so that none of the user's code runs. */
  isPaused = false;
  /** The object that Events are about. */
  subject: KubeObject | undefined;
  readonly #options: RunOptions;
  #masker: SecretMasker | undefined;
  #log: Logger | undefined;
  #excused: Map<Error, { readonly isWait: boolean; readonly afterMs?: number | undefined }> | undefined;
  #streams: LinkedAbort | undefined;
  #visits: LinkedAbort[] | undefined;
  #hasEnded = false;
  #isClosed = false;

  constructor(options: RunOptions) {
    const { wiring, key, tenure, signal, triggers } = options;
    this.#options = options;
    this.env = wiring.env;
    this.controller = options.controller;
    this.key = key;
    this.beganAt = wiring.env.clock.now();
    this.heldSince = tenure.since;
    this.failures = options.failures;
    this.ref = refOf(key);
    this.signal = signal;
    this.wake = options.wake;
    this.triggers = triggers;
    this.causes = triggers.map(causeOf);
    this.park = options.park;
    this.rehearsal = options.rehearsal;
    ({ client: this.client, dry: this.dry } = this.#enter(wiring.cluster.client, signal));
  }

  /** The member cluster that the object is in, if it is in one. */
  get member(): Ref | undefined {
    return this.#options.wiring.member;
  }

  /** The run's signal and client for another cluster than its object's. Both also end with `usable`. */
  reach(cluster: string, client: Client, usable: AbortSignal): Pick<Run, "signal" | "client" | "dry"> {
    const abort = new LinkedAbort(this.signal, usable);
    (this.#visits ??= []).push(abort);
    if (this.#isClosed) abort.release();
    return { signal: abort.signal, ...this.#enter(client, abort.signal, cluster) };
  }

  /** The logger is made on first use, as most runs log nothing. */
  get log(): Logger {
    return (this.#log ??= this.env.logger.child({
      controller: this.controller,
      object: this.key,
      run: this.id,
      cause: describeCause(this.causes[0]),
    }));
  }

  /** Throws if the user's code calls the context after an abort, or after it has returned. */
  assertOpen(): void {
    this.signal.throwIfAborted();
    if (this.#hasEnded)
      throw new UsageError("This run has ended. Await every ctx call before reconcile returns.");
  }

  /** Called when the user's code has returned. */
  end(): void {
    this.#hasEnded = true;
  }

  /** Called last of all. It ends the streams to Pods that the run left open, which would outlive its Lease. */
  close(): void {
    this.#isClosed = true;
    if (this.#streams) this.#streamSignal();
    for (const visit of this.#visits ?? []) visit.release();
  }

  /** Throws unless this process still holds the key. It is called before an effect that no client guards. */
  assertHeld(): void {
    this.signal.throwIfAborted();
    this.#options.tenure.assertHeld();
  }

  /**
   * Marks an error as no fault of the run. If the run ends with it, keelson runs the key again and logs no error,
   * unless that keeps happening. A wait is expected to keep happening, and stays quiet.
   */
  excuse(error: Error, { isWait = false } = {}): void {
    (this.#excused ??= new Map()).set(error, { isWait });
  }

  /**
   * The error that ends a run which cannot go on yet, so that the wait holds no worker. With `afterMs`, the key runs
   * again after that long, and its backoff is left as it is.
   */
  waitFor(what: string, afterMs?: number): Error {
    const error = new Error(`Waiting for ${what}`);
    (this.#excused ??= new Map()).set(error, { isWait: true, afterMs });
    return error;
  }

  /** The delay that an error from `waitFor` was given. */
  waitMsOf(error: Error | undefined): number | undefined {
    return error && this.#excused?.get(error)?.afterMs;
  }

  isWait(error: Error | undefined): boolean {
    return error !== undefined && this.#excused?.get(error)?.isWait === true;
  }

  /** How long the key waits if the run ends with an error. A first conflict is mere bad luck, so it has the short default delay. */
  retryDelayMs(error: Error | undefined): number {
    const failures = this.failures + 1;
    const isBadLuck = error && this.isConflict(error) && !this.isWait(error) && this.failures === 0;
    const retry = isBadLuck ? undefined : this.#options.retry;
    return this.waitMsOf(error) ?? retryDelayMs(this.env.clock, retry, failures, error);
  }

  /** Whether a watch's store is unfit for this run to read: it has yet to list, or may lack the last holder's writes. */
  readonly lags = (member: SharedInformer): boolean => this.#options.held.lags(member, this.#options.tenure);

  /** Runs the key again once a lagging watch has caught up. */
  startAfter(member: SharedInformer): void {
    this.#options.held.startAfter(member, this.key);
  }

  /** Whether another controller of this manager has yet to deal with an object's generation. */
  awaitsSibling(object: KubeObject): boolean {
    return this.#options.wiring.controllersOwing(object).some((name) => name !== this.controller);
  }

  /** Whether an error says only that an object changed or went after the run had read it. */
  isConflict(error: Error): boolean {
    return (
      (error instanceof ConflictError && error.reason !== "AlreadyExists") || !!this.#excused?.has(error)
    );
  }

  /** Notes an object that the user's code is given or has written, so that a Secret's values can be masked in what it throws. */
  handedOut(object: KubeObject | undefined): void {
    if (object && isSecret(object)) (this.#masker ??= new SecretMasker()).add(object);
  }

  /** Makes what the run threw fit for logs and Events. */
  masked(error: Error): Error {
    const mask = this.#currentMasker();
    return mask ? toError(maskFields(mask, error)) : error;
  }

  /** The same for a text of the user's, which may well quote an error that it has caught. */
  maskedText<T>(text: T): T | string {
    return typeof text === "string" ? (this.#currentMasker()?.(text) ?? text) : text;
  }

  readonly requeueAfter = (ms: number, options: Jitter | number = {}, collection?: unknown): void => {
    // A negative delay is a deadline that has passed.
    if (!Number.isFinite(ms)) {
      const given = typeof ms === "number" ? ms : `of type ${typeof ms}`;
      throw new UsageError(`ctx.requeueAfter: the delay must be a number of milliseconds, but is ${given}.`);
    }
    // In `delays.forEach(ctx.requeueAfter)`, the second argument is an index or a Map's key.
    const given: Jitter = typeof options === "number" || collection !== undefined ? {} : options;
    checkOptions("ctx.requeueAfter", given, ["jitter"]);
    const { jitter = 0 } = given;
    checkNumber("ctx.requeueAfter", "jitter", jitter);
    if (jitter > 1)
      throw new UsageError("ctx.requeueAfter: jitter is a fraction of the delay, from 0 to 1, such as 0.2.");
    const delayMs = jitter > 0 ? ms * (1 + jitter * this.env.clock.random()) : ms;
    this.requeueAfterMs = Math.max(0, Math.min(delayMs, this.requeueAfterMs ?? Infinity));
  };

  readonly event: RunContext["event"] = (type, reason, note = "") => {
    if (!["Normal", "Warning"].includes(type) || typeof reason !== "string" || !reason) {
      throw new UsageError('Call it like ctx.event("Normal", "Scaled", "To 3 replicas"), or with "Warning".');
    }
    const { wiring, controller } = this.#options;
    if (this.subject && !this.rehearsal)
      wiring.cluster.events({
        controller,
        regarding: this.subject,
        type,
        reason,
        note: this.maskedText(note),
      });
  };

  /** `extra` gains the fields that every context has. */
  context<T extends object>(extra: T): T & RunContext {
    const { client, signal, causes, requeueAfter, event } = this;
    const context = Object.assign(extra, { client, signal, causes, requeueAfter, event });
    let log: Logger | undefined;
    const value = () => (log ??= maskedLogger(this.log, () => this.#currentMasker()));
    Object.defineProperty(context, logOf, { value });
    return Object.defineProperty(context, "log", lazyLog) as T & RunContext;
  }

  #streamSignal(): AbortSignal {
    this.#streams ??= new LinkedAbort();
    if (this.#isClosed) this.#streams.abort(new UsageError("This run has ended, and its streams with it."));
    return this.#streams.signal;
  }

  #currentMasker(): Masker | undefined {
    this.handedOut(this.subject);
    return this.#masker?.mask;
  }

  #enter(parent: Client, signal: AbortSignal, cluster?: string): Pick<Run, "client" | "dry"> {
    const onWrite: WriteObserver =
      ({ verb, apiVersion, kind, namespace, name, subresource }) =>
      (outcome) => {
        if (outcome.type === "stored") this.handedOut(withOwnData(outcome.object));
        const storedName = outcome.type === "stored" ? outcome.object.metadata.name : undefined;
        const object = {
          apiVersion,
          kind,
          namespace,
          name: name ?? storedName ?? "",
          ...(cluster && { cluster }),
        };
        this.writes.push({ verb, object, subresource, outcome: outcome.type });
      };
    const client = parent.derive({
      signal,
      streamSignal: () => this.#streamSignal(),
      guard: () => this.#options.tenure.assertHeld(),
      onWrite,
      onSecret: (secret) => this.handedOut(withOwnData(secret)),
    });
    const dry = this.rehearsal?.enter(client, cluster);
    return { client: dry?.client ?? client, dry };
  }
}

function describeCause(cause: Cause | undefined): string | undefined {
  if (!cause || !("object" in cause)) return cause?.type;
  return `${cause.type}:${cause.object.kind}/${cause.object.name}`;
}
