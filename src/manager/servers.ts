import type { Client } from "../client/client.js";
import { ignore, LinkedAbort } from "../core/async.js";
import { UsageError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { checkFunction } from "../core/options.js";
import type { TaskContext } from "./tasks.js";

/**
 * A server listens on every replica, from before caches sync until after they close, because a list may need its
 * conversions.
 */
export interface Server {
  /** The name for logs and errors. */
  readonly name: string;
  /** Starts to listen. The signal aborts if the start is given up, and otherwise just before `close`. */
  listen(context: TaskContext): Promise<unknown>;
  /** Stops listening. It is called once `listen` has settled, even if that failed. */
  close(): Promise<unknown>;
}

export function isServer(addition: unknown): addition is Server {
  return typeof (addition as Partial<Server> | undefined)?.listen === "function";
}

export function checkServer(server: Partial<Record<keyof Server, unknown>>): void {
  if (typeof server.name !== "string" || !server.name)
    throw new UsageError("manager.add: give the server a name.");
  checkFunction(`Server "${server.name}"`, "close", server.close);
}

interface Opened {
  readonly server: Server;
  readonly closing: LinkedAbort;
  readonly listening: Promise<unknown>;
}

/** Opens the manager's servers, and closes them in the opposite order. */
export class Servers {
  readonly #client: Client;
  readonly #log: Logger;
  readonly #opened: Opened[] = [];

  constructor(client: Client, log: Logger) {
    this.#client = client;
    this.#log = log;
  }

  get unfinished(): string[] {
    return this.#opened.map(({ server }) => server.name);
  }

  async listen(server: Server, signal: AbortSignal): Promise<void> {
    const closing = new LinkedAbort(signal);
    const log = this.#log.child({ server: server.name });
    const listen = async () => server.listen({ client: this.#client, log, signal: closing.signal });
    const listening = listen();
    this.#opened.push({ server, closing, listening });
    await listening.finally(() => closing.release());
  }

  /** Never rejects. */
  async close(): Promise<void> {
    for (const { server, closing, listening } of this.#opened.toReversed()) {
      closing.abort();
      // Closed any sooner, it could still open its port afterwards.
      await listening.catch(ignore);
      try {
        await server.close();
      } catch (err) {
        this.#log.error({ err }, `Cannot close ${server.name}`);
      }
      this.#opened.pop();
    }
  }
}
