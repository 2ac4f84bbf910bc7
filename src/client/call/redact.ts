import type { Credential } from "../../config/credentials/credentials.js";
import { isRecord } from "../../core/json.js";
import { maskerFor, redacted } from "../../core/secrets.js";
import { parseObject } from "../encoding/body.js";

export type Redact = (text: string) => string;

const secretPath = /^\/api\/v1\/(namespaces\/[^/]+\/)?secrets(\/|\?|$)|\/tokenreviews(\?|$)/;
const shortestToken = 12;
const publicFields = new Set(["apiVersion", "kind", "type", "name", "namespace", "op", "path", "from"]);
/** Any key below these may be a Secret's own. `value` is a JSON Patch's. */
const dataFields = new Set(["data", "stringData", "value"]);

/** Makes what the server, or a proxy that echoes requests, says about a request fit for an error or a log. */
export function redactorFor(path: string, body: Uint8Array | undefined, { headers }: Credential): Redact {
  const token = String(headers.authorization ?? "").replace(/^\S+ /, "");
  const tokens = token.length < shortestToken ? [] : [token];
  if (/^[^?]*\/exec\?/.test(path)) return commandRedactor(path, tokens);
  if (!body || !secretPath.test(path)) return maskerFor(tokens);
  const sent = parseObject(`{"body":${Buffer.from(body).toString()}}`);
  const mask = maskerFor([...tokens, ...valuesIn(sent)]);
  return (text) => mask(withoutQuotations(text));
}

/**
 * A command may hold a password. Nodes quote it as a URL's query or as Go prints a list, and those forms are removed
 * whole, since the masker passes over very short values.
 */
function commandRedactor(path: string, tokens: readonly string[]): Redact {
  const command = new URLSearchParams(path.slice(path.indexOf("?"))).getAll("command");
  const mask = maskerFor([...tokens, ...command]);
  return (text) =>
    mask(
      text
        .replace(/command=[^\s"]*/g, `command=${redacted}`)
        .replace(
          /command \[[^]*/,
          (rest) => `command ${redacted}${rest.slice(rest.lastIndexOf("]") + 1 || rest.length)}`,
        ),
    );
}

/** The server quotes what it refuses: for a bad patch, the whole stored object, whose values were never sent. */
function withoutQuotations(text: string): string {
  return text
    .replace(/(Invalid value: )(?:"(?:[^"\\]|\\.)*"|[^]*?(?=: strict decoding error|$))/g, `$1${redacted}`)
    .replace(/(, got |map\[|unmarshal number |invalid character |unrecognized type: )[^]*/, `$1${redacted}`);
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
