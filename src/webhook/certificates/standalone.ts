import { pause } from "../../core/clock.js";
import type { Env } from "../../core/env.js";
import { type CertificateFiles, fromFiles } from "./files.js";
import { issueCertificate, lifetimeMs } from "./issue.js";
import type { CertificateSource } from "./source.js";

/** Certificates for a server whose CA is injected nowhere: these files, or self-signed ones that are kept in memory. */
export function standalone(files: CertificateFiles | undefined, { clock, logger }: Env): CertificateSource {
  if (files) return fromFiles(files, clock, logger);
  return async (use, signal) => {
    while (!signal.aborted) {
      const pair = await issueCertificate(["127.0.0.1", "::1", "localhost"], clock.date());
      use({ ...pair, caBundle: pair.cert });
      await pause(clock, lifetimeMs / 2, signal);
    }
  };
}
