import { isRecord, type JsonObject } from "../../core/json.js";
import { type Config, ConfigError, type KubeConfigLike } from "../config.js";
import { Field } from "../field.js";
import { configFromEntries } from "./from-entries.js";

export function isKubeConfigLike(source: unknown): source is KubeConfigLike {
  return isRecord(source) && typeof source.getCurrentCluster === "function";
}

function record(value: unknown): JsonObject {
  return isRecord(value) ? value : {};
}

/** In that library a file wins over inline data. */
function pemFields(name: string, file: unknown, data: unknown): JsonObject {
  return file ? { [name]: file } : { [`${name}-data`]: data };
}

/** Puts the library's renamed fields back as a kubeconfig has them, settling conflicts as it does. */
export function configFromClientNode(source: KubeConfigLike): Promise<Config> {
  const place = "The KubeConfig";
  const cluster = source.getCurrentCluster();
  if (!isRecord(cluster)) {
    throw new ConfigError(`${place} has no current cluster. Load it first, and set its current context.`);
  }
  const user = record(source.getCurrentUser());
  const providerConfig = record(record(user.authProvider).config);
  const exec = user.exec ?? providerConfig.exec;
  const root = new Field(
    {
      context: source.getContextObject(source.getCurrentContext()),
      cluster: {
        server: cluster.server,
        "tls-server-name": cluster.tlsServerName,
        "proxy-url": cluster.proxyUrl,
        "insecure-skip-tls-verify": cluster.skipTLSVerify,
        ...(cluster.skipTLSVerify ? {} : pemFields("certificate-authority", cluster.caFile, cluster.caData)),
      },
      user: {
        token: user.token,
        // This is how loadFromCluster() names the pod's token.
        tokenFile: providerConfig.tokenFile,
        username: user.username,
        password: user.password,
        as: user.impersonateUser,
        ...pemFields("client-certificate", user.certFile, user.certData),
        ...pemFields("client-key", user.keyFile, user.keyData),
        exec: isRecord(exec)
          ? { apiVersion: "client.authentication.k8s.io/v1beta1", interactiveMode: "IfAvailable", ...exec }
          : undefined,
        "auth-provider": exec || providerConfig.tokenFile ? undefined : user.authProvider,
      },
    },
    place,
  );
  const entry = (key: string) => ({ body: root.get(key), folder: "." });
  const namespace = root.get("context").get("namespace").text()?.trim() || "default";
  return configFromEntries(entry("cluster"), entry("user"), namespace);
}
