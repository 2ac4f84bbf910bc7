import { randomUUID } from "node:crypto";
import type { Client } from "../../client/client.js";
import type { Cause } from "../../core/cause.js";
import { UsageError } from "../../core/errors.js";
import type { ReadRecord, WriteRecord } from "../../core/instruments.js";
import type { Logger } from "../../core/logger.js";
import { type KubeObject, type Ref, refOf } from "../../core/object.js";
import { isSecret, maskError } from "../../core/secrets.js";
import type { Tenure } from "../../core/tenure.js";
import type { WriteObserver } from "../../core/writes.js";
import type { RunContext } from "../context.js";
import type { Host } from "../host.js";
import { causeOf, type Trigger } from "./trigger.js";

/** Marks the writes whose echo must not wake the key that made them. */
export class QuietAuthor {
  readonly loop: symbol;
  readonly key: string;
  isQuiet = true;

  constructor(loop: symbol, key: string) {
    this.loop = loop;
    this.key = key;
  }
}

interface RunOptions {
  readonly host: Host;
  readonly controller: string;
  readonly author: QuietAuthor;
  readonly triggers: readonly Trigger[];
  readonly tenure: Tenure;
  readonly signal: AbortSignal;
  readonly wake: (trigger: Trigger) => void;
}

/** One pass over one key, and the record of what it did. */
export class Run {
  readonly id = randomUUID().slice(0, 8);
  readonly key: string;
  readonly ref: Ref;
  readonly signal: AbortSignal;
  readonly triggers: readonly Trigger[];
  readonly causes: readonly Cause[];
  readonly reads: ReadRecord[] = [];
  readonly writes: WriteRecord[] = [];
  /** The echo of its writes wakes this key like any other change. */
  readonly client: Client;
  /** For writes whose reply tells the run all that their echo could. */
  readonly quietClient: Client;
  /** Runs the key again. It works after this run has ended too, and does not keep the run in memory. */
  readonly wake: (trigger: Trigger) => void;
  requeueAfterMs: number | undefined;
  /** The object that Events are about. */
  subject: KubeObject | undefined;
  readonly #options: RunOptions;
  readonly #secrets = new Set<KubeObject>();
  #log: Logger | undefined;

  constructor(options: RunOptions) {
    const { host, author, tenure, signal, triggers } = options;
    this.#options = options;
    this.key = author.key;
    this.ref = refOf(author.key);
    this.signal = signal;
    this.wake = options.wake;
    this.triggers = triggers;
    this.causes = triggers.map(causeOf);
    this.client = host.client.derive({
      signal,
      guard: () => tenure.assertHeld(),
      onWrite: this.#recordWrite,
    });
    this.quietClient = this.client.derive({ author });
  }

  /** Made on first use, as most runs log nothing. */
  get log(): Logger {
    const { host, controller } = this.#options;
    return (this.#log ??= host.client.logger.child({
      controller,
      object: this.key,
      run: this.id,
      cause: describeCause(this.causes[0]),
    }));
  }

  /** For when the run cannot tell whether an echo would be news to it. */
  hearEchoes(): void {
    this.#options.author.isQuiet = false;
  }

  /** Called for each object that the user's code is given. */
  handedOut(object: KubeObject | undefined): void {
    if (object && isSecret(object)) this.#secrets.add(object);
  }

  /** Makes what the run threw fit for logs and Events. */
  masked(error: Error): Error {
    this.handedOut(this.subject);
    return maskError([...this.#secrets], error);
  }

  readonly requeueAfter = (ms: number): void => {
    // A negative delay is a deadline that has passed.
    if (!Number.isFinite(ms)) {
      const given = typeof ms === "number" ? ms : `of type ${typeof ms}`;
      throw new UsageError(`ctx.requeueAfter: the delay must be a number of milliseconds, but is ${given}.`);
    }
    this.requeueAfterMs = Math.max(0, Math.min(ms, this.requeueAfterMs ?? Infinity));
  };

  readonly event: RunContext["event"] = (type, reason, note = "") => {
    if (!["Normal", "Warning"].includes(type) || typeof reason !== "string" || !reason) {
      throw new UsageError('Call it like ctx.event("Normal", "Scaled", "To 3 replicas"), or with "Warning".');
    }
    const { host, controller } = this.#options;
    if (this.subject) host.events({ controller, regarding: this.subject, type, reason, note });
  };

  /** `extra` gains the fields that every context has. */
  context<T extends object>(extra: T): T & RunContext {
    const { client, signal, causes, requeueAfter, event } = this;
    const context = Object.assign(extra, { client, signal, causes, requeueAfter, event });
    return Object.defineProperty(context, "log", { get: () => this.log, enumerable: true }) as T & RunContext;
  }

  readonly #recordWrite: WriteObserver = ({ verb, apiVersion, kind, namespace, name, subresource }) => {
    return (outcome) => {
      const storedName = outcome.type === "stored" ? outcome.object.metadata.name : undefined;
      const object = { apiVersion, kind, namespace, name: name ?? storedName ?? "" };
      this.writes.push({ verb, object, subresource, outcome: outcome.type });
    };
  };
}

function describeCause(cause: Cause | undefined): string | undefined {
  if (!cause || !("object" in cause)) return cause?.type;
  return `${cause.type}:${cause.object.kind}/${cause.object.name}`;
}
