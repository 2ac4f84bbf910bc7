import { KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const dayMs = 86_400_000;

async function sign(subject, extensions, issuer?) {
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const certificate = await x509.X509CertificateGenerator.create(
    {
      subject,
      issuer: issuer?.subject ?? subject,
      notBefore: new Date(Date.now() - dayMs),
      notAfter: new Date(Date.now() + dayMs),
      signingAlgorithm: algorithm,
      publicKey: keys.publicKey,
      signingKey: issuer?.privateKey ?? keys.privateKey,
      extensions,
    },
    webcrypto,
  );
  return { subject, privateKey: keys.privateKey, cert: `${certificate.toString("pem")}\n` };
}

/** A certificate authority. `issue` gives `{ cert, key }` as PEM text, for a client or for the given hosts. */
export async function makeAuthority(name = "test-ca", parent?) {
  const constraints = new x509.BasicConstraintsExtension(true, undefined, true);
  const authority = await sign(`CN=${name}`, [constraints], parent);
  return {
    cert: authority.cert,
    intermediate: (childName) => makeAuthority(childName, authority),
    async issue(commonName, hosts = []) {
      const names = hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }));
      const extensions = names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : [];
      const { cert, privateKey } = await sign(`CN=${commonName}`, extensions, authority);
      return { cert, key: KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" }).toString() };
    },
  };
}
