import type { Socket } from "node:net";
import type { TlsMaterial } from "../../config/credentials/credentials.js";
import { failureAt } from "./exchange.js";
import { addressOf, openSocket, secure } from "./sockets.js";

/** Where a server is and how to reach it. */
export interface Destination {
  readonly server: URL;
  readonly proxy: URL | undefined;
  readonly tlsServerName: string | undefined;
  readonly insecure: boolean;
}

/** The proxy, if it takes whole requests. As in kubectl, an HTTP proxy gives tunnels only to an https server. */
export function forwarderOf({ server, proxy }: Destination): URL | undefined {
  return server.protocol === "http:" && proxy?.protocol.startsWith("http") ? proxy : undefined;
}

interface Dialing {
  readonly tls: TlsMaterial;
  readonly protocols: string[];
  readonly signal: AbortSignal;
  /** Asks an HTTP proxy for a tunnel even to a plain HTTP server, as a WebSocket needs. */
  readonly tunnel?: boolean;
}

/** Opens a socket to the server: through the proxy if there is one, and with TLS for an https server. */
export async function dial(
  destination: Destination,
  { tls, protocols, signal, tunnel = false }: Dialing,
): Promise<Socket> {
  const { server, proxy, tlsServerName, insecure } = destination;
  let socket: Socket;
  try {
    if (proxy) {
      const { openProxy } = await import("./tunnel.js");
      const target = !tunnel && forwarderOf(destination) ? undefined : addressOf(server);
      socket = await openProxy(proxy, target, { tls, insecure, signal });
    } else {
      socket = await openSocket(addressOf(server), signal);
    }
  } catch (error) {
    throw failureAt(proxy ? "proxy" : "connect", signal.aborted ? signal.reason : error);
  }
  if (server.protocol === "http:") return socket;
  try {
    const name = tlsServerName || addressOf(server).host;
    return await secure(socket, { name, tls, insecure, protocols, signal });
  } catch (error) {
    throw signal.aborted ? failureAt("connect", signal.reason) : failureAt("tls", error);
  }
}
