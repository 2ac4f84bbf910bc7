import { stat } from "node:fs/promises";
import { join } from "node:path";
import { conceal } from "./conceal.js";
import type { Config, Environment } from "./config.js";
import { Field } from "./field.js";
import { mebibyte, readIfPresent } from "./files.js";
import { parseServer } from "./server-url.js";

export const serviceAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount";

async function isFile(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isFile() ?? false;
}

/** Why this process cannot act as a pod, or `undefined` if it can. */
export async function whyNotInCluster(env: Environment, folder: string): Promise<string | undefined> {
  if (!env.KUBERNETES_SERVICE_HOST || !env.KUBERNETES_SERVICE_PORT) {
    return "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not both set";
  }
  const token = join(folder, "token");
  return (await isFile(token)) ? undefined : `${token} is missing; is automountServiceAccountToken false?`;
}

export async function podNamespace(env: Environment, folder: string): Promise<string> {
  if (env.POD_NAMESPACE) return env.POD_NAMESPACE;
  return (await readIfPresent(join(folder, "namespace"), mebibyte))?.toString().trim() || "default";
}

export async function inClusterConfig(env: Environment, folder: string): Promise<Config> {
  const { KUBERNETES_SERVICE_HOST: host = "", KUBERNETES_SERVICE_PORT: port = "" } = env;
  const address = `https://${/^[^[].*:/.test(host) ? `[${host}]` : host}:${port}`;
  const variables = "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT";
  const caFile = join(folder, "ca.crt");
  return conceal({
    server: parseServer(new Field(address, variables, undefined, "their address")).server,
    namespace: await podNamespace(env, folder),
    caFile: (await isFile(caFile)) ? caFile : undefined,
    user: { tokenFile: join(folder, "token") },
  });
}
