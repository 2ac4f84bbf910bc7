import { expect, test } from "vitest";
import { isSameServer } from "../../src/config/same-server.js";
import { connect, sandbox, scriptPlugin, startServer } from "../config/support.js";
import { makeAuthority } from "../support/certificates.js";
import { authority, serving } from "./support.js";

const base = { server: "https://127.0.0.1:6443", namespace: "default" };

test("the same server is the same address, proxy and verification", () => {
  const same = {
    namespace: "other",
    ca: "ca",
    user: { token: "t" },
    insecureSkipTlsVerify: false,
    proxyUrl: "",
  };
  expect(isSameServer(base, { ...base, ...same })).toBe(true);
  for (const change of [
    { server: `${base.server}/prefix` },
    { proxyUrl: "http://127.0.0.1:1" },
    { tlsServerName: "other" },
    { insecureSkipTlsVerify: true },
  ]) {
    expect(isSameServer(base, { ...base, ...change })).toBe(false);
  }
});

test("a rotation is refused on a derived client, and for another server", async () => {
  const client = connect(base);
  await client.config();
  expect(() => client.derive({}).rotate(base)).toThrow("is derived");
  expect(() => client.rotate({ ...base, server: "https://127.0.0.1:1" })).toThrow("another server");
});

test("the authority, a login and a plugin can each be rotated in, even before the first call", async () => {
  const { url, requests } = await startServer({ tls: serving });
  const config = { ...base, server: url, ca: authority.cert };
  const client = connect({ ...config, user: { token: "never" } });
  const sent = async (change) => {
    client.rotate({ ...config, ...change });
    await client.request("/");
    return requests.at(-1).identity.authorization;
  };
  expect(await sent({ user: { username: "a", password: "b" } })).toEqual([`Basic ${btoa("a:b")}`]);
  await expect(sent({ ca: (await makeAuthority("other")).cert })).rejects.toThrow("certificate");
  const plugin = await scriptPlugin(await sandbox());
  await plugin.grant({ token: "printed" });
  expect(await sent({ user: { exec: plugin.exec } })).toEqual(["Bearer printed"]);
  expect(await sent({})).toBeUndefined();
});

test("a request that the old token fails is sent again with the new one", async () => {
  const accepts = ({ identity }) => {
    if (identity.authorization[0] === "Bearer new") return true;
    client.rotate({ ...config, user: { token: "new" } });
    return false;
  };
  const { url, requests } = await startServer({ tls: serving, accepts });
  const config = { ...base, server: url, ca: authority.cert };
  const client = connect({ ...config, user: { token: "old" } });
  expect((await client.request("/", { method: "POST" })).status).toBe(200);
  expect(requests).toHaveLength(2);
});
