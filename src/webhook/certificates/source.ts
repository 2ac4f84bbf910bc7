import { createPrivateKey, X509Certificate } from "node:crypto";

/** A certificate and its key, as PEM text. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface Serving extends KeyPair {
  /** What a caller must trust, as PEM text. */
  readonly caBundle: string;
}

/**
 * Hands over certificates as they change, until the signal aborts. It rejects only if it cannot give a first
 * one. `use` throws for a pair that TLS refuses.
 */
export type CertificateSource = (use: (serving: Serving) => void, signal: AbortSignal) => Promise<void>;

export function isMatchingPair({ cert, key }: KeyPair): boolean {
  try {
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}
