import { describe, expect, test } from "vitest";
import { startProxy } from "../config/proxies.js";
import { answer, clientFor, failure, serve, serving, Thing, thing } from "./support.js";

async function behindProxy(scheme, protocol, as = "me:p@ss") {
  const server = await serve((_, response) => answer(response, 200, thing()), { protocol });
  const proxy = await startProxy(scheme, { toPort: server.port, login: "me:p@ss", tls: serving });
  return { server, proxy, client: clientFor({ ...server.config, proxyUrl: proxy.url(as) }) };
}

test.each([
  ...["http", "https", "socks5"].flatMap((scheme) => [
    [scheme, "h2"],
    [scheme, "https"],
  ]),
  ["socks5", "http"],
])("a %s proxy carries %s in one tunnel, which close ends", async (scheme, protocol) => {
  const { server, proxy, client } = await behindProxy(scheme, protocol);
  for (let count = 0; count < 3; count++) expect(await client.get(Thing, "a")).toEqual(thing());
  expect(proxy.tunnels).toEqual([`127.0.0.1:${server.port}`]);
  expect(server.requests[0].headers).not.toHaveProperty("proxy-authorization");
  await client.close();
  await expect.poll(() => proxy.sockets.size).toBe(0);
});

test.each(["http", "https", "socks5"])(
  "a %s proxy that refuses is named, without its password",
  async (scheme) => {
    const { proxy, client } = await behindProxy(scheme, "h2", "me:mistaken");
    const error = await failure(client.get(Thing, "a"));
    expect(error.name).toBe("ConnectionError");
    expect(error.message).toContain(`the proxy ${proxy.url("")} gave no connection`);
    expect(JSON.stringify([error.message, error.stack, error.cause])).not.toContain("mistaken");
  },
);

describe.each(["http", "https"])("a %s proxy for a plain HTTP server", (scheme) => {
  test("gets whole requests, and no CONNECT", async () => {
    const { server, proxy, client } = await behindProxy(scheme, "http");
    await client.request("/version", { query: { a: 1 } });
    expect(proxy).toMatchObject({ tunnels: [], forwarded: [`${server.config.server}/version?a=1`] });
  });

  test("can ask for a login", async () => {
    const { client } = await behindProxy(scheme, "http", "");
    await expect(client.request("/version")).rejects.toThrow(/407.*user:password@/);
  });
});
