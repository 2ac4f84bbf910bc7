import { execFile } from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { networkInterfaces } from "node:os";
import tls from "node:tls";
import { promisify } from "node:util";
import { startRelay } from "keelson/testing";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { authority, clientFor, ok, serve, serving } from "../client/support.js";
import { makeAuthority } from "../support/certificates.js";
import { startProxy } from "./proxies.js";
import { sandbox } from "./support.js";

/** Resolves to whether the server got a request. The relay passes on no reason for a refusal. */
async function reaches(way, server, more) {
  let config = { ...server.config, ...more };
  if (way === "relay") {
    const relay = await startRelay(config, { kubeconfigPath: (await sandbox()).path("relay") });
    onTestFinished(() => relay.stop());
    ({ config } = relay);
  }
  const before = server.requests.length;
  await clientFor(config)
    .request("/", { method: "POST" })
    .catch((error) => expect(error.message).toMatch(way === "relay" ? /no complete answer/ : /certificate/));
  return server.requests.length > before;
}

const ways = ["h2", "https", "relay"];
const serveFor = (way, options) => serve(ok, { protocol: way === "h2" ? "h2" : "https", ...options });

const root = await makeAuthority("company");
const [ours, sibling] = [await root.intermediate("ours"), await root.intermediate("sibling")];
const impostor = await makeAuthority("ours");

async function chainFrom(issuer, hosts = ["127.0.0.1"]) {
  const { cert, key } = await issuer.issue("server", hosts);
  return { cert: cert + issuer.cert, key };
}

describe("an intermediate authority", () => {
  test.each(ways)("is trusted without its root over %s, and nothing else is", async (way) => {
    const trusts = async (chain) => reaches(way, await serveFor(way, chain), { ca: ours.cert });
    expect(await trusts(await chainFrom(ours))).toBe(true);
    expect(await trusts(await ours.issue("server", ["127.0.0.1"]))).toBe(true);
    for (const other of [sibling, root, impostor]) expect(await trusts(await chainFrom(other))).toBe(false);
    expect(await trusts(await chainFrom(ours, ["127.0.0.2", "other.test"]))).toBe(false);
  });

  test("is trusted for an HTTPS proxy too", async () => {
    const server = await serve(ok, await chainFrom(ours));
    const trusts = async (issuer) => {
      const proxy = await startProxy("https", { toPort: server.port, tls: await chainFrom(issuer) });
      return reaches("h2", server, { ca: ours.cert, proxyUrl: proxy.url() });
    };
    expect([await trusts(ours), await trusts(sibling)]).toEqual([true, false]);
  });
});

describe("where Node's own check misses IPv6 addresses, as in 22.23 and 24.18", () => {
  const hasIpv6 = Object.values(networkInterfaces())
    .flat()
    .some(({ address }) => address === "::1");

  beforeEach(() => {
    const { checkServerIdentity } = tls;
    vi.spyOn(tls, "checkServerIdentity").mockImplementation((name, certificate) =>
      checkServerIdentity(name.includes(":") ? "" : name, certificate),
    );
    syncBuiltinESMExports();
  });
  afterEach(() => {
    vi.restoreAllMocks();
    syncBuiltinESMExports();
  });

  test.each(ways)("the address is verified over %s", async (way) => {
    const trusts = async (issuer, hosts, more = {}) => {
      const chain = await issuer.issue("::1", hosts);
      const server = await serveFor(way, { ...chain, ...(hasIpv6 && { host: "::1" }) });
      return reaches(way, server, { ...(!hasIpv6 && { tlsServerName: "::1" }), ...more });
    };
    expect(await trusts(authority, ["api.test", "::1"])).toBe(true);
    expect(await trusts(authority, ["fd00::1"], { tlsServerName: "FD00:0::1" })).toBe(true);
    expect(await trusts(authority, ["::1"], { tlsServerName: "::2" })).toBe(false);
    expect(await trusts(authority, ["::1"], { tlsServerName: "fe80::1%lo" })).toBe(false);
    expect(await trusts(authority, ["::2", "127.0.0.1", "localhost"])).toBe(false);
    expect(await trusts(authority, [])).toBe(false);
    expect(await trusts(impostor, ["::1"])).toBe(false);
  });
});

describe("authorities from outside the kubeconfig", () => {
  const readsSystemStore = "getCACertificates" in tls;

  /** What a request with each config comes to, in a process whose stores are files of this test's. */
  async function outcomes(configs, { system = impostor, extra, flags = [] }) {
    const box = await sandbox();
    const env = {
      SSL_CERT_FILE: await box.write("system.pem", system.cert),
      SSL_CERT_DIR: box.path("none"),
      ...(extra && { NODE_EXTRA_CA_CERTS: await box.write("extra.pem", extra.cert) }),
    };
    const program = `
      import { Client } from ${JSON.stringify(new URL("../../src/client/client.ts", import.meta.url).href)};
      const ask = (config) => new Client({ config }).request("/").then(() => "ok", ({ message }) => message);
      console.log(JSON.stringify(await Promise.all(${JSON.stringify(configs)}.map(ask))));`;
    const args = [...flags, "--import=tsx", "--input-type=module", "-e", program];
    return JSON.parse((await promisify(execFile)(process.execPath, args, { env })).stdout);
  }

  const withoutCa = async (options) => ({ ...(await serve(ok, options)).config, ca: undefined });

  /** The server is vouched for by the kubeconfig, and the proxy by another authority. */
  async function behindProxyOf(issuer, served = serving) {
    const { config, port } = await serve(ok, served);
    const proxy = await startProxy("https", { toPort: port, tls: await chainFrom(issuer) });
    return { ...config, proxyUrl: proxy.url() };
  }

  // Only there can a variable stand in for the system's store.
  test.runIf(process.platform === "linux")(
    "are trusted where Node can read them, or the remedy is named",
    async () => {
      const extra = await makeAuthority("extra");
      const inSystem = await chainFrom(ours);
      const configs = {
        system: await withoutCa(inSystem),
        systemOverHttp1: await withoutCa({ ...inSystem, protocol: "https" }),
        systemForProxy: await behindProxyOf(ours),
        extra: await withoutCa(await chainFrom(extra)),
        extraForProxy: await behindProxyOf(extra),
        extraForBoth: {
          ...(await behindProxyOf(extra, await chainFrom(extra))),
          ca: undefined,
        },
        unknown: await withoutCa(await chainFrom(impostor)),
        unknownForProxy: await behindProxyOf(impostor),
        wrongName: await withoutCa(await chainFrom(extra, ["other.test"])),
        notTheKubeconfigs: { ...(await withoutCa(inSystem)), ca: authority.cert },
      };
      const results = await outcomes(Object.values(configs), { system: root, extra });
      const remedy = expect.stringMatching(/certificate.*NODE_EXTRA_CA_CERTS/);
      const proxyRemedy = expect.stringMatching(/the proxy.*to the kubeconfig's certificate-authority/);
      const viaSystem = readsSystemStore ? "ok" : remedy;
      expect(Object.fromEntries(Object.keys(configs).map((name, at) => [name, results[at]]))).toEqual({
        system: viaSystem,
        systemOverHttp1: viaSystem,
        systemForProxy: readsSystemStore ? "ok" : proxyRemedy,
        extra: "ok",
        extraForProxy: readsSystemStore ? "ok" : proxyRemedy,
        extraForBoth: "ok",
        unknown: remedy,
        unknownForProxy: proxyRemedy,
        wrongName: expect.stringMatching(/tls-server-name/),
        notTheKubeconfigs: expect.stringMatching(/certificate.*\)\. Check that the kubeconfig's/),
      });
    },
  );

  test("stay as a program has chosen them with --use-openssl-ca", async () => {
    const configs = [await withoutCa(await chainFrom(ours)), await withoutCa(serving)];
    const results = await outcomes(configs, { system: root, flags: ["--use-openssl-ca"] });
    expect(results).toEqual(["ok", expect.stringMatching(/TLS handshake/)]);
  });
});
