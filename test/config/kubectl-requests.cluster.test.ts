import { describe, expect, inject, test } from "vitest";
import { ConfigError } from "../../src/config/config.js";
import { defineKind } from "../../src/core/kind.js";
import { makeAuthority } from "../support/certificates.js";
import { startProxy } from "./proxies.js";
import {
  base64,
  connect,
  execV1,
  kubeconfig,
  runKubectl,
  sandbox,
  scriptPlugin,
  startServer,
} from "./support.js";

const ConfigMap = defineKind({
  apiVersion: "v1",
  kind: "ConfigMap",
  plural: "configmaps",
  scope: "Namespaced",
});
const authority = await makeAuthority();
const tls = await authority.issue("server", ["127.0.0.1", "api.test"]);
const pair = await authority.issue("alice");
const pairData = { "client-certificate-data": base64(pair.cert), "client-key-data": base64(pair.key) };
const noAuthority = { "certificate-authority": undefined };
const granting = (status) => ({ apiVersion: execV1, kind: "ExecCredential", status });
const exec = { apiVersion: execV1, command: "./bin/plugin", interactiveMode: "Never" };
const jwt = `e30.${Buffer.from('{"exp":4102444800}').toString("base64url")}.x`;

/** Has kubectl and keelson make the same call, and returns what the server and the plugin saw of each. */
async function compare({ plain, address = (url) => url, cluster, user = { token: "t" }, context, output }) {
  const box = await sandbox();
  const { url, requests } = await startServer(plain ? {} : { tls });
  const plugin = await scriptPlugin(box);
  await plugin.print(output ?? granting({ token: "from-plugin" }));
  const files = { ca: authority.cert, token: " from-file\n", both: pair.key + pair.cert, ...pair };
  for (const [name, content] of Object.entries(files)) await box.write(name, content);
  const entry = { server: address(url), "certificate-authority": "ca", ...cluster };
  const path = await box.write("config", kubeconfig(entry, user, context));

  // KUBERNETES_MASTER replaces kubectl's default address, so that it can reach only this test's server.
  const env = { KUBECONFIG: path, HOME: box.root, KUBERNETES_MASTER: url };
  const succeeded = await runKubectl(inject("cluster").kubectl, ["create", "configmap", "probe"], env);
  const [seen, runs] = [requests.splice(0), await plugin.runs()];
  const kubectl = succeeded ? { seen, info: runs[0] } : "refused";
  try {
    await connect(await box.load({}, env)).create(ConfigMap, { metadata: { name: "probe" } });
    return { kubectl, keelson: { seen: requests, info: (await plugin.runs())[runs.length] } };
  } catch (error) {
    return { kubectl, keelson: error instanceof ConfigError ? "refused" : error };
  }
}

const accepted = {
  "a path prefix, a query and a namespace": {
    address: (url) => `${url}/k8s/c-1/?x=1`,
    context: { namespace: "team" },
  },
  "plain HTTP, which gets impersonation but no credentials": {
    plain: true,
    user: { token: "t", as: "bo", exec },
  },
  "a server without a scheme": { plain: true, address: (url) => url.replace("http://", "") },
  "an undefined user over plain HTTP": { plain: true, context: { user: "nobody" } },
  "a login in the URL": { address: (url) => url.replace("//", "//me:p%40ss@") },
  "tls-server-name and disable-compression": {
    cluster: { "tls-server-name": "api.test", "disable-compression": true },
  },
  "insecure-skip-tls-verify": { cluster: { ...noAuthority, "insecure-skip-tls-verify": true } },
  "a bundle with a damaged block": {
    cluster: {
      ...noAuthority,
      "certificate-authority-data": base64(
        `# note\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n${authority.cert}`.replaceAll(
          "\n",
          "\r\n",
        ),
      ),
    },
  },
  "a token file over a token": { user: { token: "inline", tokenFile: "token" } },
  "a token over a missing token file": { user: { token: "inline", tokenFile: "gone" } },
  "a username and password": { user: { username: "zoë", password: "a:b" } },
  "a certificate with a token": { user: { ...pairData, token: "t" } },
  "a certificate and key in one file": { user: { "client-certificate": "both", "client-key": "both" } },
  "a key without a certificate": { user: { token: "t", "client-key": "gone" } },
  "impersonation in full": {
    user: {
      token: "t",
      as: "zoë 世界",
      "as-uid": "7",
      "as-groups": ["a, b", "c"],
      "as-user-extra": { "Example.com/é %": ["1", "2"], none: [] },
    },
  },
  "a valid OIDC token": {
    user: {
      "auth-provider": {
        name: "oidc",
        config: { "idp-issuer-url": "https://127.0.0.1:1", "client-id": "c", "id-token": jwt },
      },
    },
  },
  "a plugin's token": { user: { exec: { ...exec, args: null, env: null } } },
  "a plugin's certificate and token": {
    user: { exec },
    output: granting({ token: "t", clientCertificateData: pair.cert, clientKeyData: pair.key }),
  },
  "a v1beta1 plugin that prints YAML without a kind": {
    user: { exec: { apiVersion: `${execV1}beta1`, command: "bin/plugin" } },
    output: `apiVersion: ${execV1}beta1\nstatus:\n  token: yaml\n  expirationTimestamp: null\n`,
  },
  "a plugin with cluster information": {
    cluster: {
      "tls-server-name": "api.test",
      extensions: [{ name: "client.authentication.k8s.io/exec", extension: { audience: ["a", 1] } }],
    },
    user: {
      exec: { ...exec, provideClusterInfo: true, env: [{ name: "KUBERNETES_EXEC_INFO", value: "{}" }] },
    },
  },
  "a plugin with bare cluster information": {
    cluster: { ...noAuthority, "insecure-skip-tls-verify": true, "disable-compression": true },
    user: { exec: { ...exec, provideClusterInfo: true } },
  },
  "a token over a plugin": { user: { token: "t", exec } },
  "a certificate over a plugin": { user: { ...pairData, exec } },
};

const refused = {
  "a path without a scheme": { plain: true, address: (url) => `${url.replace("http://", "")}/k8s` },
  "an undefined user over TLS": { context: { user: "nobody" } },
  "an authority twice": { cluster: { "certificate-authority-data": base64(authority.cert) } },
  "an authority with insecure-skip-tls-verify": { cluster: { "insecure-skip-tls-verify": true } },
  "an authority that is not PEM": { cluster: { "certificate-authority": "token" } },
  "a token with a password": { user: { token: "t", username: "u" } },
  "another certificate's key": { user: { ...pairData, "client-key-data": base64(tls.key) } },
  "groups without a user": { user: { token: "t", "as-groups": ["g"] } },
  "a removed provider": { user: { "auth-provider": { name: "gcp" } } },
  "a plugin without interactiveMode": { user: { exec: { ...exec, interactiveMode: undefined } } },
  "a bare command beside the file": { user: { exec: { ...exec, command: "plugin" } } },
  "a plugin that answers in another version": { user: { exec: { ...exec, apiVersion: `${execV1}beta1` } } },
  "a plugin that names no version": { user: { exec }, output: { status: { token: "t" } } },
};

describe.each([
  ["send the same for", accepted],
  ["refuse", refused],
])("kubectl and keelson %s", (verdict, cases) => {
  test.each(Object.entries(cases))("%s", async (_, setup) => {
    const { kubectl, keelson } = await compare(setup);
    expect(kubectl === "refused").toBe(verdict === "refuse");
    expect(keelson).toEqual(kubectl);
  });
});

test("kubectl and keelson hand a plain HTTP request to the proxy whole", async () => {
  const box = await sandbox();
  const { url, port } = await startServer();
  const proxy = await startProxy("http", { toPort: port, login: "me:p@ss" });
  const path = await box.write("config", kubeconfig({ server: url, "proxy-url": proxy.url() }));
  const env = { KUBECONFIG: path, HOME: box.root, KUBERNETES_MASTER: url };
  await runKubectl(inject("cluster").kubectl, ["get", "--raw", "/probe"], env);
  await connect(await box.load({}, env)).request("/probe");
  expect(proxy).toMatchObject({ tunnels: [], forwarded: [`${url}/probe`, `${url}/probe`] });
});
