// The ways in which a message may spell a secret value.
import { isUtf8 } from "node:buffer";
import { type Span, wordFinder } from "./find-words.js";

/** Masking shorter values would shred the message, and so give them away. */
const shortestMasked = 4;

/**
 * Makes a search for every spelling of some values, each given in the clear or in base64. Values may fill megabytes
 * and most texts are one line, so only the pieces that could fit in the texts so far are prepared.
 */
export function spellingFinder(values: readonly string[]): (text: string) => Span[] {
  let pieces: string[] | undefined;
  let prepared: { readonly longest: number; readonly find: (text: string) => Span[] } | undefined;
  return (text) => {
    if (!prepared || prepared.longest < text.length) {
      pieces ??= [...new Set([...new Set(values)].flatMap(piecesOf))];
      const longest = Math.max(1024, 4 * text.length);
      const spellings = pieces.filter(({ length }) => length <= longest).flatMap(escapesOf);
      prepared = {
        longest,
        find: wordFinder(new Set(spellings.filter(({ length }) => length >= shortestMasked))),
      };
    }
    return prepared.find(text);
  };
}

/** A message may hold a value or one of its lines, in the clear or in base64. Binary data has no lines. */
function piecesOf(value: string): string[] {
  const withLines = (text: string) => [text, ...text.split("\n").map((line) => line.trim())];
  const decoded = Buffer.from(value, "base64");
  const clear = isUtf8(decoded) ? withLines(decoded.toString()) : [decoded.toString()];
  return [...withLines(value), ...clear, Buffer.from(value).toString("base64")];
}

/** A piece as it is, and escaped for JSON, a URL's path, a form, and a URL's password. */
function escapesOf(piece: string): string[] {
  if (/^[\w.-]*$/.test(piece)) return [piece];
  const json = JSON.stringify(piece).slice(1, -1);
  // Half a surrogate pair would make encodeURIComponent throw.
  const component = encodeURIComponent(piece.replace(/\p{Cs}/gu, "\uFFFD"));
  const formField = new URLSearchParams([["", piece]]).toString().slice(1);
  const password = component.replace(/%2[456BC]/g, decodeURIComponent);
  return [piece, json, escapeAsGo(json), component, formField, password];
}

/** Go, in which the API server and most webhooks are written, escapes five more characters in JSON. */
function escapeAsGo(json: string): string {
  return json.replace(
    /[&<>\u2028\u2029]/g,
    (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
