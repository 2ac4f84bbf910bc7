import { Agent, request, type ClientRequestArgs, type IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { type AbortSource, onAbort } from "../../core/async.js";
import { toError } from "../../core/errors.js";
import { forwarderOf, type Destination } from "./dial.js";
import { proxyLogin } from "./sockets.js";
import { failureAt, maxHeaderBytes, type Exchange, type Reply, type TransportFailure } from "./exchange.js";

/** Below the idle limit of common load balancers, so that we close first and no write meets a closing socket. */
const idleSocketMs = 30_000;
/** Under TLS 1.3, a refusal of our certificate arrives after the handshake seems complete. */
const certificateAlert = /^ERR_SSL_.*ALERT.*(CERTIFICATE|UNKNOWN_CA)/;

/** HTTP/1.1 with keep-alive, for plain HTTP and for servers and proxies that do not offer HTTP/2. */
export class Http1Connections extends Agent {
  readonly #server: URL;
  readonly #forwarder: URL | undefined;
  readonly #dial: () => Promise<Socket>;
  #spare: Socket | undefined;
  #retired = false;

  /** `spare` is the socket on which the server chose HTTP/1.1. */
  constructor(destination: Destination, dial: () => Promise<Socket>, spare?: Socket) {
    super({ keepAlive: true, timeout: idleSocketMs });
    this.#server = destination.server;
    this.#forwarder = forwarderOf(destination);
    this.#dial = dial;
    this.#spare = spare?.unref();
  }

  get idle(): boolean {
    return Object.keys(this.sockets).length === 0;
  }

  override createConnection(
    _: ClientRequestArgs,
    done?: (error: Error | null, socket: Duplex) => void,
  ): Duplex | undefined {
    const spare = this.#spare;
    this.#spare = undefined;
    if (spare?.writable) return spare.ref();
    this.#dial().then(
      (socket) => done?.(null, socket),
      (error: unknown) => (done as ((error: Error) => void) | undefined)?.(toError(error)),
    );
    return undefined;
  }

  send({ method, path, headers, body, signal, onSend }: Exchange<AbortSource>): Promise<Reply> {
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const outgoing = request({
        agent: this,
        method,
        path: this.#forwarder ? this.#server.origin + path : path,
        headers: { ...headers, ...proxyLogin(this.#forwarder), host: this.#server.host },
        maxHeaderSize: maxHeaderBytes,
      });
      outgoing.maxHeadersCount = 0;
      const fail = (reason: unknown) => {
        reject(toError(reason));
        outgoing.destroy();
      };
      const release = onAbort(signal, () => fail(signal.reason));
      outgoing.once("close", () => {
        release();
        if (this.#retired) setImmediate(() => this.retire());
      });
      outgoing.on("error", (error) => reject(failureOfRequest(error)));
      outgoing.once("socket", () => {
        try {
          signal.throwIfAborted();
          onSend();
          outgoing.end(body);
        } catch (error) {
          fail(error);
        }
      });
      outgoing.once("response", (incoming) => resolve(replyOf(incoming)));
    });
  }

  /** Closes each socket as soon as it has no request. */
  retire(): void {
    this.#retired = true;
    this.#spare?.destroy();
    for (const socket of Object.values(this.freeSockets).flat()) socket?.destroy();
  }

  override destroy(): void {
    this.retire();
    super.destroy();
  }
}

export function failureOfRequest(error: NodeJS.ErrnoException): TransportFailure {
  return failureAt(certificateAlert.test(error.code ?? "") ? "tls" : "sent", error);
}

export function replyOf(incoming: IncomingMessage): Reply {
  const { statusCode: status = 0, headers } = incoming;
  const body = read(incoming);
  const consume: Reply["consume"] = async (take) => {
    for await (const chunk of body) take(chunk);
  };
  return { status, headers, body, consume, pinged: false };
}

async function* read(incoming: IncomingMessage): AsyncGenerator<Buffer> {
  try {
    yield* incoming as AsyncIterable<Buffer>;
  } catch {
    throw failureAt("sent", "the connection was closed");
  }
}
