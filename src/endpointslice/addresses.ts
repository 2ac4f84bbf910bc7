import { isIPv4, isIPv6 } from "node:net";
import type { StoredPod, StoredService } from "./options.js";

export type Family = "IPv4" | "IPv6";

/** Unspecified, loopback and link-local addresses. One of them would make the server refuse the whole slice. */
const unpublishable = /^(0\.0\.0\.0$|127\.|169\.254\.|224\.0\.0\.|::1?$|fe[89ab][\da-f]:|ff[\da-f]2:)/;

export function familyOf(address: string): Family {
  return address.includes(":") ? "IPv6" : "IPv4";
}

export function familiesOf({ spec }: StoredService): Family[] {
  const both: Family[] = ["IPv4", "IPv6"];
  const named = both.filter((family) => spec?.ipFamilies?.includes(family));
  if (named.length > 0) return named;
  return spec?.clusterIP && spec.clusterIP !== "None" ? [familyOf(spec.clusterIP)] : both;
}

export function podIPs({ status }: StoredPod): string[] {
  return status?.podIPs?.map(({ ip }) => ip) ?? [];
}

/** The one spelling that the server takes, or `undefined` for what cannot be an endpoint's address. */
export function canonicalAddress(text: string): string | undefined {
  const address = isIPv4(text) ? text : respell(text);
  return address && !unpublishable.test(address) ? address : undefined;
}

function respell(text: string): string | undefined {
  // No address is this long, and the search below is quadratic.
  if (text.length > 256) return undefined;
  // Kubernetes reads leading zeros as decimal.
  const plain = text.replace(/(?<=^|[.:])0+(?=\d+\.)|(?<=\.)0+(?=\d)/g, "");
  if (isIPv4(plain)) return plain;
  if (!isIPv6(plain) || plain.includes("%")) return undefined;
  const address = new URL(`http://[${plain}]`).hostname.slice(1, -1);
  const mapped = /^::ffff:(\w+):(\w+)$/.exec(address);
  if (!mapped) return address;
  const words = mapped.slice(1).map((word) => parseInt(word, 16));
  return words.flatMap((word) => [word >> 8, word & 255]).join(".");
}
