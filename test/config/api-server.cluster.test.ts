import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { startCluster } from "../../src/testing/index.js";
import { makeAuthority } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { startProxy } from "./proxies.js";
import { base64, connect, kubeconfig, sandbox, scriptPlugin } from "./support.js";

const cluster = useCluster();

const entryFor = ({ server, ca }) => ({ server, "certificate-authority-data": base64(ca) });

async function post(client, path, body) {
  return (await (await client.request(path, { method: "POST", body })).json()).status;
}

async function whoAmI(client) {
  const review = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };
  return (await post(client, "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)).userInfo;
}

test("the server sees the impersonated user, uid, groups and extras", async () => {
  const extra = { "example.com/scopes": ["read", "write"] };
  const user = {
    token: cluster.config.user.token,
    as: "zoë",
    "as-uid": "7",
    "as-groups": ["a, b", "c"],
    "as-user-extra": extra,
  };
  const config = await (await sandbox()).loadFile(kubeconfig(entryFor(cluster.config), user));
  expect(await whoAmI(connect(config))).toEqual({
    username: "zoë",
    uid: "7",
    groups: ["a, b", "c", "system:authenticated"],
    extra,
  });
});

test("a pod's token is reread once the server refuses it", async () => {
  const namespace = await cluster.namespace();
  const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
  await post(cluster.client, accounts, { metadata: { name: "operator" } });
  const { token } = await post(cluster.client, `${accounts}/operator/token`, { spec: {} });
  const box = await sandbox();
  await box.write("pod/token", "stale");
  await box.write("pod/ca.crt", cluster.config.ca);
  const { hostname, port } = new URL(cluster.config.server);
  const client = connect(
    await box.load({}, { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port }),
  );

  await expect(whoAmI(client)).rejects.toMatchObject({ code: 401 });
  await box.write("pod/token", token);
  expect(await whoAmI(client)).toMatchObject({ username: `system:serviceaccount:${namespace}:operator` });
});

test.each(["http", "socks5"])("the server is reached through a %s proxy", async (scheme) => {
  const { host, port } = new URL(cluster.config.server);
  const { url, tunnels } = await startProxy(scheme, { toPort: Number(port), login: "me:pass" });
  expect(await whoAmI(connect({ ...cluster.config, proxyUrl: url() }))).toEqual(await whoAmI(cluster.client));
  expect(tunnels).toEqual([host]);
});

test("kubectl proxy needs only its address", async () => {
  const box = await sandbox();
  const env = { KUBECONFIG: cluster.kubeconfigPath, HOME: box.root };
  const proxy = spawn(cluster.kubectl, ["proxy", "--port=0"], { env, stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => void proxy.kill());
  const [address] = /127\.0\.0\.1:\d+/.exec(await once(proxy.stdout, "data"));
  const client = connect(await box.loadFile(kubeconfig({ server: `http://${address}` })));
  expect(await whoAmI(client)).toEqual(await whoAmI(cluster.client));
});

test("client certificates authenticate, from rotated files and from a plugin", async () => {
  const box = await sandbox();
  const authority = await makeAuthority();
  const own = await startCluster({
    apiServer: { args: [`--client-ca-file=${await box.write("clients", authority.cert)}`] },
    controllerManager: false,
  });
  onTestFinished(() => own.stop());
  const clientFor = async (user) => connect(await box.loadFile(kubeconfig(entryFor(own.config), user)));
  const install = ({ cert, key }) => box.write("pair", cert + key);

  await install(await (await makeAuthority("stranger")).issue("mallory"));
  const client = await clientFor({ "client-certificate": "pair", "client-key": "pair" });
  await expect(whoAmI(client)).rejects.toMatchObject({ code: 401 });
  await install(await authority.issue("alice"));
  expect(await whoAmI(client)).toMatchObject({ username: "alice" });

  const plugin = await scriptPlugin(box);
  const { cert, key } = await authority.issue("bob");
  await plugin.grant({ clientCertificateData: cert, clientKeyData: key });
  expect(await whoAmI(await clientFor({ exec: plugin.exec }))).toMatchObject({ username: "bob" });
});
