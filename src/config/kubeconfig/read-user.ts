import { resolve, sep } from "node:path";
import type { ExecPlugin, Impersonation, User } from "../config.js";
import { expiryOf } from "../credentials/token-expiry.js";
import type { Field } from "../field.js";
import { byName, type Entry } from "./kubeconfig.js";

const execGroup = "client.authentication.k8s.io";
const interactiveModes = ["Never", "IfAvailable", "Always"] as const;

const providerReplacements = new Map([
  ["gcp", "gke-gcloud-auth-plugin, which `gcloud container clusters get-credentials` sets up"],
  ["azure", "kubelogin, which `kubelogin convert-kubeconfig` sets up"],
  ["oidc", "kubelogin (`kubectl oidc-login`)"],
  ["openstack", "client-keystone-auth"],
]);

function readPath({ body, folder }: Entry, key: string): string | undefined {
  const path = body.get(key).text();
  return path && resolve(folder, path);
}

/** Reads a pair of fields such as `client-key` and `client-key-data`. */
export function readDataOrPath(entry: Entry, key: string) {
  const [dataField, pathField] = [entry.body.get(`${key}-data`), entry.body.get(key)];
  const [data, path] = [dataField.data(), readPath(entry, key)];
  if (data && path) pathField.fail(`is set together with ${key}-data. Keep one of them.`);
  return { data, path, field: data ? dataField : pathField };
}

export function readImpersonation(user: Field): Impersonation | undefined {
  const name = user.get("as").text();
  const uid = user.get("as-uid").text();
  const groups = user.get("as-groups").texts();
  const extra = user.get("as-user-extra").entries();
  if (name) {
    return {
      user: name,
      uid,
      groups,
      extra: Object.fromEntries(extra.map(([key, list]) => [key, list.texts()])),
    };
  }
  if (!uid && groups.length === 0 && extra.length === 0) return undefined;
  return user.fail('impersonates a uid, groups or extras without a user. Add "as".');
}

/** How a kubeconfig's user authenticates. */
export function readUser(entry: Entry, cluster: Field): User {
  const { body } = entry;
  const [token, tokenFile] = [body.get("token").text(), readPath(entry, "tokenFile")];
  const [username, password] = [body.get("username").text(), body.get("password").text()];
  if ((token && (username ?? password)) || (tokenFile && username)) {
    body.fail("has both a token and a username or password. Keep one of them.");
  }
  const cert = readDataOrPath(entry, "client-certificate");
  const key = (cert.data ?? cert.path) ? readDataOrPath(entry, "client-key") : undefined;
  if (key && !key.data && !key.path) cert.field.fail("has no key. Add client-key or client-key-data.");

  const exec = body.get("exec").value === undefined ? undefined : readExec(entry, cluster);
  const provider = body.get("auth-provider");
  if (exec && provider.value !== undefined) provider.fail("is set together with exec. Remove auth-provider.");
  return {
    token: provider.value === undefined ? token : readProviderToken(provider, token),
    tokenFile,
    username,
    password,
    cert: cert.data,
    certFile: cert.path,
    key: key?.data,
    keyFile: key?.path,
    exec,
  };
}

export function checkExecVersion(field: Field): string {
  const apiVersion = field.text();
  if (apiVersion === `${execGroup}/v1` || apiVersion === `${execGroup}/v1beta1`) return apiVersion;
  return field.fail(`must be ${execGroup}/v1 or ${execGroup}/v1beta1. Update the plugin and this entry.`);
}

export function readInteractiveMode(field: Field): ExecPlugin["interactiveMode"] {
  if (!field.text()) return undefined;
  const mode = interactiveModes.find((name) => name === field.text());
  return mode ?? field.fail(`must be one of ${interactiveModes.join(", ")}.`);
}

function readExec({ body, folder }: Entry, cluster: Field): ExecPlugin {
  const exec = body.get("exec");
  const command = exec.get("command").text() ?? exec.fail('has no command. Add "command".');
  const apiVersion = checkExecVersion(exec.get("apiVersion"));
  const interactiveMode = readInteractiveMode(exec.get("interactiveMode"));
  if (!interactiveMode && apiVersion.endsWith("/v1")) {
    exec.fail(`needs an interactiveMode. Add one of ${interactiveModes.join(", ")}.`);
  }
  const variable = (item: Field): [string, string] => [
    item.get("name").text() ?? item.fail('has no name. Add "name".'),
    item.get("value").text() ?? "",
  ];
  return {
    apiVersion,
    command: command.includes(sep) ? resolve(folder, command) : command,
    args: exec.get("args").texts(),
    env: Object.fromEntries(exec.get("env").items().map(variable)),
    installHint: exec.get("installHint").text(),
    interactiveMode,
    provideClusterInfo: exec.get("provideClusterInfo").flag(),
    clusterConfig: byName(cluster.get("extensions"), "extension").get(`${execGroup}/exec`)?.value,
  };
}

/** Only `oidc` is left in kubectl. Refreshing its token means rewriting the kubeconfig, which we never do. */
function readProviderToken(provider: Field, staticToken: string | undefined): string {
  const name = provider.get("name").text() ?? "";
  const remedy = `Replace it with an exec plugin: ${providerReplacements.get(name) ?? "see its vendor's manual"}.`;
  if (name !== "oidc") return provider.fail(`"${name}" is not supported. ${remedy}`);
  const token = provider.get("config").get("id-token").text();
  if (staticToken) return staticToken;
  if (token && (expiryOf(token)?.getTime() ?? 0) > Date.now()) return token;
  return provider.fail(
    `"oidc" has no id-token that is still valid, and keelson does not refresh one. ${remedy} ` +
      "For a short run, any kubectl call to this cluster stores a new token.",
  );
}
