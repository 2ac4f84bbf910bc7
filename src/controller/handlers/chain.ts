import type { InformerHandle } from "../../cache/handle.js";
import { TerminalError, ConflictError, toError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import { type Kind } from "../../core/kind.js";
import { keyOf, type KubeObject, type Ref } from "../../core/object.js";
import type { RunContext } from "../context.js";
import type { Host } from "../host.js";
import { Loop } from "../loop/loop.js";
import type { Plan } from "../loop/perform.js";
import type { Run } from "../loop/run.js";
import { triggerOf } from "../loop/trigger.js";

/** Return the object after changing it, and the next handler gets that one. Anything else passes it on as it was. */
export type Handler<T = KubeObject> = (key: string, object: T | undefined, ctx: RunContext) => unknown;

interface Registration {
  readonly name: string;
  readonly handler: Handler;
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
  #hasWorked = false;

  constructor(host: Host, { name, kind, workers, onWorking }: ChainOptions) {
    this.#informer = host.cache.open(
      kind,
      { namespace: host.namespaces, resyncMs: host.resyncMs },
      host.gate,
    );
    this.loop = new Loop(host, {
      name,
      kind,
      workers,
      timeoutMs: undefined,
      subject: this.#informer,
      informers: () => [this.#informer],
      plan: (run) => this.#plan(run),
      onWorking: () => {
        this.#hasWorked = true;
        onWorking();
      },
    });
  }

  /** Until then, a key that is enqueued would be lost. */
  get hasWorked(): boolean {
    return this.#hasWorked;
  }

  get size(): number {
    return this.#registrations.size;
  }

  start(predecessor: Promise<void> | undefined): void {
    this.#informer.subscribe((event) => {
      const key = keyOf(event.object.metadata);
      if (event.type === "delete") this.loop.queue.forget(key);
      // An object that is merely out of sight must not look deleted.
      if (event.reason !== "unwatched") this.loop.wake(key, triggerOf("for", event));
    });
    this.loop.start(predecessor);
  }

  /** The result removes this one registration. */
  add(name: string, handler: Handler): () => void {
    const registration = { name, handler };
    this.#registrations.add(registration);
    if (this.#informer.isSynced) this.loop.wakeAll();
    return () => this.#registrations.delete(registration);
  }

  enqueue(ref: Ref, delayMs: number): void {
    this.loop.wake(this.#informer.isNamespaced ? keyOf(ref) : ref.name, { type: "enqueue" }, delayMs);
  }

  async drain(): Promise<void> {
    await this.loop.drain();
    await this.#informer.close();
  }

  async #plan(run: Run): Promise<Plan> {
    const member = this.#informer.memberFor(run.ref.namespace);
    if (!member || this.#registrations.size === 0) return "nothing to do";
    if (!member.isSynced) return "not ready";
    run.subject = await this.#informer.current(run.ref, run.signal);
    return () => this.#runHandlers(run);
  }

  async #runHandlers(run: Run): Promise<void> {
    const ctx = run.context({});
    const failures: { name: string; error: Error }[] = [];
    let object = run.subject;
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
    if (failures.length > 0) throw combine(failures);
  }
}

/** An arrow function returns its last value by accident, and that may well be some other object. */
function isStoredLike(result: unknown, object: KubeObject | undefined): result is KubeObject {
  return (
    !!object && isRecord(result) && isRecord(result.metadata) && result.metadata.uid === object.metadata.uid
  );
}

/** The chain is spared a retry, or retried quietly, only if every failure asks for that. */
function combine(failures: readonly { name: string; error: Error }[]): Error {
  const errors = failures.map(
    ({ name, error }) => new Error(`handler ${name}: ${error.message}`, { cause: error }),
  );
  const combined = new AggregateError(errors, errors.map(({ message }) => message).join("; "));
  if (failures.every(({ error }) => error instanceof TerminalError)) {
    return new TerminalError(combined.message, { cause: combined });
  }
  const isRoutine = failures.every(
    ({ error }) => error instanceof ConflictError && error.reason === "Conflict",
  );
  return isRoutine ? new ConflictError(combined.message, { code: 409, reason: "Conflict" }) : combined;
}
