import dns from "node:dns";
import { networkInterfaces } from "node:os";
import { inspect } from "node:util";
import { afterEach, describe, expect, test, vi } from "vitest";
import { makeAuthority } from "../support/certificates.js";
import { startProxy } from "./proxies.js";
import { base64, connect, kubeconfig, sandbox, startServer } from "./support.js";

const authority = await makeAuthority();
const trust = { "certificate-authority-data": base64(authority.cert) };
const named = await authority.issue("server", ["api.test"]);
const numbered = await authority.issue("server", ["127.0.0.1", "::1"]);
const hasIpv6 = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === "::1");

async function clientFor(cluster, user = { token: "t" }) {
  return connect(await (await sandbox()).loadFile(kubeconfig({ ...trust, ...cluster }, user)));
}

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

describe("an IPv6 address is verified as an IP address", () => {
  /** Without IPv6 on this machine, a proxy carries the connection, and the certificate check is the same. */
  async function serveIpv6(tls) {
    const server = await startServer({ tls, host: hasIpv6 ? "::1" : "127.0.0.1" });
    const proxyUrl = hasIpv6 ? undefined : (await startProxy("http", { toPort: server.port })).url();
    return { ...server, url: `https://[::1]:${server.port}`, proxyUrl };
  }

  test("from a kubeconfig", async () => {
    const [right, wrong] = [await serveIpv6(numbered), await serveIpv6(named)];
    await (await clientFor({ server: right.url, "proxy-url": right.proxyUrl })).request("/version");
    expect(right.requests).toMatchObject([{ serverName: undefined }]);
    const client = await clientFor({ server: wrong.url, "proxy-url": wrong.proxyUrl });
    await expect(client.request("/version")).rejects.toThrow(/certificate/);
  });

  test("from a pod's variables", async () => {
    const { port, requests, proxyUrl } = await serveIpv6(numbered);
    const box = await sandbox();
    await box.write("pod/token", "pod");
    await box.write("pod/ca.crt", authority.cert);
    const config = await box.load({}, { KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: `${port}` });
    await connect({ ...config, proxyUrl }).request("/version");
    expect(requests).toMatchObject([{ identity: { authorization: ["Bearer pod"] } }]);
  });
});

test("tls-server-name is asked for and verified, and a wrong one fails", async () => {
  const { url, requests } = await startServer({ tls: named });
  for (const name of [undefined, "wrong.test"]) {
    const client = await clientFor({ server: url, "tls-server-name": name });
    await expect(client.request("/version")).rejects.toThrow(/certificate/);
  }
  await (await clientFor({ server: url, "tls-server-name": "api.test" })).request("/version");
  expect(requests).toMatchObject([{ serverName: "api.test" }]);
});

describe.each(["http", "https", "socks5"])("proxy-url with %s", (scheme) => {
  async function behindProxy(login) {
    const server = await startServer({ tls: named });
    const proxy = await startProxy(scheme, { toPort: server.port, login, tls: numbered });
    // The name resolves nowhere, so only the proxy can lead to it.
    const client = (as?) => clientFor({ server: "https://api.test:6443", "proxy-url": proxy.url(as) });
    return { ...server, ...proxy, client };
  }

  test.each([undefined, "me:p@ss wörd"])("carries all traffic, with login %s", async (login) => {
    const { client, tunnels, requests } = await behindProxy(login);
    const through = await client();
    await Promise.all([through.request("/a"), through.request("/b", { method: "POST", body: {} })]);
    expect(tunnels).toEqual(["api.test:6443"]);
    expect(requests).toHaveLength(2);
  });

  test("names the proxy, and not the password, when the login is refused", async () => {
    const { client, tunnels } = await behindProxy("me:right");
    const error = await (await client("me:s3cret")).request("/version").catch((thrown) => thrown);
    expect(error.message).toMatch(/proxy/);
    expect(inspect(error, { depth: null })).not.toContain("s3cret");
    expect(tunnels).toEqual([]);
  });
});

test("HTTPS_PROXY is used unless NO_PROXY names the server", async () => {
  const { port, requests } = await startServer({ tls: named });
  const { url, tunnels } = await startProxy("http", { toPort: port });
  const { lookup } = dns;
  vi.spyOn(dns, "lookup").mockImplementation((_, ...rest) => lookup("127.0.0.1", ...rest));
  vi.stubEnv("HTTPS_PROXY", url());
  for (const noProxy of ["other.test", "other.test, .test"]) {
    vi.stubEnv("NO_PROXY", noProxy);
    await (await clientFor({ server: `https://api.test:${port}` })).request("/version");
    expect(tunnels).toEqual([`api.test:${port}`]);
  }
  expect(requests).toHaveLength(2);
});
