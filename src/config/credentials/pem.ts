import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import { ConfigError } from "../config.js";

export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** The certificates that parse. Go skips the others, where OpenSSL would stop at the first. */
function certificatesIn(pem: string): X509Certificate[] {
  const blocks = pem.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [];
  return blocks.flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });
}

/** Whether the text stops inside a block, as a file does while it is being written. */
export function isCutShort(pem: string): boolean {
  const afterLastBlock = pem.split(/-----END [A-Z\d ]+-----/).at(-1) ?? "";
  return /^-/m.test(afterLastBlock);
}

export function parseCertificates(pem: string, source: string): string {
  const certificates = certificatesIn(pem);
  if (certificates.length > 0) return certificates.map((certificate) => certificate.toString()).join("");
  throw new ConfigError(`${source} holds no certificate. It needs a whole PEM block, "BEGIN CERTIFICATE".`);
}

export function parseKeyPair({ cert, key }: KeyPair, sources: KeyPair): KeyPair {
  const chain = parseCertificates(cert, sources.cert);
  if (new X509Certificate(chain).checkPrivateKey(parseKey(key, sources.key))) return { cert: chain, key };
  throw new ConfigError(
    `${sources.key} is not the key of ${sources.cert}. Use a pair that was issued together.`,
  );
}

function parseKey(pem: string, source: string): KeyObject {
  try {
    return createPrivateKey(pem);
  } catch {
    throw new ConfigError(
      `${source} holds no private key. It needs a whole PEM block, without a passphrase.`,
    );
  }
}
