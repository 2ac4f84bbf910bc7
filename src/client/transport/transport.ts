import type { TlsMaterial } from "../../config/credentials/credentials.js";
import type { AbortSource } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import type { Destination } from "./dial.js";
import type { Exchange, Reply } from "./exchange.js";
import { Pool } from "./pool.js";

/** Carries exchanges to one server. New certificates get new connections, while the old ones drain. */
export class Transport {
  readonly destination: Destination;
  readonly #clock: Clock;
  #current: Pool | undefined;
  #draining: Pool[] = [];

  constructor(destination: Destination, clock: Clock) {
    this.destination = destination;
    this.#clock = clock;
  }

  send(exchange: Exchange<AbortSource>, tls: TlsMaterial): Promise<Reply> {
    exchange.signal.throwIfAborted();
    if (this.#current?.tls !== tls) {
      this.#current?.retire();
      this.#draining = this.#pools().filter(({ idle }) => !idle);
      this.#current = new Pool(this.destination, tls, this.#clock);
    }
    return this.#current.send(exchange);
  }

  destroy(): void {
    for (const pool of this.#pools()) pool.destroy();
  }

  #pools(): Pool[] {
    return this.#current ? [...this.#draining, this.#current] : [];
  }
}
