import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { toError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { type Address, hostOf } from "./options.js";

export interface Answer {
  readonly status: number;
  readonly body: string;
  /** Default: plain text. */
  readonly type?: string;
  readonly headers?: Readonly<Record<string, string>>;
}

/** `undefined` leaves a request to the next route. */
export type Route = (url: URL, headers: IncomingHttpHeaders) => Answer | Promise<Answer> | undefined;

export interface Listener {
  readonly url: string;
  close(): Promise<void>;
}

/** The inspector's page needs these, and they do the other answers no harm. */
const safetyHeaders = {
  "cache-control": "no-store",
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

/** Starts a read-only server, which is plain HTTP unless `https` is given. `name` is the option that asked for it. */
export async function serve(
  name: string,
  address: Address,
  routes: readonly Route[],
  log: Logger,
  https?: Server,
): Promise<Listener> {
  const [port, host] = [address.port, hostOf(address)];
  const server = https ?? createServer();
  // `closeAllConnections` would miss those that have not finished their TLS handshake.
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => {
    sockets.add(socket);
    socket.once("close", () => sockets.delete(socket));
  });
  server.on("request", (request, response) => {
    void answer(request, routes)
      .catch((err: unknown): Answer => {
        log.error({ err }, `Cannot answer a request for ${name}`);
        return { status: 500, body: "This failed. The operator's log says why.\n" };
      })
      .then(({ status, body, type = "text/plain", headers: own }) => {
        const headers = { ...safetyHeaders, allow: "GET, HEAD", "content-type": `${type}; charset=utf-8` };
        response.writeHead(status, { ...headers, ...own }).end(body);
      });
  });
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    throw new Error(
      `Cannot serve ${name} on ${host}, port ${port}: ${toError(cause).message}. Choose another port or host.`,
      { cause },
    );
  }
  server.on("error", (err) => log.error({ err }, `The server for ${name} cannot accept a connection`));

  return {
    url: `${https ? "https" : "http"}://${authorityOf(server.address() as AddressInfo)}`,
    async close() {
      const closed = once(server.close(), "close");
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
}

async function answer(
  { method, url: target, headers }: IncomingMessage,
  routes: readonly Route[],
): Promise<Answer> {
  if (method !== "GET" && method !== "HEAD") return { status: 405, body: "Only GET is served here.\n" };
  if (!target?.startsWith("/")) return { status: 400, body: "The request needs a path.\n" };
  const url = new URL(`http://localhost${target}`);
  for (const route of routes) {
    const found = await route(url, headers);
    if (found) return found;
  }
  return { status: 404, body: "Not found.\n" };
}

function authorityOf({ address, family, port }: AddressInfo): string {
  if (address === "0.0.0.0") return `127.0.0.1:${port}`;
  return `${family === "IPv6" ? `[${address === "::" ? "::1" : address}]` : address}:${port}`;
}
