// Stands in for the hosted service, on loopback, with the habits that make real ones hard to automate.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { z } from "zod";
import { NewQueue, type Queue } from "./service.js";

/** One customer's part of the service. Accounts share nothing, so each test can have its own. */
export class Account {
  /** How long a new queue is hidden, and how long a deleted one stays. */
  showMs = 150;
  deleteMs = 150;
  /** After this many requests, all are refused for a second. */
  burst = 15;
  /** How many of the next creates take effect and then lose their connection. */
  repliesToCut = 0;
  /** Every request so far, such as `POST 200`. */
  readonly requests: string[] = [];
  /** The names of the queues that were created while a namesake existed. They stay here when the queues have gone. */
  readonly duplicates: string[] = [];
  #entries: { queue: Queue; shownAt: number; goneAt: number }[] = [];
  #served = 0;
  #refusesUntil = 0;

  /** What really exists, shown or not. */
  get queues(): Queue[] {
    return this.#entries.filter(({ goneAt }) => performance.now() < goneAt).map(({ queue }) => queue);
  }

  add(fields: z.infer<typeof NewQueue>, showMs = 0): Queue {
    const queue = { ...fields, id: randomUUID(), isDeleting: false };
    this.#entries.push({ queue, shownAt: performance.now() + showMs, goneAt: Infinity });
    return queue;
  }

  remove(id: string): void {
    this.#entries = this.#entries.filter(({ queue }) => queue.id !== id);
  }

  async answer(request: IncomingMessage, query: URLSearchParams, response: ServerResponse): Promise<void> {
    const { method = "" } = request;
    const body = ["POST", "PATCH"].includes(method) ? await json(request) : undefined;
    const now = performance.now();
    const isRefused = now < this.#refusesUntil;
    this.requests.push(`${method} ${isRefused ? "429" : "200"}`);
    if (isRefused) return void response.writeHead(429, { "retry-after": "1" }).end();
    if (++this.#served % this.burst === 0) this.#refusesUntil = now + 1000;

    if (method === "POST") {
      const fields = NewQueue.parse(body);
      if (this.queues.some(({ name }) => name === fields.name)) this.duplicates.push(fields.name);
      const queue = this.add(fields, this.showMs);
      if (this.repliesToCut === 0) return void response.end(JSON.stringify(queue));
      this.repliesToCut--;
      return void response.destroy();
    }
    const matches = this.#entries
      .filter(({ shownAt, goneAt }) => shownAt <= now && now < goneAt)
      .filter(
        ({ queue }) =>
          queue.id === query.get("id") || queue.tags[query.get("tag") ?? ""] === query.get("value"),
      );
    for (const entry of matches) {
      if (method === "PATCH") Object.assign(entry.queue, NewQueue.pick({ retentionHours: true }).parse(body));
      if (method !== "DELETE" || entry.queue.isDeleting) continue;
      entry.queue.isDeleting = true;
      entry.goneAt = now + this.deleteMs;
    }
    response.end(JSON.stringify(matches.map(({ queue }) => queue)));
  }
}

export async function startPretendService() {
  const accounts = new Map<string, Account>();
  const account = (name: string) => {
    const found = accounts.get(name) ?? new Account();
    accounts.set(name, found);
    return found;
  };
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url ?? "/", "http://127.0.0.1");
    account(pathname.split("/")[1] ?? "")
      .answer(request, searchParams, response)
      .catch(() => response.writeHead(400).end());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = z.object({ port: z.int() }).parse(server.address());
  return {
    account,
    urlOf: (name: string) => `http://127.0.0.1:${String(port)}/${name}`,
    async stop() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
