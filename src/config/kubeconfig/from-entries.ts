import { conceal } from "../conceal.js";
import type { Config, User } from "../config.js";
import { impersonationHeaders } from "../credentials/headers.js";
import type { Entry } from "./kubeconfig.js";
import { readAuthorities, readAuthorization, readKeyPair } from "../credentials/material.js";
import { parseProxyUrl } from "../proxy.js";
import { readDataOrPath, readImpersonation, readUser } from "./read-user.js";
import { parseServer } from "../server-url.js";

/** Turns a kubeconfig's cluster and user into a Config. Files are tried now, while a failure has a place. */
export async function configFromEntries(
  cluster: Entry,
  user: Entry | undefined,
  namespace: string,
): Promise<Config> {
  const { server, login } = parseServer(cluster.body.get("server"));
  const proxy = cluster.body.get("proxy-url");
  const proxyUrl = proxy.text();
  if (proxyUrl) parseProxyUrl(proxyUrl, proxy.label);
  const impersonate = user && readImpersonation(user.body);
  await user?.body.blame(() => impersonationHeaders(impersonate));

  // Like kubectl, send the user's credentials only over TLS.
  const isTls = server.startsWith("https:");
  const trust = isTls ? await readTrust(cluster) : {};
  const credentials = isTls && user ? await readWorkingUser(user, cluster) : {};
  const who: User = {
    ...credentials,
    ...(login && { token: undefined, tokenFile: undefined, ...login }),
    impersonate,
  };
  return conceal({
    server,
    namespace,
    ...trust,
    proxyUrl,
    disableCompression: cluster.body.get("disable-compression").flag(),
    user: Object.values(who).some(Boolean) ? who : undefined,
  });
}

async function readTrust(cluster: Entry): Promise<Partial<Config>> {
  const { data: ca, path: caFile, field } = readDataOrPath(cluster, "certificate-authority");
  const insecure = cluster.body.get("insecure-skip-tls-verify");
  if (insecure.flag() && (ca ?? caFile)) {
    insecure.fail("is set together with a certificate authority. Keep one of them.");
  }
  await field.blame(() => readAuthorities({ ca, caFile }));
  const tlsServerName = cluster.body.get("tls-server-name").text();
  return { ca, caFile, tlsServerName, insecureSkipTlsVerify: insecure.flag() };
}

async function readWorkingUser(entry: Entry, cluster: Entry): Promise<User> {
  const user = readUser(entry, cluster.body);
  await entry.body.get(user.token ? "token" : "tokenFile").blame(() => readAuthorization(user));
  await readDataOrPath(entry, "client-certificate").field.blame(() => readKeyPair(user));
  return user;
}
