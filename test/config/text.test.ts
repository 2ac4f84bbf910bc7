import { generateKeyPairSync } from "node:crypto";
import { inspect } from "node:util";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { makeAuthority } from "../support/certificates.js";
import { base64, execV1, kubeconfig, sandbox } from "./support.js";

const server = "https://127.0.0.1:6443";
const textOf = (cluster = {}, user = {}, context = {}) =>
  stringify(kubeconfig({ server, ...cluster }, user, context));
const load = async (options) => (await sandbox()).load(options);
const exec = { apiVersion: execV1, command: "plugin", interactiveMode: "Never" };

test("inline values are read, and empty unsafe fields are passed over", async () => {
  const authority = await makeAuthority();
  const { cert, key } = await authority.issue("alice");
  const text = textOf(
    { "certificate-authority-data": base64(authority.cert), "insecure-skip-tls-verify": false },
    { "client-certificate-data": base64(cert), "client-key-data": base64(key), exec: null, "as-groups": [] },
    { namespace: "team" },
  );
  expect(await load({ text })).toEqual({
    server,
    namespace: "team",
    ca: authority.cert,
    user: { cert, key },
  });
});

test("a text takes nothing from the pod", async () => {
  const box = await sandbox();
  await box.write("pod/token", "ours");
  const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: "1", POD_NAMESPACE: "ours" };
  expect(await box.load({ text: textOf() }, env)).toEqual({ server, namespace: "default" });
  await expect(box.load({ text: "" }, env)).rejects.toThrow("has no current-context");
  await expect(box.load({ text: undefined }, env)).rejects.toThrow("text is undefined");
});

test.each([
  ["exec", "exec", {}, { exec }],
  ["auth-provider", "auth-provider", {}, { "auth-provider": { name: "oidc" } }],
  ["tokenFile", "tokenFile", {}, { token: "t", tokenFile: "no-such-file" }],
  ["client-certificate", "client-certificate", {}, { "client-certificate": "no-such-file" }],
  ["client-key", "client-key", {}, { "client-key": "no-such-file" }],
  ["certificate-authority", "certificate-authority", { "certificate-authority": "no-such-file" }, {}],
  ["proxy-url", "proxy-url", { "proxy-url": "http://127.0.0.1:1" }, {}],
  ["insecure-skip-tls-verify", "insecure-skip-tls-verify", { "insecure-skip-tls-verify": true }, {}],
  ["as", "as", {}, { as: "admin" }],
  ["as-groups", "as", {}, { "as-groups": ["admins"] }],
  ["server", "http", { server: "http://127.0.0.1:1" }, {}],
  ["server", "http", { server: "127.0.0.1:1" }, {}],
])("%s is refused by name unless %s is trusted", async (field, name, cluster, user) => {
  const text = textOf(cluster, user);
  const refusal = new RegExp(`\\.${field} is not allowed .* add "${name}" to the trust option`);
  await expect(load({ text })).rejects.toThrow(refusal);
  await expect(load({ text, trust: [name === "as" ? "exec" : "as"] })).rejects.toThrow(refusal);
  for (const trust of [[name], true])
    expect(await load({ text, trust }).catch(String)).not.toEqual(expect.stringMatching(/not allowed/));
});

test("a trusted field works, and only the chosen context is judged", async () => {
  const file = kubeconfig({ server }, { exec });
  file.contexts.push({ name: "plain", context: { cluster: "c" } });
  const text = JSON.stringify(file);
  expect((await load({ text, trust: ["exec"] })).user.exec.command).toBe("plugin");
  expect(await load({ text, context: "plain" })).toEqual({ server, namespace: "default" });
});

test("a field that comes through a YAML merge is refused too", async () => {
  const text = `extra: &a { tokenFile: no-such-file }\n${textOf({}, { token: "t" }).replace("token: t", "<<: *a")}`;
  await expect(load({ text })).rejects.toThrow("tokenFile is not allowed");
});

test.each([
  { "current-context": "hush" },
  { "current-context": "other", contexts: [{ name: "hush" }] },
  { contexts: [{ name: "x", context: { cluster: "hush" } }] },
  { users: [{ name: "hush" }] },
  { users: [{ name: "hush" }, { name: "hush" }] },
  { users: [{ name: "u", user: { "auth-provider": { name: "hush" } } }] },
  { users: [{ name: "u", user: { token: "hush\nhush" } }] },
  { clusters: [{ name: "c", cluster: { server: "hush://hush" } }] },
])("an error quotes nothing of %j", async (change) => {
  const error = await load({ text: stringify({ ...kubeconfig({ server }), ...change }) }).catch(
    (thrown) => thrown,
  );
  expect(error.name).toBe("ConfigError");
  expect(inspect(error)).not.toContain("hush");
});

test("an untrusted text has tight limits", async () => {
  const aliases = Array.from({ length: 20 }, (_, at) => `k${at + 1}: &k${at + 1} [*k${at}, *k${at}]`);
  for (const [text, message] of [
    [`#${"x".repeat(300_000)}`, "over the limit of 256 KiB"],
    [`a: [${"1,".repeat(20_000)}]`, "over the limit of 10000 YAML tokens"],
    [`k0: &k0 x\n${aliases.join("\n")}`, "aliases expand to over 10000 values"],
    [`a: ${"[".repeat(300)}${"]".repeat(300)}`, "nested over 200 deep"],
    ["[".repeat(4900), "nested over 200 deep"],
    [`a: "${"\\q".repeat(20_000)}"`, "over the limit of 10000 backslashes"],
    ["- ".repeat(4900), "nested over 200 deep"],
    [textOf({ server: `https://${"a".repeat(3000)}` }), "over the limit of 2048 characters"],
    [textOf({}, { "client-key-data": base64("k".repeat(9000)) }), "over the limit of 8 KiB"],
  ]) {
    await expect(load({ text })).rejects.toThrow(message);
  }
  expect((await load({ text: `#${"x".repeat(300_000)}\n${textOf()}`, trust: true })).server).toBe(server);
});

test("a key that TLS cannot use is refused before it is parsed", async () => {
  const { cert, key } = await (await makeAuthority()).issue("alice");
  const withKey = (pem) =>
    load({ text: textOf({}, { "client-certificate-data": base64(cert), "client-key-data": base64(pem) }) });
  const pemOf = (algorithm, options, type = "pkcs8") =>
    generateKeyPairSync(algorithm, options).privateKey.export({ type, format: "pem" });
  const dsa = pemOf("dsa", { modulusLength: 1024 });
  for (const pem of [dsa, dsa + key, dsa.replaceAll("PRIVATE", "RSA PRIVATE")]) {
    await expect(withKey(pem)).rejects.toThrow("must hold one RSA, ECDSA or Ed25519 key");
  }
  for (const pem of [
    pemOf("rsa", { modulusLength: 1024 }),
    pemOf("rsa", { modulusLength: 1024 }, "pkcs1"),
    pemOf("ec", { namedCurve: "P-521" }),
    pemOf("ec", { namedCurve: "P-256" }, "sec1"),
    pemOf("ed25519"),
  ]) {
    await expect(withKey(pem)).rejects.toThrow("is not the key of");
  }
  expect((await withKey(cert + key)).user.cert).toBe(cert);
});

test.each([
  [{ text: Buffer.from("") }, "text must be a string"],
  [{ text: "", kubeconfig: "file" }, "not both"],
  [{ text: "", trust: ["token-file"] }, "trust must be true, or an array with some of: exec,"],
  [{ kubeconfig: "file", trust: [] }, "trust applies only to text"],
])("bad options are refused: %j", async (options, message) => {
  await expect(load(options)).rejects.toThrow(message);
});
