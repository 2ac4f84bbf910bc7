import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import { unescape } from "node:querystring";
import { checkServerIdentity, connect as connectTls, type TLSSocket } from "node:tls";
import type { TlsMaterial } from "../../config/credentials/credentials.js";
import { basic } from "../../config/credentials/headers.js";
import { failureAt } from "./exchange.js";

/** Where a server is and how to reach it. */
export interface Destination {
  readonly server: URL;
  readonly proxy: URL | undefined;
  readonly tlsServerName: string | undefined;
  readonly insecure: boolean;
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

const keepAliveMs = 15_000;
const defaultPorts: Partial<Record<string, number>> = { "http:": 80, "https:": 443 };
const socksPort = 1080;

export function addressOf(url: URL): Address {
  return {
    host: url.hostname.replace(/^\[(.*)\]$/, "$1"),
    port: url.port ? Number(url.port) : (defaultPorts[url.protocol] ?? socksPort),
  };
}

/** The proxy, if it takes whole requests. As in kubectl, an HTTP proxy gives tunnels only to an https server. */
export function forwarderOf({ server, proxy }: Destination): URL | undefined {
  return server.protocol === "http:" && proxy?.protocol.startsWith("http") ? proxy : undefined;
}

export function proxyLogin(proxy: URL | undefined): { "proxy-authorization"?: string } {
  if (!proxy?.username) return {};
  return { "proxy-authorization": basic(unescape(proxy.username), unescape(proxy.password)) };
}

/** Opens a socket to the server: through the proxy if there is one, and with TLS for an https server. */
export async function dial(
  destination: Destination,
  { tls, protocols, signal }: { tls: TlsMaterial; protocols: string[]; signal: AbortSignal },
): Promise<Socket> {
  const { server, proxy, tlsServerName, insecure } = destination;
  let socket: Socket;
  try {
    if (proxy) {
      const { openProxy } = await import("./tunnel.js");
      const target = forwarderOf(destination) ? undefined : addressOf(server);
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

export async function openSocket(address: Address, signal: AbortSignal): Promise<Socket> {
  const socket = connect({ ...address, noDelay: true, keepAlive: true, keepAliveInitialDelay: keepAliveMs });
  return ready(socket, "connect", signal);
}

interface Handshake {
  /** The name or IP address that the certificate must have. */
  readonly name: string;
  readonly tls: TlsMaterial;
  readonly insecure: boolean;
  readonly protocols: string[];
  readonly signal: AbortSignal;
}

export async function secure(socket: Socket, handshake: Handshake): Promise<TLSSocket> {
  const { name, tls, insecure, protocols, signal } = handshake;
  try {
    const secured = connectTls({
      socket,
      ca: tls.ca,
      cert: tls.cert,
      key: tls.key,
      // SNI has no place for an IP address.
      ...(isIP(name) ? {} : { servername: name }),
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
      rejectUnauthorized: !insecure,
      minVersion: "TLSv1.2",
      ALPNProtocols: protocols,
    });
    return await ready(secured, "secureConnect", signal);
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

async function ready<S extends Socket>(socket: S, event: string, signal: AbortSignal): Promise<S> {
  // Between one owner and the next, an error with no listener would end the process.
  socket.on("error", () => socket.destroy());
  try {
    await once(socket, event, { signal });
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}
