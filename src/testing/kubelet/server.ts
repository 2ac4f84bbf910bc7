// The kubelet's HTTPS endpoint, to which the API server passes exec, attach, port forwarding and logs.
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import type { WebSocketServer } from "ws";
import { ignore, LinkedAbort } from "../../core/async.js";
import { systemClock } from "../../core/clock.js";
import { messageOf, toError, UsageError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import { issueCertificate } from "../../webhook/certificates/issue.js";
import type { KubeletHandlers, PodRequest } from "./handlers.js";
import { serveLog } from "./logs.js";
import { type Forwarding, forwardOverSpdy, forwardOverWebSocket } from "./port-forward.js";
import { type Process, serveProcessOverSpdy, serveProcessOverWebSocket } from "./process.js";
import { channelProtocols } from "./websocket.js";

export interface KubeletServerOptions {
  readonly handlers: KubeletHandlers;
  readonly whenPodEnds: (request: PodRequest) => Promise<void>;
  readonly onFailure: (error: Error) => void;
}

/** What Node's streams and waits throw at a handler whose caller has gone. */
const abandonmentCodes = ["ABORT_ERR", "ERR_STREAM_PREMATURE_CLOSE"];

export class KubeletServer {
  readonly #options: KubeletServerOptions;
  readonly #server: Server;
  readonly #webSockets: WebSocketServer;
  readonly #sockets = new Set<Duplex>();
  readonly #startedAt = systemClock.date();

  static async start(options: KubeletServerOptions): Promise<KubeletServer> {
    const { WebSocketServer } = await import("ws");
    const webSockets = new WebSocketServer({
      noServer: true,
      handleProtocols: (offered) => channelProtocols.find((name) => offered.has(name)) ?? false,
    });
    // The API server does not verify a kubelet's certificate unless it is given an authority.
    const tls = await issueCertificate(["127.0.0.1"], systemClock.date());
    const server = createServer({ ...tls, keepAliveTimeout: 0, maxHeaderSize: 1 << 20 });
    const kubelet = new KubeletServer(options, server, webSockets);
    await once(server.listen(0, "127.0.0.1"), "listening");
    return kubelet;
  }

  private constructor(options: KubeletServerOptions, server: Server, webSockets: WebSocketServer) {
    this.#options = options;
    this.#server = server;
    this.#webSockets = webSockets;
    server.on("request", (request, response) => this.#onRequest(request, response));
    server.on("upgrade", (request, socket, head) => this.#onUpgrade(request, socket, head));
    server.on("connection", (socket: Duplex) => {
      this.#sockets.add(socket.on("close", () => this.#sockets.delete(socket)));
    });
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  async close(): Promise<void> {
    const closed = once(this.#server.close(), "close");
    for (const socket of this.#sockets) socket.destroy();
    await closed;
  }

  /** Serves no more, but keeps the port from other programs for as long as this process lives. */
  abandon(): void {
    this.#server.unref().on("connection", (socket: Duplex) => socket.destroy());
    for (const socket of this.#sockets) socket.destroy();
  }

  #onRequest(incoming: IncomingMessage, response: ServerResponse): void {
    const { route, query, container, request } = parse(incoming, response);
    if (route !== "containerLogs") return void response.writeHead(404).end();
    const previous = query.get("previous") === "true";
    void serveLog(response, {
      query,
      signal: request.signal,
      startedAt: this.#startedAt,
      run: () => this.#handler("logs")({ ...request, container, previous }),
      whenPodEnds: () => this.#options.whenPodEnds(request),
      onFailure: this.#reporter("logs", request),
    });
  }

  #onUpgrade(incoming: IncomingMessage, socket: Duplex, head: Buffer): void {
    socket.on("error", ignore);
    const { route, query, container, request } = parse(incoming, socket);
    const isSpdy = incoming.headers.upgrade?.toLowerCase() === "spdy/3.1";
    if (isSpdy) socket.unshift(head);

    if (route === "exec" || route === "attach") {
      const command = route === "exec" ? { command: query.getAll("command") } : undefined;
      const process: Process = {
        query,
        run: (streams) =>
          command
            ? this.#handler("exec")({ ...request, container, ...command, ...streams })
            : this.#handler("attach")({ ...request, container, ...streams }),
        onFailure: this.#reporter(route, request),
      };
      if (isSpdy) serveProcessOverSpdy(socket, process);
      else
        this.#webSockets.handleUpgrade(incoming, socket, head, (ws) =>
          serveProcessOverWebSocket(ws, process),
        );
    } else if (route === "portForward") {
      const forwarding: Forwarding = {
        query,
        signal: request.signal,
        run: (connection) => this.#handler(route)({ pod: request.pod, ...connection }),
        onFailure: this.#reporter(route, request),
      };
      if (isSpdy) forwardOverSpdy(socket, forwarding);
      else
        this.#webSockets.handleUpgrade(incoming, socket, head, (ws) => forwardOverWebSocket(ws, forwarding));
    } else {
      socket.end("HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n");
    }
  }

  #handler<Name extends keyof KubeletHandlers>(name: Name): NonNullable<KubeletHandlers[Name]> {
    const handler = this.#options.handlers[name];
    if (handler) return handler;
    throw new UsageError(`there is none. Add ${name} to the sandbox's kubelet option.`);
  }

  #reporter(name: keyof KubeletHandlers, { pod, signal }: PodRequest): (error: unknown) => void {
    return (cause) => {
      const code = isRecord(cause) ? String(cause.code) : "";
      if (signal.aborted && (cause === signal.reason || abandonmentCodes.includes(code))) return;
      const message = `The kubelet's ${name} handler failed for the Pod ${pod.name}: ${messageOf(toError(cause))}`;
      this.#options.onFailure(new Error(message, { cause }));
    };
  }
}

/** A path is `/ROUTE/NAMESPACE/POD/CONTAINER`, and none of those names needs escaping. */
function parse({ url = "" }: IncomingMessage, connection: Duplex | ServerResponse) {
  const [path = ""] = url.split("?", 1);
  const [, route, namespace = "", name = "", container = ""] = path.split("/");
  const gone = new LinkedAbort();
  connection.on("close", () => gone.abort());
  const request: PodRequest = { pod: { name, namespace }, signal: gone.signal };
  return { route, query: new URLSearchParams(url.slice(path.length)), container, request };
}
