import type { Credential } from "../../config/credentials/credentials.js";
import { isRecord } from "../../core/json.js";
import { parseObject } from "../encoding/body.js";

export type Redact = (text: string) => string;

const secretPath = /^\/api\/v1\/(namespaces\/[^/]+\/)?secrets(\/|\?|$)|\/tokenreviews(\?|$)/;
const mask = "[redacted]";
/** Masking shorter values would shred the message, and so give them away. */
const shortestMasked = 4;
const shortestToken = 12;
const publicFields = new Set(["apiVersion", "kind", "type", "name", "namespace", "op", "path", "from"]);
/** Any key below these may be a Secret's own. `value` is a JSON Patch's. */
const dataFields = new Set(["data", "stringData", "value"]);

/** Makes what the server, or a proxy that echoes requests, says about a request fit for an error or a log. */
export function redactorFor(path: string, body: Uint8Array | undefined, { headers }: Credential): Redact {
  const token = String(headers.authorization ?? "").replace(/^\S+ /, "");
  const redact: Redact = body && secretPath.test(path) ? secretRedactor(body) : (text) => text;
  return token.length < shortestToken ? redact : (text) => redact(text.replaceAll(token, mask));
}

/** The server quotes what it refuses: for a bad patch, the whole stored object. */
function secretRedactor(body: Uint8Array): Redact {
  const sent = parseObject(`{"body":${Buffer.from(body).toString()}}`);
  const values = valuesIn(sent)
    .flatMap((value) => [
      value,
      Buffer.from(value, "base64").toString(),
      Buffer.from(value).toString("base64"),
    ])
    .flatMap((value) => [value, JSON.stringify(value).slice(1, -1)])
    .filter((value) => value.length >= shortestMasked)
    .sort((a, b) => b.length - a.length);
  return (text) => {
    const unquoted = text
      .replace(/(Invalid value: )(?:"(?:[^"\\]|\\.)*"|[^]*?(?=: strict decoding error|$))/g, `$1${mask}`)
      .replace(/(, got |map\[|unmarshal number |invalid character |unrecognized type: )[^]*/, `$1${mask}`);
    return values.reduce((result, value) => result.replaceAll(value, mask), unquoted);
  };
}

function valuesIn(value: unknown, insideData = false): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => valuesIn(item, insideData));
  if (!isRecord(value)) return typeof value === "string" || typeof value === "number" ? [String(value)] : [];
  return Object.entries(value).flatMap(([key, field]) => {
    if (!insideData && publicFields.has(key)) return [];
    if (!insideData && key === "metadata") return isRecord(field) ? valuesIn(field.annotations, true) : [];
    return valuesIn(field, insideData || dataFields.has(key));
  });
}
