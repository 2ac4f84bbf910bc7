// What a kubeconfig may not do when somebody else wrote it. Whoever adds a field to the readers beside this file must
// decide here whether it reaches beyond the text.
import { UsageError } from "../../core/errors.js";
import type { Field } from "../field.js";
import { parseServer } from "../server-url.js";
import type { ContextEntries } from "./context.js";

/**
 * The unsafe fields that a kubeconfig may use, or `true` for all. Trust one only if its author may do what it allows.
 *
 * `exec` runs any program as your process, and `auth-provider` names a login plugin. `tokenFile`, `client-certificate`
 * and `client-key` can present your own credentials to any server, and `certificate-authority` opens any file.
 * `proxy-url` chooses a proxy for your process, and `insecure-skip-tls-verify` lets any server pass for the cluster.
 * `as` covers all impersonation. `http` allows a plain HTTP server, and so reaches services that trust your process for
 * where it runs.
 *
 * Relative paths in trusted fields start from the working directory. Unless this is `true`, the text may have 256 KiB,
 * 200 levels, and 10,000 each of YAML tokens, values and backslashes. Its `server` may have 2,048 characters, and its
 * client key 8 KiB of RSA, ECDSA or Ed25519.
 */
export type Trust =
  | boolean
  | readonly (
      | "exec"
      | "auth-provider"
      | "tokenFile"
      | "client-certificate"
      | "client-key"
      | "certificate-authority"
      | "proxy-url"
      | "insecure-skip-tls-verify"
      | "as"
      | "http"
    )[];

type Unsafe = Exclude<Trust, boolean>[number];

/** Parsing blocks the process, so a stranger gets far less of it than a file does. A usual kubeconfig has 6 KiB and 150 tokens. */
export const untrustedLimits = { bytes: 256 * 1024, tokens: 10_000, serverLength: 2048, keyBytes: 8 * 1024 };

const inlineLogin = "Use token, or client-certificate-data and client-key-data";
const readsFile = "it reads a file of this process";

const hazards: Record<Unsafe, { readonly harm: string; readonly remedy: string }> = {
  exec: { harm: "it runs a program", remedy: inlineLogin },
  "auth-provider": { harm: "it names a login plugin", remedy: inlineLogin },
  tokenFile: { harm: readsFile, remedy: "Use token" },
  "client-certificate": { harm: readsFile, remedy: "Use client-certificate-data" },
  "client-key": { harm: readsFile, remedy: "Use client-key-data" },
  "certificate-authority": { harm: readsFile, remedy: "Use certificate-authority-data" },
  "proxy-url": { harm: "it chooses the proxy that this process connects to", remedy: "Remove it" },
  "insecure-skip-tls-verify": {
    harm: "it lets any server pass for the cluster",
    remedy: "Use certificate-authority-data",
  },
  as: { harm: "it asks to act as another user", remedy: "Use that user's own credentials" },
  http: {
    harm: "plain HTTP reaches services that trust this process for where it runs",
    remedy: "Begin it with https://",
  },
};

const clusterFields = ["certificate-authority", "proxy-url", "insecure-skip-tls-verify"] as const;
const userFields = ["exec", "auth-provider", "tokenFile", "client-certificate", "client-key"] as const;
const impersonationFields = ["as", "as-uid", "as-groups", "as-user-extra"];

export function checkTrust(where: string, trust: unknown): void {
  if (trust === undefined || typeof trust === "boolean") return;
  const names = Object.keys(hazards);
  if (Array.isArray(trust) && trust.every((name) => names.includes(name as string))) return;
  throw new UsageError(`${where}: trust must be true, or an array with some of: ${names.join(", ")}.`);
}

/** Throws for the first unsafe field that is not trusted. It opens no file. */
export function refuseUntrusted({ cluster, user }: ContextEntries, trusted: readonly Unsafe[]): void {
  const refuse = (field: Field | undefined, name: Unsafe) => {
    if (!field || !isSet(field) || trusted.includes(name)) return;
    const { harm, remedy } = hazards[name];
    field.fail(
      `is not allowed in an untrusted kubeconfig, because ${harm}. ` +
        `${remedy}, or add "${name}" to the trust option if you trust whoever can write this kubeconfig.`,
    );
  };
  for (const name of userFields) refuse(user?.body.get(name), name);
  for (const name of impersonationFields) refuse(user?.body.get(name), "as");
  for (const name of clusterFields) refuse(cluster.body.get(name), name);

  // The time to parse a host name or a private key grows much faster than its length.
  const { serverLength, keyBytes } = untrustedLimits;
  const [server, key] = [cluster.body.get("server"), user?.body.get("client-key-data")];
  if ((server.text()?.length ?? 0) > serverLength) {
    server.fail(`is over the limit of ${serverLength} characters. Write only the API server's address.`);
  }
  const pem = key?.data() ?? "";
  if (pem.length > keyBytes)
    key?.fail(`is over the limit of ${keyBytes / 1024} KiB. Put only the one key there.`);
  if (pem && !isUsualKey(pem))
    key?.fail("must hold one RSA, ECDSA or Ed25519 key, as PEM without a passphrase.");
  if (!parseServer(server).server.startsWith("https:")) refuse(server, "http");
}

/** How the DER of each accepted key begins, in hex: a sequence, its version, and what follows that. */
const keyShapes = [
  /^30(?:[0-7].|81..|82....)020100(?:300d06092a864886f70d010101|30[01].06072a8648ce3d020106|300506032b6570)/, // PKCS #8
  /^30(?:[0-7].|81..|82....)02010104/, // SEC 1
  /^30(?:[0-7].|81..|82....)02010002/, // PKCS #1
];

/** OpenSSL computes with a DSA or Diffie-Hellman key as it reads it, at a cost that is cubic in its length. */
function isUsualKey(pem: string): boolean {
  const [, ...blocks] = pem.split("-----BEGIN ");
  const [block = "", ...others] = blocks.filter((text) => !/^(CERTIFICATE|EC PARAMETERS)-/.test(text));
  const [, body = ""] = /^(?:RSA |EC )?PRIVATE KEY-----([\s\dA-Za-z+/=]*)-----END /.exec(block) ?? [];
  const der = Buffer.from(body, "base64").toString("hex");
  return others.length === 0 && keyShapes.some((shape) => shape.test(der));
}

/** Tools write unused fields with empty values, which have no effect. */
function isSet({ value }: Field): boolean {
  return typeof value === "object" && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}
