import { KeyObject, webcrypto } from "node:crypto";
import { systemClock } from "../../core/clock.js";

const dayMs = 24 * 60 * 60 * 1000;

/** A self-signed certificate for 127.0.0.1, and its key, as PEM text. */
export async function loopbackCertificate(): Promise<{ cert: string; key: string }> {
  const x509 = await import("@peculiar/x509");
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const now = systemClock.date().getTime();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned(
    {
      name: "CN=keelson-relay",
      notBefore: new Date(now - dayMs),
      notAfter: new Date(now + 365 * dayMs),
      signingAlgorithm: algorithm,
      keys,
      extensions: [new x509.SubjectAlternativeNameExtension([{ type: "ip", value: "127.0.0.1" }])],
    },
    webcrypto,
  );
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  return { cert: certificate.toString("pem"), key };
}
