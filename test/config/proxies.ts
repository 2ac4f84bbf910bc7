import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { listen } from "../client/support.js";
import { base64 } from "./support.js";

/**
 * A proxy that records where each tunnel asked to go. Whatever was asked, it leads to `toPort` on loopback.
 * It answers a whole request itself, with `{}`, and records its URL. `login` is the "user:password" that it demands.
 */
export async function startProxy(scheme, { toPort, login, tls }) {
  const [tunnels, forwarded] = [[], []];
  const open = (socket, target) => {
    tunnels.push(target);
    pipeline(socket, connect(toPort, "127.0.0.1"), socket, () => socket.destroy());
  };
  const server =
    scheme === "socks5"
      ? socksServer(login, open)
      : connectServer(scheme === "https" && tls, login, open, forwarded);
  const { port, sockets } = await listen(server);
  const url = (as = login) =>
    `${scheme}://${as ? `${as.split(":").map(encodeURIComponent).join(":")}@` : ""}127.0.0.1:${port}`;
  return { url, tunnels, forwarded, sockets };
}

function connectServer(tls, login, open, forwarded) {
  const server = tls ? https.createServer(tls) : http.createServer();
  const admits = ({ headers }) => !login || headers["proxy-authorization"] === `Basic ${base64(login)}`;
  server.on("request", (request, response) => {
    if (admits(request)) forwarded.push(request.url);
    response.writeHead(admits(request) ? 200 : 407).end("{}");
  });
  return server.on("connect", (request, socket) => {
    socket.on("error", () => socket.destroy());
    if (!admits(request)) {
      return socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    }
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    open(socket, request.url);
  });
}

function socksServer(login, open) {
  async function greet(socket) {
    const read = async (length) => {
      let bytes;
      while (!(bytes = socket.read(length))) await once(socket, "readable");
      return bytes;
    };
    const readCounted = async () => read((await read(1))[0]);

    await read(1);
    const method = login ? 2 : 0;
    if (!(await readCounted()).includes(method)) return socket.end(Buffer.of(5, 255));
    socket.write(Buffer.of(5, method));
    if (login) {
      await read(1);
      if (`${await readCounted()}:${await readCounted()}` !== login) return socket.end(Buffer.of(1, 1));
      socket.write(Buffer.of(1, 0));
    }
    const addressType = (await read(4))[3];
    const host = addressType === 3 ? await readCounted() : (await read(addressType === 1 ? 4 : 16)).join(".");
    const port = (await read(2)).readUInt16BE();
    socket.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
    open(socket, `${host}:${port}`);
  }
  return createServer((socket) => {
    socket.on("error", () => socket.destroy());
    greet(socket).catch(() => socket.destroy());
  });
}
