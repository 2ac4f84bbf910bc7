import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { toError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { type Address, hostOf } from "./options.js";

export interface Answer {
  readonly status: number;
  readonly body: string;
  /** Default: plain text. */
  readonly type?: string;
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

/** Starts a read-only HTTP server. `name` is the manager's option that asked for it. */
export async function serve(
  name: string,
  address: Address,
  routes: readonly Route[],
  log: Logger,
): Promise<Listener> {
  const [port, host] = [address.port, hostOf(address)];
  const server = createServer((request, response) => {
    void answer(request, routes)
      .catch((err: unknown): Answer => {
        log.error({ err }, `Cannot answer a request for ${name}`);
        return { status: 500, body: "This failed. The operator's log says why.\n" };
      })
      .then(({ status, body, type = "text/plain" }) => {
        const headers = { ...safetyHeaders, allow: "GET, HEAD", "content-type": `${type}; charset=utf-8` };
        response.writeHead(status, headers).end(body);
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
    url: urlOf(server.address() as AddressInfo),
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}

async function answer({ method, url: target, headers }: IncomingMessage, routes: readonly Route[]) {
  if (method !== "GET" && method !== "HEAD") return { status: 405, body: "Only GET is served here.\n" };
  if (!target?.startsWith("/")) return { status: 400, body: "The request needs a path.\n" };
  const url = new URL(`http://localhost${target}`);
  for (const route of routes) {
    const found = await route(url, headers);
    if (found) return found;
  }
  return { status: 404, body: "Not found.\n" };
}

function urlOf({ address, family, port }: AddressInfo): string {
  if (address === "0.0.0.0") return `http://127.0.0.1:${port}`;
  return `http://${family === "IPv6" ? `[${address === "::" ? "::1" : address}]` : address}:${port}`;
}
