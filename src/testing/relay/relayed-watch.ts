import type { IncomingMessage } from "node:http";
import { ignore, onAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import type { Rule, Subject } from "./faults.js";
import { type Reply, cut, statusObject } from "./reply.js";

/** The stream's end waits its turn like an event, so that it never overtakes one. */
interface Item {
  readonly content: Buffer | "end" | "cut";
  readonly arrivedAt: number;
}

const newline = 0x0a;
/** Past this, the server is made to wait, as it would for any slow reader. */
const mostQueuedItems = 10_000;

/** Passes on the events of one open watch, whole and in order, as its rules allow. */
export class RelayedWatch {
  readonly subject: Subject;
  readonly #upstream: IncomingMessage;
  readonly #reply: Reply;
  readonly #clock: Clock;
  /** Each waiting rule, with the function that stops listening for its lifting. */
  readonly #waits = new Map<Rule, () => void>();
  readonly #queue: Item[] = [];
  #partial: Buffer[] = [];
  #cancelTimer: () => void = ignore;
  #open = true;

  constructor(subject: Subject, upstream: IncomingMessage, reply: Reply, clock: Clock) {
    this.subject = subject;
    this.#upstream = upstream;
    this.#reply = reply;
    this.#clock = clock;
  }

  get isOpen(): boolean {
    return this.#open;
  }

  start(): void {
    this.#upstream.on("data", (chunk: Buffer) => this.#receive(chunk));
    this.#upstream.on("close", () => this.#enqueue(this.#upstream.complete ? "end" : "cut"));
    if (this.#upstream.destroyed) this.#enqueue("cut");
  }

  strike(rule: Rule): void {
    if (rule.effect.type === "wait") {
      this.#waits.set(rule, ignore);
      const release = onAbort(rule.lifted, () => {
        this.#waits.delete(rule);
        this.#flush();
      });
      if (this.#waits.has(rule)) this.#waits.set(rule, release);
      return;
    }
    if (rule.effect.type === "expire") {
      const object = statusObject({ code: 410, message: "too old resource version" });
      this.#reply.write(`${JSON.stringify({ type: "ERROR", object })}\n`);
    }
    this.#finish(rule.effect.type === "cut" ? "cut" : "end");
  }

  /** Drops whatever is still queued. */
  close(): void {
    this.#open = false;
    this.#queue.length = 0;
    this.#cancelTimer();
    for (const release of this.#waits.values()) release();
    this.#waits.clear();
    this.#upstream.destroy();
  }

  #finish(how: "end" | "cut"): void {
    this.close();
    if (how === "cut") cut(this.#reply);
    else this.#reply.end();
  }

  /** Only whole lines go on, so that a fault never lands in the middle of an event. */
  #receive(chunk: Buffer): void {
    const isJson = this.#upstream.headers["content-type"]?.includes("json");
    const whole = isJson ? chunk.lastIndexOf(newline) + 1 : chunk.length;
    if (whole > 0) {
      this.#enqueue(Buffer.concat([...this.#partial, chunk.subarray(0, whole)]));
      this.#partial = [];
    }
    if (whole < chunk.length) this.#partial.push(chunk.subarray(whole));
  }

  #enqueue(content: Item["content"]): void {
    if (!this.#open) return;
    this.#queue.push({ content, arrivedAt: this.#clock.now() });
    if (this.#queue.length > mostQueuedItems) this.#upstream.pause();
    this.#flush();
  }

  #flush(): void {
    this.#cancelTimer();
    const delays = [...this.#waits.keys()].map(({ effect }) => (effect.type === "wait" ? effect.ms : 0));
    const delayMs = Math.max(0, ...delays);
    for (let item = this.#queue[0]; item; item = this.#queue[0]) {
      const leftMs = item.arrivedAt + delayMs - this.#clock.now();
      if (leftMs === Infinity) return;
      if (leftMs > 0) {
        this.#cancelTimer = this.#clock.after(leftMs, () => this.#flush());
        return;
      }
      this.#queue.shift();
      if (typeof item.content === "string") {
        this.#finish(item.content);
        return;
      }
      this.#reply.write(item.content);
      this.#upstream.resume();
    }
  }
}
