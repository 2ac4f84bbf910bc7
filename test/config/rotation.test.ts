import { rename, symlink } from "node:fs/promises";
import { expect, test } from "vitest";
import { makeAuthority } from "../support/certificates.js";
import { ManualClock } from "../support/manual-clock.js";
import { base64, connect, kubeconfig, sandbox, scriptPlugin, startServer } from "./support.js";

const [oldAuthority, newAuthority] = [await makeAuthority("old"), await makeAuthority("new")];
const tls = await oldAuthority.issue("server", ["127.0.0.1"]);
const trust = { "certificate-authority-data": base64(oldAuthority.cert) };
const tokenOf = (request) => request.identity.authorization?.[0].replace("Bearer ", "");

async function clientFor(box, cluster, user) {
  const clock = new ManualClock();
  const client = connect(await box.loadFile(kubeconfig(cluster, user)), { clock });
  const call = () => client.request("/version");
  return { clock, call, burst: () => Promise.all(Array.from({ length: 50 }, call)) };
}

test("50 calls after an idle spell, or after a revocation, share one run of the exec plugin", async () => {
  const box = await sandbox();
  const plugin = await scriptPlugin(box);
  let valid;
  const { url, requests } = await startServer({ tls, accepts: (request) => tokenOf(request) === valid });
  const { clock, call, burst } = await clientFor(box, { server: url, ...trust }, { exec: plugin.exec });
  const issue = (token) =>
    plugin.grant({
      token: (valid = token),
      expirationTimestamp: new Date(+clock.date() + 5000).toISOString(),
    });

  await issue("first");
  await call();
  await clock.advance(6000);
  await issue("second");
  await burst();
  expect(await plugin.runs()).toHaveLength(2);
  expect(requests.map(tokenOf)).toEqual(["first", ...Array(50).fill("second")]);

  await issue("third");
  await burst();
  expect(await plugin.runs()).toHaveLength(3);
  expect(requests.filter((request) => tokenOf(request) === "third")).toHaveLength(50);

  await issue("fourth");
  valid = "none";
  requests.length = 0;
  await expect(call()).rejects.toMatchObject({ code: 401 });
  expect(requests.map(tokenOf)).toEqual(["third", "fourth"]);
});

test("an exec plugin's new certificate is presented on a new connection", async () => {
  const box = await sandbox();
  const plugin = await scriptPlugin(box);
  const { url, requests } = await startServer({ tls });
  const { clock, burst } = await clientFor(box, { server: url, ...trust }, { exec: plugin.exec });
  for (const name of ["first", "second"]) {
    const { cert, key } = await oldAuthority.issue(name);
    const expirationTimestamp = new Date(+clock.date() + 1000).toISOString();
    await plugin.grant({ clientCertificateData: cert, clientKeyData: key, expirationTimestamp });
    await burst();
    expect(requests.splice(0).map((request) => request.client)).toEqual(Array(50).fill(name));
    await clock.advance(1000);
  }
  expect(await plugin.runs()).toHaveLength(2);
});

test("a token file that is swapped by symlink is reread on a 401 and on a timer", async () => {
  const box = await sandbox();
  const swap = async (token) => {
    await symlink(await box.write(`versions/${token}`, token), box.path("next"));
    await rename(box.path("next"), box.path("token"));
  };
  const revoked = new Set();
  const { url, requests } = await startServer({ tls, accepts: (request) => !revoked.has(tokenOf(request)) });
  await swap("first");
  const { clock, call } = await clientFor(box, { server: url, ...trust }, { tokenFile: "token" });
  await call();
  await swap("second");
  revoked.add("first");
  await call();
  await swap("third");
  await clock.advance(50_000);
  await call();
  expect(requests.map(tokenOf)).toEqual(["first", "first", "second", "third"]);
});

test("reconnecting works while the CA file is half written, and after it is replaced", async () => {
  const box = await sandbox();
  const { url, server, requests, dropConnections } = await startServer({ tls });
  await box.write("ca", oldAuthority.cert);
  const { clock, call } = await clientFor(
    box,
    { server: url, "certificate-authority": "ca" },
    { token: "t" },
  );
  await call();

  await box.write("ca", newAuthority.cert.slice(0, 200));
  await clock.advance(50_000);
  dropConnections();
  await call();

  await box.write("ca", newAuthority.cert);
  server.setSecureContext(await newAuthority.issue("server", ["127.0.0.1"]));
  dropConnections();
  await call();
  expect(requests).toHaveLength(3);
});

test.each([
  ["in the handshake", true],
  ["with a 401", false],
])(
  "rotated client certificate files are taken when the server refuses the old ones %s",
  async (_, strict) => {
    const box = await sandbox();
    const [first, second] = [await oldAuthority.issue("first"), await newAuthority.issue("second")];
    let valid = "first";
    const { url, server, requests, dropConnections } = await startServer({
      tls: { ...tls, ca: oldAuthority.cert, rejectUnauthorized: strict },
      accepts: ({ client }) => client === valid,
    });
    const user = {
      "client-certificate": await box.write("cert", first.cert),
      "client-key": await box.write("key", first.key),
    };
    const { clock, call } = await clientFor(box, { server: url, ...trust }, user);
    await call();

    await box.write("cert", second.cert);
    await box.write("key", second.key.slice(0, 80));
    await clock.advance(50_000);
    dropConnections();
    await call();

    await box.write("key", second.key);
    valid = "second";
    server.setSecureContext({ ...tls, ca: newAuthority.cert });
    if (strict) dropConnections();
    await call();
    expect(requests.map(({ client }) => client)).toEqual([
      "first",
      "first",
      ...(strict ? [] : ["first"]),
      "second",
    ]);
  },
);

test("a 401 says so when an oidc provider's token has run out", async () => {
  const { url } = await startServer({ tls, accepts: () => false });
  const token = `e30.${Buffer.from('{"exp":4102444800}').toString("base64url")}.x`;
  const user = { "auth-provider": { name: "oidc", config: { "id-token": token } } };
  const { clock, call } = await clientFor(await sandbox(), { server: url, ...trust }, user);
  await expect(call()).rejects.toThrow("does not accept these credentials");
  clock.stall(Date.parse("2100-01-01T00:00:00Z") - clock.date());
  const error = await call().catch((thrown) => thrown);
  expect(error.code).toBe(401);
  expect(error.message).toMatch(/expired at 2100-01-01T00:00:00Z.*kubectl oidc-login/);
  expect(error.message).not.toContain(token);
});
