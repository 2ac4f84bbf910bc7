import type { RunInfo, RunReport } from "../core/instruments.js";
import { isRecord } from "../core/json.js";
import type { KubeObject } from "../core/object.js";
import type { Runtime } from "./runtime.js";

/** One object or, without a name, all of a kind in a namespace. */
export interface Touched {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
}

/** Masking shorter values would shred the message, and so give them away. */
const shortestMasked = 4;
/** Parsers quote a piece of their input, which no search for whole values finds. */
const quotedJson = /(?:\.\.\.)?"[^]*"(?:\.\.\.)?(?= is not valid JSON)/;
const mask = "[redacted]";

export function touchedBy({ object, causes }: RunInfo, { reads, writes }: RunReport): Touched[] {
  const changed = causes.flatMap((cause) => ("object" in cause ? [cause.object] : []));
  return [object, ...changed, ...reads, ...writes.map((write) => write.object)];
}

/** Users' errors may quote what they read. This takes out the cached values of the Secrets that were touched. */
export function maskSecrets(runtime: Runtime, touched: readonly Touched[], text: string): string {
  const wanted = touched.filter(isSecret);
  if (wanted.length === 0) return text;
  const handles = runtime.loops().flatMap(({ informers }) => informers);
  const members = new Set(
    handles.filter(({ selection }) => isSecret(selection.kind)).flatMap((h) => h.members),
  );
  const secrets = [...members].flatMap(({ store }) =>
    wanted.flatMap(({ namespace, name }) =>
      name ? (store.get({ namespace, name }) ?? []) : store.list(namespace),
    ),
  );
  return [...new Set(secrets)]
    .flatMap(spellingsOf)
    .filter((value) => value.length >= shortestMasked && text.includes(value))
    .sort((a, b) => b.length - a.length)
    .reduce((masked, value) => masked.replaceAll(value, mask), text)
    .replace(quotedJson, mask);
}

function isSecret({ apiVersion, kind }: Touched): boolean {
  return kind === "Secret" && apiVersion === "v1";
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
