import type * as Yaml from "yaml";
import { ConfigError } from "../config.js";

export type YamlLibrary = Omit<typeof Yaml, "default">;

/** The parser needs about a kilobyte for each token. A context with its cluster and user has about 150. */
const maxTokens = 500_000;
const maxRepairs = 100;

interface Token {
  readonly type: ReturnType<typeof Yaml.CST.tokenType>;
  readonly text: string;
  readonly offset: number;
}

function* tokens(yaml: YamlLibrary, source: string): Generator<Token> {
  let offset = 0;
  let isScalar = false;
  for (const text of new yaml.Lexer().lex(source)) {
    const type: Token["type"] = isScalar ? null : yaml.CST.tokenType(text);
    isScalar = type === "scalar";
    yield { type, text, offset };
    // These three are the lexer's own marks, and not in the source.
    if (type !== "scalar" && type !== "doc-mode" && type !== "flow-error-end") offset += text.length;
  }
}

function depthChange({ type }: Token): number {
  if (type === "flow-seq-start" || type === "flow-map-start") return 1;
  return type === "flow-seq-end" || type === "flow-map-end" ? -1 : 0;
}

function isOpenQuote({ type, text }: Token): boolean {
  const isQuoted = type === "single-quoted-scalar" || type === "double-quoted-scalar";
  return isQuoted && (text.length === 1 || text.at(-1) !== text[0]);
}

/** The offset of the first bracket or quote that the lexer gave up on. */
function findCutValue(yaml: YamlLibrary, text: string, spend: () => void): number | undefined {
  let [depth, start] = [0, 0];
  for (const token of tokens(yaml, text)) {
    spend();
    if (depth === 0) start = token.offset;
    if (token.type === "flow-error-end" || isOpenQuote(token)) return start;
    depth = Math.max(0, depth + depthChange(token));
  }
  return undefined;
}

/** The length of the bracketed or quoted value that begins the text, if it is ever closed. */
function valueLength(yaml: YamlLibrary, text: string, spend: () => void): number | undefined {
  let depth = 0;
  for (const token of tokens(yaml, text)) {
    spend();
    if (token.type === "flow-error-end" || isOpenQuote(token)) return undefined;
    depth += depthChange(token);
    if (depth === 0 && token.type !== "doc-mode") return token.offset + token.text.length;
  }
  return undefined;
}

/**
 * Go ignores indentation inside brackets and quotes, where the YAML specification insists on it.
 * This indents such lines, which changes no value and no line number.
 */
export function indentContinuations(yaml: YamlLibrary, text: string, source: string): string {
  let spent = 0;
  const spend = () => {
    if (++spent <= maxTokens) return;
    throw new ConfigError(`${source} is over the limit of ${maxTokens} YAML tokens. Remove unused entries.`);
  };
  let previous: number | undefined;
  for (let repairs = 0; repairs < maxRepairs; repairs++) {
    const start = findCutValue(yaml, text, spend);
    if (start === undefined || start === previous) break;
    const length = valueLength(yaml, text.slice(start), spend);
    if (length === undefined) break;
    const column = start - text.lastIndexOf("\n", start);
    const lines = text.slice(start, start + length).split("\n");
    // A bound on growth: no sane file comes near it.
    if (column * lines.length > maxTokens) break;
    text = text.slice(0, start) + lines.join(`\n${" ".repeat(column)}`) + text.slice(start + length);
    previous = start;
  }
  return text;
}
