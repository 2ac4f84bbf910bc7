import { isatty } from "node:tty";
import type { Clock } from "../../core/clock.js";
import { type Config, ConfigError, type ExecPlugin } from "../config.js";
import type { Field } from "../field.js";
import { decodeText } from "../files.js";
import { bearer } from "./headers.js";
import { parseYaml } from "../yaml.js";
import { type KeyPair, parseKeyPair } from "./pem.js";
import { runPlugin } from "./run-plugin.js";

export interface ExecCredential {
  readonly authorization: string | undefined;
  readonly keyPair: KeyPair | undefined;
  /** Wall time in milliseconds. */
  readonly expiresAt: number;
}

const timestamp = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;

/** Asks a plugin for a credential. `cluster.ca` is the authority in use, wherever it came from. */
export async function fetchExecCredential(
  plugin: ExecPlugin,
  cluster: Config,
  options: { clock: Clock; signal: AbortSignal },
): Promise<ExecCredential> {
  const interactive = plugin.interactiveMode !== "Never" && isatty(0);
  if (plugin.interactiveMode === "Always" && !interactive) {
    throw new ConfigError(
      `The exec plugin ${plugin.command} has interactiveMode Always, but standard input is not a terminal. ` +
        "Run from a terminal, or use credentials that need none.",
    );
  }
  const spec = { cluster: plugin.provideClusterInfo ? clusterInfo(plugin, cluster) : undefined, interactive };
  const info = JSON.stringify({ kind: "ExecCredential", apiVersion: plugin.apiVersion, spec });
  const output = await runPlugin(plugin, { ...options, info, interactive });
  try {
    return readOutput(await parseYaml(decodeText(output, "stdout"), "stdout"), plugin);
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    throw new ConfigError(
      `The exec plugin ${plugin.command} printed no valid ExecCredential. ${error.message}`,
    );
  }
}

function clusterInfo(plugin: ExecPlugin, cluster: Config) {
  return {
    server: cluster.server,
    "tls-server-name": cluster.tlsServerName,
    "insecure-skip-tls-verify": cluster.insecureSkipTlsVerify || undefined,
    "certificate-authority-data": cluster.ca && Buffer.from(cluster.ca).toString("base64"),
    "proxy-url": cluster.proxyUrl,
    "disable-compression": cluster.disableCompression || undefined,
    config: plugin.clusterConfig ?? null,
  };
}

function readOutput(root: Field, { apiVersion }: ExecPlugin): ExecCredential {
  const [version, kind, status] = [root.get("apiVersion"), root.get("kind"), root.get("status")];
  if (version.text() !== apiVersion)
    version.fail(`must be ${apiVersion}, as configured. Make the two agree.`);
  if ((kind.text() ?? "ExecCredential") !== "ExecCredential") kind.fail("must be ExecCredential.");

  const [token, cert, key] = [
    status.get("token"),
    status.get("clientCertificateData"),
    status.get("clientKeyData"),
  ];
  const pair = { cert: cert.text() ?? "", key: key.text() ?? "" };
  const hasPair = Boolean(pair.cert || pair.key);
  const tokenText = token.text();
  if (!tokenText && !hasPair) status.fail("must have a token, or clientCertificateData and clientKeyData.");
  return {
    authorization: tokenText && bearer(tokenText, token.label),
    keyPair: hasPair ? parseKeyPair(pair, { cert: cert.label, key: key.label }) : undefined,
    expiresAt: readExpiry(status.get("expirationTimestamp")),
  };
}

function readExpiry(field: Field): number {
  const text = field.text();
  if (!text) return Infinity;
  const time = timestamp.test(text) ? Date.parse(text) : NaN;
  if (Number.isNaN(time)) field.fail("must be an RFC 3339 time, such as 2030-01-01T00:00:00Z.");
  // Go's zero time, in the year 1, stands for none.
  return text.startsWith("0001-") ? Infinity : time;
}
