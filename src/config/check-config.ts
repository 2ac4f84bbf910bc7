import { checkOptions } from "../core/options.js";
import { conceal } from "./conceal.js";
import type { Config } from "./config.js";
import { Field } from "./field.js";
import { parseProxyUrl } from "./proxy.js";
import { checkExecVersion, readInteractiveMode } from "./kubeconfig/read-user.js";
import { parseServer } from "./server-url.js";

type Check = (field: Field) => unknown;

const text: Check = (field) => field.text();
const texts: Check = (field) => field.texts();
const flag: Check = (field) => field.flag();
const required: Check = (field) => field.text() ?? field.fail("is missing. Add it.");

function mapOf(check: Check): Check {
  return (field) => field.entries().map(([, member]) => check(member));
}

function objectOf(checks: Record<string, Check>): Check {
  return (field) => {
    if (field.value === undefined) return;
    checkOptions(field.label, field.value, Object.keys(checks));
    for (const [key, check] of Object.entries(checks)) check(field.get(key));
  };
}

function checkUser(field: Field): void {
  const exec = objectOf({
    apiVersion: checkExecVersion,
    command: required,
    args: texts,
    env: mapOf(text),
    installHint: text,
    interactiveMode: readInteractiveMode,
    provideClusterInfo: flag,
    clusterConfig: ({ value }) => value,
  });
  objectOf({
    token: text,
    tokenFile: text,
    cert: text,
    certFile: text,
    key: text,
    keyFile: text,
    username: text,
    password: text,
    exec,
    impersonate: objectOf({ user: required, uid: text, groups: texts, extra: mapOf(texts) }),
  })(field);
}

/** Checks a Config that a program made or changed. A misspelt `token` would otherwise mean anonymous. */
export function checkConfig(config: Config): Config {
  const root = new Field(config, "Client", undefined, "config");
  objectOf({
    server: text,
    namespace: text,
    ca: text,
    caFile: text,
    tlsServerName: text,
    insecureSkipTlsVerify: flag,
    proxyUrl: text,
    disableCompression: flag,
    user: checkUser,
  })(root);
  const { server, login } = parseServer(root.get("server"));
  if (login || !config.server.includes("://")) {
    root
      .get("server")
      .fail("must begin with https:// or http://, and hold no credentials. Put those in user.");
  }
  if (config.proxyUrl) parseProxyUrl(config.proxyUrl, root.get("proxyUrl").label);
  return conceal({ ...config, server, namespace: config.namespace || "default" });
}
