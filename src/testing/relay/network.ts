import { once } from "node:events";
import { type AddressInfo, type Server, type Socket, connect, createServer } from "node:net";
import { ignore } from "../../core/async.js";
import { type Fault, faultHandle } from "./faults.js";

interface Outage {
  readonly takesNewConnections: boolean;
  hits: number;
}

/** One caller's TCP connection, carried on to the relay's HTTP server. */
interface Link {
  readonly caller: Socket;
  readonly inner: Socket;
  readonly outages: Set<Outage>;
  /** A stream that has lost bytes can never be resumed. */
  damaged: boolean;
}

/** The TCP hop in front of the HTTP server. Only below TLS can HTTP/2's pings be made to go unanswered. */
export class Network {
  readonly #inner: Server;
  readonly #front = createServer({ noDelay: true }, (caller) => this.#accept(caller));
  readonly #links = new Set<Link>();
  readonly #outages = new Set<Outage>();
  readonly #innerSockets = new Set<Socket>();

  constructor(inner: Server) {
    this.#inner = inner;
  }

  get connections(): number {
    return this.#links.size;
  }

  get isBlackHole(): boolean {
    return [...this.#outages].some(({ takesNewConnections }) => takesNewConnections);
  }

  /** Resolves to the port for callers. */
  async listen(): Promise<number> {
    this.#inner.on("connection", (socket) => {
      this.#innerSockets.add(socket.setNoDelay().on("close", () => this.#innerSockets.delete(socket)));
    });
    for (const server of [this.#inner, this.#front]) await once(server.listen(0, "127.0.0.1"), "listening");
    return portOf(this.#front);
  }

  /** Swallows every byte in both directions. */
  swallow({ takesNewConnections }: { takesNewConnections: boolean }): Fault {
    const outage = { takesNewConnections, hits: this.#links.size };
    this.#outages.add(outage);
    for (const link of this.#links) link.outages.add(outage);
    return faultHandle(
      () => this.#lift(outage),
      () => outage.hits,
    );
  }

  liftAll(): void {
    for (const outage of this.#outages) this.#lift(outage);
  }

  async close(): Promise<void> {
    const closed = [this.#front, this.#inner].map(
      (server) => new Promise((resolve) => server.close(resolve)),
    );
    for (const link of this.#links) this.#drop(link);
    for (const socket of this.#innerSockets) socket.destroy();
    await Promise.all(closed);
  }

  #lift(outage: Outage): void {
    this.#outages.delete(outage);
    for (const link of this.#links) {
      if (link.outages.delete(outage) && link.outages.size === 0 && link.damaged) this.#drop(link);
    }
  }

  #accept(caller: Socket): void {
    const inner = connect({ host: "127.0.0.1", port: portOf(this.#inner), noDelay: true });
    const outages = new Set([...this.#outages].filter((outage) => outage.takesNewConnections));
    for (const outage of outages) outage.hits++;
    const link: Link = { caller, inner, outages, damaged: false };
    this.#links.add(link);
    const carry = (from: Socket, to: Socket) => {
      from.on("error", ignore).on("data", (chunk) => {
        if (outages.size > 0) link.damaged = true;
        else if (!to.write(chunk)) from.pause();
      });
      to.on("drain", () => from.resume());
    };
    carry(caller, inner);
    carry(inner, caller);
    caller.on("close", () => this.#drop(link));
    inner.on("close", () => {
      if (outages.size > 0) link.damaged = true;
      else caller.resume().end();
    });
  }

  #drop(link: Link): void {
    this.#links.delete(link);
    link.caller.destroy();
    link.inner.destroy();
  }
}

function portOf(server: Server): number {
  return (server.address() as AddressInfo).port;
}
