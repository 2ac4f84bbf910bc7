import { once } from "node:events";
import { request, type IncomingMessage } from "node:http";
import { isIPv6, type Socket } from "node:net";
import { unescape } from "node:querystring";
import type { TlsMaterial } from "../../config/credentials/credentials.js";
import { abortable, ignore } from "../../core/async.js";
import { addressOf, openSocket, proxyLogin, secure, type Address } from "./sockets.js";
import { proxyAuthorities } from "./trust.js";

/** Opens a socket to a proxy, and a tunnel to the target if there is one. The proxy resolves its name. */
export async function openProxy(
  proxy: URL,
  target: Address | undefined,
  { tls, insecure, signal }: { tls: TlsMaterial; insecure: boolean; signal: AbortSignal },
): Promise<Socket> {
  const address = addressOf(proxy);
  let socket = await openSocket(address, signal);
  try {
    if (proxy.protocol === "https:") {
      // The client certificate is not the proxy's to see.
      const ca = proxyAuthorities(tls.ca);
      const handshake = { name: address.host, tls: { ca }, insecure, protocols: ["http/1.1"], signal };
      socket = await secure(socket, handshake);
    }
    const join = proxy.protocol.startsWith("socks") ? joinBySocks : joinByConnect;
    if (target) await abortable(join(socket, proxy, target), signal);
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

async function joinByConnect(socket: Socket, proxy: URL, { host, port }: Address): Promise<void> {
  const authority = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const connect = request({
    method: "CONNECT",
    path: authority,
    headers: {
      host: authority,
      connection: "keep-alive",
      ...proxyLogin(proxy),
    },
    createConnection: () => socket,
  });
  connect.on("error", ignore).end();
  const [{ statusCode = 0 }] = (await once(connect, "connect")) as [IncomingMessage];
  if (statusCode < 200 || statusCode > 299) throw new Error(`it answered CONNECT with status ${statusCode}`);
}

async function joinBySocks(socket: Socket, proxy: URL, destination: Address): Promise<void> {
  const { SocksClient } = await import("socks");
  const login = proxy.username
    ? { userId: unescape(proxy.username), password: unescape(proxy.password) }
    : {};
  await SocksClient.createConnection({
    command: "connect",
    proxy: { ...addressOf(proxy), type: 5, ...login },
    destination,
    existing_socket: socket,
  });
}
