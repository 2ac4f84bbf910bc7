import { isRecord } from "./json.js";
import type { KubeObject } from "./object.js";

/** Masking shorter values would shred the message, and so give them away. */
const shortestMasked = 4;
/** Parsers quote a piece of their input, which no search for whole values finds. */
const quotedJson = /(?:\.\.\.)?"[^]*"(?:\.\.\.)?(?= is not valid JSON)/;
const mask = "[redacted]";
/** A chain of causes may be a circle. */
const deepestCause = 8;

export function isSecret({ apiVersion, kind }: Pick<KubeObject, "apiVersion" | "kind">): boolean {
  return kind === "Secret" && apiVersion === "v1";
}

/** Users' errors may quote what they read. This takes the values of some Secrets out of a text. */
export function maskValues(secrets: Iterable<KubeObject>, text: string): string {
  return [...new Set(secrets)]
    .flatMap(spellingsOf)
    .filter((value) => value.length >= shortestMasked && text.includes(value))
    .sort((a, b) => b.length - a.length)
    .reduce((masked, value) => masked.replaceAll(value, mask), text)
    .replace(quotedJson, mask);
}

/** The error itself, or a masked copy if it or one of its causes quotes a Secret. */
export function maskError(secrets: readonly KubeObject[], error: Error, depth = 0): Error {
  if (secrets.length === 0 || typeof error.message !== "string") return error;
  const message = maskValues(secrets, error.message);
  const cause =
    error.cause instanceof Error && depth < deepestCause
      ? maskError(secrets, error.cause, depth + 1)
      : error.cause;
  if (message === error.message && cause === error.cause) return error;
  const stack = typeof error.stack === "string" ? maskValues(secrets, error.stack) : undefined;
  const copy = new Error(message, cause instanceof Error ? { cause } : undefined);
  return Object.assign(copy, { name: error.name, stack });
}

function spellingsOf(secret: KubeObject): string[] {
  const data = "data" in secret && isRecord(secret.data) ? Object.values(secret.data) : [];
  return data.flatMap((encoded) => {
    if (typeof encoded !== "string") return [];
    const value = Buffer.from(encoded, "base64").toString();
    const lines = value.split("\n").map((line) => line.trim());
    return [encoded, value, JSON.stringify(value).slice(1, -1), encodeURIComponent(value), ...lines];
  });
}
