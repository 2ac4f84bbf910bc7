// Helm keeps each revision of a release in one Secret, which the API server limits to 1 MiB.
import { gzipSync } from "node:zlib";
import { UsageError } from "../../../core/errors.js";
import { say } from "../../exit.js";
import type { Files } from "../folder.js";

const limit = 1024 * 1024;

/**
 * About how many bytes that Secret holds. Helm stores the base64 of gzipped JSON, in which are the chart's files, each
 * in base64, and the rendered objects. The templates stand for those here, as CRDs make up nearly all of both.
 */
export function releaseBytes(files: Files): number {
  const texts = [...files.values()];
  const stored = JSON.stringify([texts.map((text) => Buffer.from(text).toString("base64")), texts.join("")]);
  // Go's JSON escapes these characters.
  const escaped = stored.replace(/[<>&]/g, (character) => `\\u00${character.charCodeAt(0).toString(16)}`);
  return Math.ceil((gzipSync(escaped, { level: 9 }).length * 4) / 3);
}

export function checkSize(files: Files): void {
  const bytes = releaseBytes(files);
  if (bytes < limit * 0.85) return;
  const message =
    `release of this chart takes about ${Math.round(bytes / 1024)} KiB, and Helm keeps it in a Secret of at most ` +
    '1024 KiB. Generate the chart with --no-crds, and install the CRDs with "keelson manifests --only-crds".';
  if (bytes > limit) throw new UsageError(`Nothing was written. A ${message}`);
  say(`warning: a ${message}`);
}
