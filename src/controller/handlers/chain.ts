import type { InformerHandle } from "../../cache/handle.js";
import { conflict, ConflictError, TerminalError, toError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import { problemOfCut } from "../../core/json-depth.js";
import type { Kind } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import { keyOf, refOf } from "../../core/refs.js";
import type { RunContext } from "../define/context.js";
import { Loop } from "../loop/loop.js";
import type { Plan } from "../loop/perform.js";
import type { Run } from "../loop/run.js";
import type { Wiring } from "../loop/wiring.js";
import { triggerOf } from "../wake/trigger.js";

/**
 * One step of a kind's handler chain. Its object is `undefined` after a deletion. Return the object after changing
 * it, and the next handler gets that one. Anything else passes it on as it was.
 */
export type Handler<T = KubeObject> = (key: string, object: T | undefined, ctx: RunContext) => unknown;

interface Registration {
  readonly name: string;
  readonly handler: Handler;
}

interface Failure {
  readonly name: string;
  readonly error: Error;
}

interface ChainOptions {
  readonly name: string;
  readonly kind: Kind;
  readonly workers: number | undefined;
  readonly onWorking: () => void;
}

/** The handlers of one kind, run in order on the same loop that controllers use. */
export class Chain {
  readonly loop: Loop;
  readonly #informer: InformerHandle;
  readonly #registrations = new Set<Registration>();
  /** The object that the handlers last saw under each key. */
  readonly #uids = new Map<string, string>();

  constructor(wiring: Wiring, { name, kind, workers, onWorking }: ChainOptions) {
    this.#informer = wiring.cluster.cache.open(
      kind,
      { namespace: wiring.namespaces, resyncMs: wiring.resyncMs },
      wiring.gate,
    );
    this.loop = new Loop(wiring, {
      name,
      kind,
      workers,
      timeoutMs: undefined,
      subject: this.#informer,
      informers: () => [this.#informer],
      plan: (run) => this.#plan(run),
      forget: (key) => this.#uids.delete(key),
      onWorking,
    });
  }

  get size(): number {
    return this.#registrations.size;
  }

  start(predecessor: Promise<void> | undefined): void {
    this.#informer.follow((event) => {
      const key = keyOf(event.object.metadata);
      if (event.type === "delete") this.loop.deleted(key);
      this.loop.wake(key, triggerOf("for", event));
    });
    this.loop.start(predecessor);
  }

  /** Adds a handler and runs the chain for every object. The function returned removes this one registration. */
  add(name: string, handler: Handler): () => void {
    const registration = { name, handler };
    this.#registrations.add(registration);
    this.loop.wakeAll();
    return () => this.#registrations.delete(registration);
  }

  /** Wakes a key. Returns false if this replica does not work on that key now. */
  enqueue(given: string, delayMs: number): boolean {
    const key = this.#informer.isNamespaced ? given : refOf(given).name;
    return this.loop.wake(key, { type: "enqueue" }, delayMs);
  }

  async drain(): Promise<void> {
    await this.loop.drain();
    await this.#informer.close();
  }

  async #plan(run: Run): Promise<Plan> {
    const member = this.#informer.memberFor(run.ref.namespace);
    // An object that is merely out of sight must not look deleted.
    if (!member || this.#registrations.size === 0) return "nothing to do";
    run.subject = await this.#informer.current(run.ref, run.signal);
    return () => this.#run(run);
  }

  async #run(run: Run): Promise<void> {
    const { key, subject } = run;
    const seenUid = this.#uids.get(key);
    const failures: Failure[] = [];
    // The events of a deletion and a recreation merge into one run, and handlers must not miss the first.
    if (subject && seenUid !== undefined && seenUid !== subject.metadata.uid) {
      failures.push(...(await this.#pass(run, undefined)));
      if (!failures.every(isTerminal)) throw combine(failures);
    }
    if (subject) this.#uids.set(key, subject.metadata.uid);
    // An object that is nested too deeply must still be able to go, and a handler may hold its finalizer.
    const problem = subject && !subject.metadata.deletionTimestamp && problemOfCut(subject);
    if (problem) throw new TerminalError(problem);
    failures.push(...(await this.#pass(run, subject)));
    if (failures.length > 0) throw combine(failures);
  }

  async #pass(run: Run, first: KubeObject | undefined): Promise<Failure[]> {
    const ctx = run.context({});
    const failures: Failure[] = [];
    let object = first;
    // A snapshot, so that one added now waits for its own pass. One removed now is skipped.
    for (const registration of [...this.#registrations]) {
      run.signal.throwIfAborted();
      if (!this.#registrations.has(registration)) continue;
      try {
        const result = await registration.handler(run.key, object, ctx);
        if (isStoredLike(result, object)) object = result;
      } catch (error) {
        failures.push({ name: registration.name, error: toError(error) });
      }
    }
    return failures;
  }
}

function isTerminal({ error }: Failure): boolean {
  return error instanceof TerminalError;
}

/** An arrow function returns its last value by accident, and that may well be some other object. */
function isStoredLike(result: unknown, object: KubeObject | undefined): result is KubeObject {
  return (
    !!object && isRecord(result) && isRecord(result.metadata) && result.metadata.uid === object.metadata.uid
  );
}

/** The chain is spared a retry, or retried quietly, only if every failure asks for that. */
function combine(failures: readonly Failure[]): Error {
  const errors = failures.map(
    ({ name, error }) => new Error(`handler ${name}: ${error.message}`, { cause: error }),
  );
  const combined = new AggregateError(errors, errors.map(({ message }) => message).join("; "));
  if (failures.every(isTerminal)) {
    return new TerminalError(combined.message, { cause: combined });
  }
  const isRoutine = failures.every(
    ({ error }) => error instanceof ConflictError && error.reason === "Conflict",
  );
  return isRoutine ? conflict(combined.message) : combined;
}
