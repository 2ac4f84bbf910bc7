import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { type Clock, pause } from "../../core/clock.js";
import { toError } from "../../core/errors.js";
import type { Logger } from "../../core/logger.js";
import { type CertificateSource, isMatchingPair, type KeyPair } from "./source.js";

export interface CertificateFiles {
  /** The path of the certificate, in PEM, with any intermediates after it. */
  readonly certFile: string;
  /** The path of its key, in PEM and not encrypted. */
  readonly keyFile: string;
}

/** Polling sees the kubelet's swap of symbolic links, which file notifications can miss. */
const pollEveryMs = 10_000;

export function fromFiles(
  { certFile, keyFile }: CertificateFiles,
  clock: Clock,
  log: Logger,
): CertificateSource {
  return async (use, signal) => {
    let current: KeyPair | undefined;
    let lastProblem: string | undefined;
    while (!signal.aborted) {
      try {
        const [cert, key] = await Promise.all([readFile(certFile, "utf8"), readFile(keyFile, "utf8")]);
        if (cert !== current?.cert || key !== current.key) {
          if (!isMatchingPair({ cert, key })) throw new Error("they are not a PEM certificate and its key");
          use({ cert, key, caBundle: cert });
          if (current) log.info("Reloaded the certificate");
          current = { cert, key };
        }
        lastProblem = undefined;
      } catch (cause) {
        const err = new Error(`Cannot serve ${certFile} and ${keyFile}: ${toError(cause).message}.`, {
          cause,
        });
        if (!current) throw err;
        if (err.message !== lastProblem) log.error({ err }, "Keeping the last good certificate");
        lastProblem = err.message;
      }
      await pause(clock, pollEveryMs, signal);
    }
  };
}

/** TLS takes any bytes for a CA, and then turns every caller away without a word. */
export async function readClientCa(file: string): Promise<string> {
  try {
    const pem = await readFile(file, "utf8");
    new X509Certificate(pem);
    return pem;
  } catch (cause) {
    const problem = `Cannot use ${file} as clientCaFile: ${toError(cause).message}.`;
    throw new Error(`${problem} Name a file of PEM certificates.`, { cause });
  }
}
