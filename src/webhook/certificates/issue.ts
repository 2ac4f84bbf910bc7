import { KeyObject, randomUUID, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import type { KeyPair } from "./source.js";

const dayMs = 24 * 60 * 60 * 1000;
export const lifetimeMs = 365 * dayMs;

/** A self-signed server certificate, good for a year. It is its own trust anchor, and can sign nothing else. */
export async function issueCertificate(hosts: readonly string[], now: Date): Promise<KeyPair> {
  const x509 = await import("@peculiar/x509");
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const names = hosts.map((value) => ({ type: isIP(value) ? ("ip" as const) : ("dns" as const), value }));
  const certificate = await x509.X509CertificateGenerator.createSelfSigned(
    {
      // Verifiers find anchors by name, so two in one bundle must not share one.
      name: `CN=keelson-${randomUUID()}`,
      // The caller's clock may be behind ours.
      notBefore: new Date(now.getTime() - dayMs),
      notAfter: new Date(now.getTime() + lifetimeMs),
      signingAlgorithm: algorithm,
      keys,
      extensions: [
        new x509.SubjectAlternativeNameExtension(names),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      ],
    },
    webcrypto,
  );
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  return { cert: `${certificate.toString("pem")}\n`, key };
}
