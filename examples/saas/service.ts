// A client for a hosted message-queue service. It stands for your vendor's SDK, and knows of keelson only `RetryError`.
import { RetryError } from "keelson";
import { z } from "zod";

export const NewQueue = z.object({
  name: z.string(),
  retentionHours: z.int(),
  tags: z.record(z.string(), z.string()),
});
const Queue = NewQueue.extend({ id: z.string(), isDeleting: z.boolean() });
export type Queue = z.infer<typeof Queue>;

export class QueueService {
  /** The longest that the service takes to show a new queue. */
  readonly lagMs: number;
  readonly #url: string;

  constructor({ url, lagMs = 30_000 }: { url: string; lagMs?: number }) {
    this.#url = url;
    this.lagMs = lagMs;
  }

  /** Each call makes another queue, even with the same name. */
  async create(queue: z.infer<typeof NewQueue>, signal: AbortSignal): Promise<Queue> {
    return Queue.parse(await this.#send("POST", {}, signal, queue));
  }

  async get(id: string, signal: AbortSignal): Promise<Queue | undefined> {
    return z.array(Queue).parse(await this.#send("GET", { id }, signal))[0];
  }

  async list(tag: string, value: string, signal: AbortSignal): Promise<Queue[]> {
    return z.array(Queue).parse(await this.#send("GET", { tag, value }, signal));
  }

  async update(id: string, retentionHours: number, signal: AbortSignal): Promise<void> {
    await this.#send("PATCH", { id }, signal, { retentionHours });
  }

  /** Starts the deletion, and gives the queue for as long as it is still there. */
  async delete(id: string, signal: AbortSignal): Promise<Queue | undefined> {
    return z.array(Queue).parse(await this.#send("DELETE", { id }, signal))[0];
  }

  async #send(method: string, query: Record<string, string>, signal: AbortSignal, body?: object) {
    const url = `${this.#url}/queues?${new URLSearchParams(query).toString()}`;
    const reply = await fetch(url, { method, signal, body: body ? JSON.stringify(body) : null });
    if (reply.ok) return reply.json();
    await reply.body?.cancel();
    if (reply.status !== 429) throw new Error(`The queue service answered ${method} with ${reply.status}`);
    // Without a number of seconds, the delay of 0 leaves the retry to the controller's backoff.
    const afterMs = Number(reply.headers.get("retry-after")) * 1000 || 0;
    throw new RetryError("The queue service's rate limit is reached", { afterMs });
  }
}
