import { isIP } from "node:net";
import { UsageError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import { checkNumber, checkOptions } from "../core/options.js";
import type { CertificateFiles } from "./certificates/files.js";
import type { SelfIssuedCertificates } from "./certificates/self-issued.js";
import { checkWebhooks, type Webhook } from "./webhook.js";

/** The options of `webhookServer`. */
export interface WebhookServerOptions {
  /** The webhooks, each of which is served at its `path`. */
  readonly webhooks: readonly Webhook[];
  /** The port to listen on. With 0 a free one is picked, which `server.url` tells. Default: 9443. */
  readonly port?: number | undefined;
  /** The address to listen on. In a Pod, give `"0.0.0.0"`. Default: `"127.0.0.1"`. */
  readonly host?: string | undefined;
  /**
   * Files, which are reloaded, or the name under which keelson issues, shares, rotates and injects its own.
   * Default: one for loopback, kept in memory, which suits `register`.
   */
  readonly certificates?: CertificateFiles | SelfIssuedCertificates | undefined;
  /**
   * Accepts only callers with a certificate from this CA, which is read once. Default: anyone may call, and so make
   * up `ctx.user`.
   */
  readonly clientCaFile?: string | undefined;
}

export function checkServerOptions(options: WebhookServerOptions): void {
  const where = "webhookServer";
  checkOptions(where, options, ["webhooks", "port", "host", "certificates", "clientCaFile"]);
  checkWebhooks(where, options.webhooks);
  checkNumber(where, "port", options.port, { integer: true });
  if ((options.port ?? 0) > 65_535) throw new UsageError(`${where}: port must be at most 65535.`);
  // Node takes an empty host for every interface.
  checkText("host", options.host ?? "default");
  checkText("clientCaFile", options.clientCaFile ?? "none");

  const certificates: unknown = options.certificates;
  if (certificates === undefined) return;
  if (!isRecord(certificates)) {
    throw new UsageError(`${where}: certificates must be { certFile, keyFile } or { name }.`);
  }
  if ("certFile" in certificates || "keyFile" in certificates) {
    checkOptions(`${where}: certificates`, certificates, ["certFile", "keyFile"]);
    checkText("certificates.certFile", certificates.certFile);
    checkText("certificates.keyFile", certificates.keyFile);
    return;
  }
  checkOptions(`${where}: certificates`, certificates, ["name", "namespace", "hosts", "locate"]);
  const { name, namespace = "default", hosts = ["default"] } = certificates;
  checkText("certificates.name", name);
  checkText("certificates.namespace", namespace);
  const isHost = (host: unknown) =>
    typeof host === "string" && (isIP(host) > 0 || /^\w[\w.-]*\w$/.test(host));
  if (!Array.isArray(hosts) || hosts.length === 0 || !hosts.every(isHost)) {
    throw new UsageError(`${where}: certificates.hosts must list DNS names or IP addresses, without ports.`);
  }
}

function checkText(name: string, value: unknown): void {
  if (typeof value !== "string" || !value)
    throw new UsageError(`webhookServer: ${name} must be a non-empty string.`);
}
