// Which certificates a connection accepts. The aim is kubectl's verdict, from which Node's defaults differ.
import { X509Certificate } from "node:crypto";
import { isIP, isIPv6 } from "node:net";
import tls, { checkServerIdentity, type ConnectionOptions, type PeerCertificate } from "node:tls";

/** The TLS options that verify a peer's name or address. Without `ca`, the machine's authorities are trusted. */
export function trusting(name: string, ca: string | undefined): ConnectionOptions {
  const authorities = ca ?? machineAuthorities();
  return {
    // Go trusts each authority that it is given, where OpenSSL would also demand the root above it.
    ...(authorities && { ca: authorities, allowPartialTrustChain: true }),
    // SNI has no place for an IP address.
    ...(isIP(name) ? {} : { servername: name }),
    checkServerIdentity: (_, certificate) => {
      const mismatch = checkServerIdentity(name, certificate);
      return mismatch && !hasIpv6Address(certificate, name) ? mismatch : undefined;
    },
  };
}

/** kubectl trusts the cluster's authority for an HTTPS proxy too. keelson adds it to the machine's. */
export function proxyAuthorities(ca: string | undefined): string | undefined {
  return ca && [ca, ...(machineAuthorities() ?? tls.rootCertificates)].join("\n");
}

/** What Node trusts and what the system does. Before Node 22.15 neither can be read, and Node's default applies. */
function machineAuthorities(): string[] | undefined {
  const { getCACertificates } = tls as { getCACertificates?: (store: string) => string[] };
  return getCACertificates && [...new Set([...getCACertificates("default"), ...getCACertificates("system")])];
}

/** Node 22.23 and 24.18 overlook a certificate's IPv6 addresses. No certificate holds one with a zone. */
function hasIpv6Address({ raw }: PeerCertificate, name: string): boolean {
  return isIPv6(name) && !name.includes("%") && new X509Certificate(raw).checkIP(name) !== undefined;
}
