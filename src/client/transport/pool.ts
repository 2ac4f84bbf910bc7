import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import type { TlsMaterial } from "../../config/credentials/credentials.js";
import { abortable, type AbortSource, LinkedAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { dial, type Destination } from "./dial.js";
import { failureAt, type Exchange, type Reply } from "./exchange.js";
import { Http1Connections } from "./http1.js";
import { Http2Connection } from "./http2.js";

const dialTimeoutMs = 20_000;

/** The connections made with one set of certificates. It opens another whenever all of them are full. */
export class Pool {
  readonly tls: TlsMaterial;
  readonly #destination: Destination;
  readonly #clock: Clock;
  readonly #lifetime = new LinkedAbort();
  #http2: Http2Connection[] = [];
  #http1: Http1Connections | undefined;
  #growing: Promise<void> | undefined;
  #waiting = 0;
  #retired = false;

  constructor(destination: Destination, tls: TlsMaterial, clock: Clock) {
    this.tls = tls;
    this.#destination = destination;
    this.#clock = clock;
    if (destination.server.protocol === "http:") this.#useHttp1();
  }

  get idle(): boolean {
    return !this.#growing && this.#http2.every(({ idle }) => idle) && (this.#http1?.idle ?? true);
  }

  send(exchange: Exchange<AbortSource>): Promise<Reply> {
    return this.#available()?.send(exchange) ?? this.#sendWhenConnected(exchange);
  }

  /** Lets the requests in progress finish, and then closes. */
  retire(): void {
    this.#retired = true;
    if (this.#waiting > 0) return;
    for (const connection of this.#http2) connection.retire();
    this.#http1?.retire();
  }

  destroy(): void {
    this.#lifetime.abort();
    for (const connection of this.#http2) connection.destroy();
    this.#http1?.destroy();
  }

  #available(): Http2Connection | Http1Connections | undefined {
    return this.#http2.find(({ hasRoom }) => hasRoom) ?? this.#http1;
  }

  async #sendWhenConnected(exchange: Exchange<AbortSource>): Promise<Reply> {
    let reply: Promise<Reply> | undefined;
    this.#waiting++;
    try {
      while (!reply) {
        this.#growing ??= this.#grow().finally(() => (this.#growing = undefined));
        await abortable(this.#growing, exchange.signal);
        reply = this.#available()?.send(exchange);
      }
    } finally {
      if (--this.#waiting === 0 && this.#retired) this.retire();
    }
    return reply;
  }

  async #grow(): Promise<void> {
    await this.#dialing(async (signal) => {
      const socket = await dial(this.#destination, { tls: this.tls, protocols: ["h2", "http/1.1"], signal });
      if (!(socket instanceof TLSSocket) || socket.alpnProtocol !== "h2") {
        this.#useHttp1(socket);
        return;
      }
      const { server } = this.#destination;
      const connection = await Http2Connection.open(socket, { server, clock: this.#clock, signal });
      if (!connection.hasRoom) {
        connection.destroy();
        throw failureAt("declined", "the server accepts connections, but no requests on them");
      }
      this.#http2 = [...this.#http2.filter(({ gone }) => !gone), connection];
    });
    if (this.#lifetime.signal.aborted) this.destroy();
    else if (this.#retired) this.retire();
  }

  #useHttp1(spare?: Socket): void {
    const open = (signal: AbortSignal) =>
      dial(this.#destination, { tls: this.tls, protocols: ["http/1.1"], signal });
    this.#http1 = new Http1Connections(this.#destination, () => this.#dialing(open), spare);
  }

  async #dialing<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const limit = new LinkedAbort(this.#lifetime.signal);
    const cancel = this.#clock.after(dialTimeoutMs, () => {
      limit.abort(new Error(`no connection within ${dialTimeoutMs / 1000} s`));
    });
    try {
      return await work(limit.signal);
    } finally {
      cancel();
      limit.release();
    }
  }
}
