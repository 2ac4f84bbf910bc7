import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { formatTime } from "../../core/clock.js";
import { UsageError } from "../../core/errors.js";
import type { ObjectOf } from "../../core/kind.js";
import { keyOf } from "../../core/refs.js";
import type { Secret } from "../../kinds/core.js";
import { issueCertificate, lifetimeMs } from "./issue.js";
import { isMatchingPair, type KeyPair } from "./source.js";

/** What replicas share. Other releases read and write it too, so its stored form must not change. */
export interface Keyring {
  /** Served. */
  readonly current: KeyPair;
  /** Trusted, and served once every API server has had time to hear of it. */
  readonly next?: KeyPair | undefined;
  /** A certificate that stays trusted until every replica has had time to stop serving it. */
  readonly previous?: string | undefined;
  /** When the wait that `next` or `previous` is in began, in wall milliseconds. */
  readonly since?: number | undefined;
}

const formatKey = "keelson.dev/certificate-format";
const sinceKey = "keelson.dev/overlap-since";
const trustMs = 5 * 60_000;
const retireMs = 60 * 60_000;

export function bundleOf({ previous = "", current, next }: Keyring): string {
  return previous + current.cert + (next?.cert ?? "");
}

/** `undefined` for an empty or damaged Secret. It throws for one that is not ours to overwrite. */
export function readKeyring({ metadata, data = {} }: ObjectOf<typeof Secret>): Keyring | undefined {
  const format = metadata.annotations?.[formatKey];
  if (format !== "1" && (format !== undefined || Object.keys(data).length > 0)) {
    throw new UsageError(
      `The Secret ${keyOf(metadata)} was not written by this release of ` +
        "keelson, so it is left alone. Choose another certificates.name, or mount it and give certFile and keyFile.",
    );
  }
  const text = (key: string) => Buffer.from(data[key] ?? "", "base64").toString();
  const pair = (stem: string) =>
    [{ cert: text(`${stem}.crt`), key: text(`${stem}.key`) }].find(isMatchingPair);
  const current = pair("tls");
  const since = Date.parse(metadata.annotations?.[sinceKey] ?? "") || undefined;
  return current && { current, next: pair("next"), previous: text("previous.crt") || undefined, since };
}

/** A merge patch, in which `null` removes. */
export function storedForm(keyring: Keyring) {
  const { current, next, previous, since } = keyring;
  const encoded = (text: string | undefined) => (text ? Buffer.from(text).toString("base64") : null);
  return {
    annotations: { [formatKey]: "1", [sinceKey]: since ? formatTime(new Date(since)) : null },
    data: {
      "ca.crt": encoded(bundleOf(keyring)),
      "tls.crt": encoded(current.cert),
      "tls.key": encoded(current.key),
      "next.crt": encoded(next?.cert),
      "next.key": encoded(next?.key),
      "previous.crt": encoded(previous),
    },
  };
}

interface Situation {
  readonly hosts: readonly string[];
  readonly now: Date;
  /** Whether everything that calls us carries this keyring's bundle. */
  readonly isTrusted: boolean;
}

/** The keyring's next state, or `undefined` if nothing is due. */
export async function advance(keyring: Keyring, situation: Situation): Promise<Keyring | undefined> {
  const { current, next, previous, since } = keyring;
  const now = situation.now.getTime();
  const certificate = new X509Certificate(current.cert);
  const leftMs = Date.parse(certificate.validTo) - now;
  // A certificate that was issued while a clock was days ahead is refused by every caller until that day.
  const isEarly = ({ cert }: KeyPair) => Date.parse(new X509Certificate(cert).validFrom) > now;
  if (next ? isEarly(next) : isEarly(current)) return withSuccessor(keyring, situation);
  if (next) {
    const promoted = { current: next, previous: current.cert, since: now };
    if (leftMs <= 0 || (isEarly(current) && situation.isTrusted)) return promoted;
    if (!situation.isTrusted) return since === undefined ? undefined : { ...keyring, since: undefined };
    if (since === undefined) return { ...keyring, since: now };
    return now - since >= trustMs ? promoted : undefined;
  }
  const covers = (host: string) => (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host));
  if (leftMs < lifetimeMs / 3 || !situation.hosts.every(covers)) return withSuccessor(keyring, situation);
  return previous && now - (since ?? 0) >= retireMs ? { current } : undefined;
}

/** The successor keeps the old names, or replicas that want different ones would rotate for ever. */
export async function withSuccessor(
  { current, previous }: Keyring,
  { hosts, now }: Omit<Situation, "isTrusted">,
): Promise<Keyring> {
  const names = new X509Certificate(current.cert).subjectAltName ?? "";
  const kept = [...names.matchAll(/(?:DNS|IP Address):([^,]+)/g)].flatMap(([, name]) => name ?? []);
  return { current, previous, next: await issueCertificate([...new Set([...hosts, ...kept])], now) };
}
