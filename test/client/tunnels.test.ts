import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { createServer as createTcpServer } from "node:net";
import { describe, expect, test } from "vitest";
import { answer, clientFor, failure, listen, serve, serving, splice, Thing, thing } from "./support.js";

const ok = (_, response) => answer(response, 200, thing());

/** Each proxy joins its callers to one port on loopback, whatever they ask for, and records what they asked. */
function connectProxy(create) {
  return (port, tunnels) =>
    create(serving).on("connect", (request, socket) => {
      const login = Buffer.from(request.headers["proxy-authorization"]?.slice(6) ?? "", "base64").toString();
      if (login !== "me:p@ss") return socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
      tunnels.push(request.url);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      splice(socket, port);
    });
}

function socksProxy(port, tunnels) {
  return createTcpServer(async (socket) => {
    const reply = async (...bytes) => socket.write(Buffer.from(bytes)) && (await once(socket, "data"))[0];
    await once(socket, "data");
    if (!(await reply(5, 2)).includes("p@ss")) return socket.end(Buffer.from([1, 1]));
    const target = await reply(1, 0);
    tunnels.push(`${target.subarray(4, 8).join(".")}:${target.readUInt16BE(8)}`);
    socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    splice(socket, port);
  });
}

const proxies = {
  http: connectProxy(createHttpServer),
  https: connectProxy(createHttpsServer),
  socks5: socksProxy,
};

describe.each(Object.keys(proxies))("a %s proxy", (scheme) => {
  async function setUp(protocol, password) {
    const server = await serve(ok, { protocol });
    const tunnels = [];
    const proxy = await listen(proxies[scheme](server.port, tunnels));
    const proxyUrl = `${scheme}://me:${password}@127.0.0.1:${proxy.port}`;
    return { server, proxy, tunnels, client: clientFor({ ...server.config, proxyUrl }) };
  }

  test.each(["h2", "https", "http"])("carries %s in one tunnel, which close ends", async (protocol) => {
    const { server, proxy, tunnels, client } = await setUp(protocol, "p%40ss");
    for (let count = 0; count < 3; count++) expect(await client.get(Thing, "a")).toEqual(thing());
    expect(tunnels).toEqual([`127.0.0.1:${server.port}`]);
    expect(server.accepted()).toBe(1);
    await client.close();
    await expect.poll(() => proxy.sockets.size).toBe(0);
  });

  test("that refuses us is named, without its password", async () => {
    const { proxy, client } = await setUp("h2", "mistaken");
    const error = await failure(client.get(Thing, "a"));
    expect(error.name).toBe("ConnectionError");
    expect(error.message).toContain(`the proxy ${scheme}://127.0.0.1:${proxy.port} gave no tunnel`);
    expect(JSON.stringify([error.message, error.stack, error.cause])).not.toContain("mistaken");
  });
});
