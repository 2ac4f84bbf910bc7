import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { unescape } from "node:querystring";
import { connect as connectTls, type TLSSocket } from "node:tls";
import type { TlsMaterial } from "../../config/credentials/credentials.js";
import { basic } from "../../config/credentials/headers.js";
import { trusting } from "./trust.js";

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

export function proxyLogin(proxy: URL | undefined): { "proxy-authorization"?: string } {
  if (!proxy?.username) return {};
  return { "proxy-authorization": basic(unescape(proxy.username), unescape(proxy.password)) };
}

export async function openSocket(address: Address, signal: AbortSignal): Promise<Socket> {
  const socket = connect({ ...address, noDelay: true, keepAlive: true, keepAliveInitialDelay: keepAliveMs });
  return ready(socket, "connect", signal);
}

/**
 * Keeps a socket readable after a write has failed. A command may exit with input unread, and the server then sends
 * its last words and resets the connection. Node would destroy the socket at our next write, with those words unread.
 * Reading still finds the end of the connection.
 */
export function outliveFailedWrites(socket: Socket): void {
  const [write, writeMany] = [socket._write.bind(socket), socket._writev?.bind(socket)];
  let hasFailed = false;
  const attempt = (send: (sent: (error?: Error | null) => void) => void, done: () => void) => {
    const sent = (error?: Error | null) => {
      if (error) hasFailed = true;
      done();
    };
    if (hasFailed) done();
    else send(sent);
  };
  socket._write = (chunk, encoding, done) => attempt((sent) => write(chunk, encoding, sent), done);
  socket._writev = (chunks, done) => attempt((sent) => writeMany?.(chunks, sent), done);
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
      ...trusting(name, tls.ca),
      cert: tls.cert,
      key: tls.key,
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
