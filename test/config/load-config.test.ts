import { truncate } from "node:fs/promises";
import { delimiter } from "node:path";
import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { ConfigError } from "../../src/config/config.js";
import { resolveConfig } from "../../src/config/load-config.js";
import { UsageError } from "../../src/core/errors.js";
import { makeAuthority } from "../support/certificates.js";
import { base64, execV1, kubeconfig, sandbox } from "./support.js";

const authority = await makeAuthority();
const pair = await authority.issue("me");
const at = (port) => ({ server: `https://127.0.0.1:${port}` });
const podEnv = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: "4" };
const failure = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );

async function podSandbox() {
  const box = await sandbox();
  await box.write("pod/token", "pod-token");
  await box.write("pod/ca.crt", authority.cert);
  await box.write("pod/namespace", "operators\n");
  return box;
}

describe("finding a cluster", () => {
  test("takes the option, then KUBECONFIG, then the home folder, then the pod", async () => {
    const box = await podSandbox();
    expect(await box.load({}, podEnv)).toEqual({
      ...at(4),
      namespace: "operators",
      caFile: box.path("pod/ca.crt"),
      user: { tokenFile: box.path("pod/token") },
    });
    await box.write(".kube/config", kubeconfig(at(3)));
    expect(await box.load({}, podEnv)).toMatchObject(at(3));
    const env = { ...podEnv, KUBECONFIG: await box.write("two", kubeconfig(at(2))) };
    expect(await box.load({}, env)).toMatchObject(at(2));
    expect(await box.load({ kubeconfig: await box.write("one", kubeconfig(at(1))) }, env)).toMatchObject(
      at(1),
    );
  });

  test("lets the first file win an entry and the current context, and resolves paths by that file", async () => {
    const box = await sandbox();
    await box.write("a/ca.pem", authority.cert);
    await box.write("b/token", "t");
    const first = { ...kubeconfig({ ...at(1), "certificate-authority": "ca.pem" }), users: [] };
    const second = { ...kubeconfig(at(2), { tokenFile: "token" }), "current-context": "other" };
    const paths = [
      box.path("missing"),
      await box.write("a/config", first),
      await box.write("b/config", second),
    ];
    expect(await box.load({}, { KUBECONFIG: paths.join(delimiter) })).toEqual({
      ...at(1),
      namespace: "default",
      caFile: box.path("a/ca.pem"),
      user: { tokenFile: box.path("b/token") },
    });
  });

  test("in a pod, takes the context's namespace, then POD_NAMESPACE, then the pod's", async () => {
    const box = await podSandbox();
    const namespace = async (context, env) =>
      (await box.load({ kubeconfig: await box.write("config", kubeconfig(at(1), {}, context)) }, env))
        .namespace;
    expect(await namespace({ namespace: "default" }, { ...podEnv, POD_NAMESPACE: "set" })).toBe("default");
    expect(await namespace({}, { ...podEnv, POD_NAMESPACE: "set" })).toBe("set");
    expect(await namespace({}, podEnv)).toBe("operators");
    expect(await namespace({}, { POD_NAMESPACE: "set" })).toBe("default");
  });

  test("says where it looked", async () => {
    const box = await sandbox();
    const { message } = await failure(box.load());
    expect(message).toContain("KUBECONFIG (not set)");
    expect(message).toContain(`${box.path(".kube/config")} (no such file)`);
    expect(message).toContain("KUBERNETES_SERVICE_HOST");
    await expect(box.load({}, podEnv)).rejects.toThrow("automountServiceAccountToken");
  });

  test("never swaps a named file or context for the pod's cluster", async () => {
    const box = await podSandbox();
    await expect(box.load({ kubeconfig: box.path("gone") }, podEnv)).rejects.toThrow("gone (no such file)");
    await expect(box.load({ kubeconfig: await box.write("e", "") }, podEnv)).rejects.toThrow(
      "No current-context",
    );
    await expect(box.load({ context: "prod" }, podEnv)).rejects.toThrow('names "prod"');
  });

  test("gives up when its signal aborts", async () => {
    const box = await sandbox();
    const path = await box.write("config", kubeconfig(at(1)));
    const stop = new AbortController();
    const load = () => box.load({ kubeconfig: path, signal: stop.signal });
    expect(await load()).toMatchObject(at(1));
    const loading = load();
    stop.abort(new Error("stopped"));
    await expect(loading).rejects.toThrow("stopped");
    await expect(load()).rejects.toThrow("stopped");
  });

  test("refuses unknown and mistyped options", async () => {
    const box = await sandbox();
    await expect(box.load({ kubeConfig: "x" })).rejects.toThrow('unknown option "kubeConfig"');
    await expect(box.load({ kubeconfig: {} })).rejects.toThrow(UsageError);
    await expect(box.load({ signal: new AbortController() })).rejects.toThrow("must be an AbortSignal");
  });
});

describe("a bad file", () => {
  const withUser = (user) => `current-context: x
contexts: [{name: x, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
users:
- name: u
  user:
    ${user}
`;
  const withCluster = (fields) => withUser("token: s3cret").replace('server: "https://127.0.0.1:1"', fields);
  const longSecret = base64("x".repeat(300)).replace(/^.{8}/, "s3cret00");

  test.each([
    [withUser("token: s3cret: x"), /:7:12: this is not valid YAML\. Check the indentation/],
    [withUser('token: "s3cret\\q"'), /:7:19: .*single quotes/],
    [withUser("password: *s3cret"), /:7:15: .*Quote a value/],
    [withUser("token: [s3cret]"), /:7:5: users\[0\]\.user\.token must be text, but is a list/],
    [withUser("token: |\n      s3cret\n      more"), /:7:5: .*line break/],
    [withUser("token: s3cret\n- name: u"), /:8:3: .*second user named "u"/],
    [withUser("token: s3cret\n    password: s3cret"), /:6:3: .*Keep one/],
    [withUser(`tokenFile: ${longSecret}`), /:7:5: .*looks like a file's content/],
    [withUser("tokenFile: gone"), /:7:5: .*gone: there is no such file/],
    [withUser("client-certificate-data: s3cret!"), /:7:5: .*is not base64/],
    [withUser(`client-certificate-data: ${base64(pair.cert)}`), /:7:5: .*Add client-key/],
    [
      withUser(`client-certificate-data: ${base64(pair.cert)}\n    client-key-data: s3cret00`),
      /no private key/,
    ],
    [
      withUser("auth-provider: {name: gcp, config: {access-token: s3cret}}"),
      /:7:5: .*gke-gcloud-auth-plugin/,
    ],
    [withUser("auth-provider: {name: azure}"), /kubelogin convert-kubeconfig/],
    [withUser("auth-provider: {name: oidc, config: {id-token: s3cret}}"), /kubectl oidc-login/],
    [withUser(`exec: {apiVersion: ${execV1}, command: x}`), /:7:5: .*needs an interactiveMode/],
    [withUser(`exec: {apiVersion: ${execV1}alpha1, command: x}`), /:7:12: .*Update the plugin/],
    [withCluster("server: 'ftp://me:s3cret@host'"), /:3:32: .*not an http or https URL/],
    [withCluster("server: 'https://a', proxy-url: 'socks4://me:s3cret@b'"), /:3:53: .*scheme "socks4"/],
    [withCluster(""), /:3:22: clusters\[0\]\.cluster\.server is missing/],
    [withUser("").replace("current-context: x", "current-context: z"), /:1:1: .*Choose from: "x"/],
    [withUser("").replace("cluster: c,", "cluster: d,"), /:2:32: .*no such cluster\. Choose from: "c"/],
    [Buffer.from("a: b\n# zoë s3cret", "latin1"), /:2:5: .*Save it as UTF-8/],
  ])("is explained by place and remedy, without its secret: %#", async (content, expected) => {
    const box = await sandbox();
    const error = await failure(box.loadFile(content));
    expect(error).toBeInstanceOf(ConfigError);
    expect(error.message).toMatch(expected);
    expect(error.message).toContain(`${box.path("config")}:`);
    expect(inspect(error, { depth: null })).not.toContain("s3cret");
  });

  test("is not echoed when its content is given for its path", async () => {
    const box = await sandbox();
    for (const KUBECONFIG of [withUser("token: s3cret"), '{"token":"s3cret"}', longSecret]) {
      const error = await failure(box.load({}, { KUBECONFIG }));
      expect(error.message).toContain("file's content");
      expect(inspect(error)).not.toContain("s3cret");
    }
  });

  test("is refused past the limits", async () => {
    const box = await sandbox();
    const level = (n) => `l${n + 1}: &l${n + 1} [${Array(10).fill(`*l${n}`).join(",")}]`;
    const bomb = ["l0: &l0 x", ...Array.from({ length: 12 }, (_, n) => level(n))].join("\n");
    await expect(box.loadFile(bomb)).rejects.toThrow("aliases expand to over");
    await expect(box.loadFile(`a: ${"[".repeat(20_000)}${"]".repeat(20_000)}`)).rejects.toThrow(/nested/);
    await expect(box.loadFile(`a: [${"1,".repeat(300_000)}]`)).rejects.toThrow("YAML tokens");
    await truncate(box.path("config"), 2 ** 30);
    await expect(box.load({ kubeconfig: box.path("config") })).rejects.toThrow("over the limit of 16 MiB");
    await expect(box.load({ kubeconfig: box.root })).rejects.toThrow("it is a folder");
  });
});

test("a Config prints no secret, and survives being spread", async () => {
  const box = await sandbox();
  const exec = {
    apiVersion: `${execV1}beta1`,
    command: "x",
    args: ["s3cret"],
    env: [{ name: "A", value: "s3cret" }],
  };
  const keys = {
    "client-certificate-data": base64(pair.cert + pair.key),
    "client-key-data": base64(pair.key),
  };
  const config = await box.loadFile(
    kubeconfig({ ...at(1), "proxy-url": "http://me:s3cret@127.0.0.1:2" }, { token: "s3cret", exec, ...keys }),
  );
  for (const printed of [inspect(config, { depth: null }), JSON.stringify(config), inspect(config.user)]) {
    expect(printed).not.toMatch(/s3cret|PRIVATE KEY/);
  }
  const moved = await resolveConfig({ ...config, ...at(3) });
  expect([moved.server, moved.proxyUrl, moved.user.token]).toEqual([at(3).server, config.proxyUrl, "s3cret"]);
});

test("a Config made by hand is checked", async () => {
  expect(await resolveConfig({ server: "https://127.0.0.1:1/k8s/" })).toEqual({
    server: "https://127.0.0.1:1/k8s",
    namespace: "default",
  });
  await expect(resolveConfig({ ...at(1), token: "t" })).rejects.toThrow('unknown option "token"');
  await expect(resolveConfig({ ...at(1), user: { tokenfile: "t" } })).rejects.toThrow('"tokenfile"');
  await expect(resolveConfig({ ...at(1), insecureSkipTlsVerify: "false" })).rejects.toThrow("true or false");
  await expect(resolveConfig({ server: "127.0.0.1:1" })).rejects.toThrow("must begin with https://");
  await expect(resolveConfig({})).rejects.toThrow("config.server is missing");
  await expect(resolveConfig("path")).rejects.toThrow("await loadConfig");
  await expect(resolveConfig(Promise.resolve(at(1)))).rejects.toThrow("await loadConfig");
});

describe("a KubeConfig of @kubernetes/client-node", () => {
  const kubeConfig = (cluster, user, namespace?) => ({
    getCurrentContext: () => "x",
    getContextObject: (name) => (name === "x" ? { name, cluster: "c", user: "u", namespace } : null),
    getCurrentCluster: () => cluster,
    getCurrentUser: () => user,
  });

  test("keeps its cluster and user", async () => {
    const cluster = {
      ...at(1),
      caData: base64(authority.cert),
      skipTLSVerify: false,
      tlsServerName: "api.test",
    };
    const user = {
      certData: base64(pair.cert),
      keyData: base64(pair.key),
      exec: null,
      impersonateUser: "bo",
    };
    expect(await resolveConfig(kubeConfig(cluster, user, "team"))).toMatchObject({
      ...at(1),
      namespace: "team",
      ca: authority.cert,
      tlsServerName: "api.test",
      user: { ...pair, impersonate: { user: "bo" } },
    });
  });

  test("keeps a pod's token as a file, so that it is reread", async () => {
    const box = await podSandbox();
    const [caFile, tokenFile] = [box.path("pod/ca.crt"), box.path("pod/token")];
    const user = { authProvider: { name: "tokenFile", config: { tokenFile } } };
    expect(await resolveConfig(kubeConfig({ ...at(1), caFile }, user, "ops\n"))).toEqual({
      ...at(1),
      namespace: "ops",
      caFile,
      user: { tokenFile },
    });
  });

  test("is refused while empty", async () => {
    await expect(resolveConfig(kubeConfig(null, null))).rejects.toThrow("has no current cluster");
  });
});
