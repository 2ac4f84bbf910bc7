import { readFile } from "node:fs/promises";
import { type Config, ConfigError, type ConfigSource } from "./config.js";

export interface LoadConfigOptions {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

type Entries = ({ name: string } & Record<string, Record<string, string | undefined> | undefined>)[];

export async function loadConfig(options: LoadConfigOptions = {}): Promise<Config> {
  const path = options.kubeconfig ?? process.env.KUBECONFIG;
  if (!path) throw new ConfigError("No kubeconfig was named.");
  const { parse } = await import("yaml");
  const file = parse(await readFile(path, "utf8")) as Record<string, Entries | undefined> & {
    "current-context"?: string;
  };
  const find = (kind: string, name: unknown) => file[`${kind}s`]?.find((e) => e.name === name)?.[kind] ?? {};
  const context = find("context", options.context ?? file["current-context"]);
  const [cluster, user] = [find("cluster", context.cluster), find("user", context.user)];
  const decode = (data: string | undefined) => data && Buffer.from(data, "base64").toString();
  if (!cluster.server) throw new ConfigError(`${path} names no server.`);
  return {
    server: cluster.server,
    namespace: context.namespace ?? "default",
    ca: decode(cluster["certificate-authority-data"]),
    caFile: cluster["certificate-authority"],
    insecureSkipTlsVerify: Boolean(cluster["insecure-skip-tls-verify"]),
    user: {
      token: user.token,
      cert: decode(user["client-certificate-data"]),
      certFile: user["client-certificate"],
      key: decode(user["client-key-data"]),
      keyFile: user["client-key"],
    },
  };
}

export async function resolveConfig(source: ConfigSource | undefined): Promise<Config> {
  if (source === undefined) return loadConfig();
  if ("server" in source) return source;
  throw new ConfigError("config is not a Config.");
}
