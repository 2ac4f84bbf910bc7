/**
 * Reads YAML as kubectl does, so that a kubeconfig or a manifest means the same to both. kubectl uses Go's YAML
 * library, which departs from the specification, so a document goes through three steps:
 *
 * 1. Lines that Go accepts at any indentation are indented, so that the `yaml` library accepts them too.
 * 2. The library parses the text into nodes, and leaves every scalar as text.
 * 3. `Reader` builds the values. The library's `toJS` would merge maps and type scalars unlike Go, and would lose the
 *    places that let an error point at a secret without quoting it.
 *
 * The tests in test/config/kubectl-files.cluster.test.ts and kubectl-manifests.cluster.test.ts ask kubectl itself.
 */
import type * as Yaml from "yaml";
import { isRecord, type JsonObject } from "../core/json.js";
import { ConfigError } from "./config.js";
import { Field } from "./field.js";
import { findTooDeep } from "./yaml-depth.js";

type YamlLibrary = Omit<typeof Yaml, "default">;

// These bound the memory and the stack, so that a wrong file is an error and not the end of the process.
/** The parser needs about a kilobyte for each token. A context with its cluster and user has about 150. */
const maxTokens = 500_000;
const maxRepairs = 100;
export const maxDepth = 200;

const tooDeep = `this is nested over ${maxDepth} deep. Flatten it.`;
const tagPrefix = "tag:yaml.org,2002:";

const indentOrQuote = 'Check the indentation, and quote any value that holds ": ".';

/** The library's own messages quote the source, which may be a secret. */
const syntaxAdvice: Partial<Record<Yaml.ErrorCode, string>> = {
  BAD_DQ_ESCAPE: "A backslash in double quotes begins an escape. Put Windows paths in single quotes.",
  BAD_INDENT: "Line it up with its neighbours, and close any bracket before it.",
  BAD_SCALAR_START: "Put the value in quotes.",
  MISSING_CHAR: "A closing quote, comma, colon, dash or space is missing here or before.",
  RESOURCE_EXHAUSTION: "It is nested too deeply.",
  TAB_AS_INDENT: "Indent with spaces, not tabs.",
};

/** A mistake at some place in the text. Its message never quotes the text. */
export class YamlError extends ConfigError {
  /** The place, as `file:line:column`. */
  readonly place: string;
  /** The library's code for a mistake of syntax, or which of this reader's own rules is broken. */
  readonly code: Yaml.ErrorCode | "alias" | "depth" | "value";

  constructor(place: string, code: YamlError["code"], problem: string) {
    super(`${place}: ${problem}`);
    this.place = place;
    this.code = code;
  }
}

/**
 * Reads the first document of a YAML or JSON text and ignores the rest, as kubectl does with a kubeconfig. `limit`
 * bounds both its tokens and its values with aliases expanded.
 */
export async function parseYaml(text: string, source: string, limit = maxTokens): Promise<Field> {
  return new Reader(await loadLibrary(), text.replace(/\r\n?/g, "\n"), { source, line: 1, limit }).read();
}

/**
 * Reads every document of a YAML or JSON text, as kubectl does with a manifest: it cuts the text at each `---`, and
 * reads the parts one by one. `anySize` lifts the limit on a document's tokens.
 */
export async function parseYamlStream(
  text: string,
  source: string,
  { anySize = false } = {},
): Promise<Field[]> {
  // Files that were joined keep their byte order marks.
  const clean = text.replace(/^\uFEFF/gm, "").replace(/\r\n?/g, "\n");
  const documents = parseJsonStream(clean, source) ?? (await parseParts(clean, source, anySize));
  // Neither JSON nor what aliases stack up has passed the reader's own check of depth.
  const deep = documents.find(({ value }) => isTooDeep(value, 0));
  if (deep) throw new YamlError(deep.place, "depth", tooDeep);
  return documents;
}

/** Most programs run in a cluster and never read YAML, so the library is loaded on first use. */
async function loadLibrary(): Promise<YamlLibrary> {
  // Under a bundler, a CommonJS package's exports are only on its default.
  return (await import("yaml")).default;
}

async function parseParts(text: string, source: string, anySize: boolean): Promise<Field[]> {
  const yaml = await loadLibrary();
  // Directives such as `%YAML 1.1` stay with the `---` that follows them.
  const parts = text.split(/^(?<!^%.*\n)(?=(?:%.*\n)*---\s)/m);
  return mapParts(parts, (part, line) =>
    new Reader(yaml, part, { source, line, limit: maxTokens, anySize }).read(),
  );
}

/** Reads one JSON value, or several as jq prints them. This is far cheaper than reading them as YAML. */
function parseJsonStream(text: string, source: string): Field[] | undefined {
  if (!/^\s*[{[]/.test(text)) return undefined;
  for (const parts of [[text], text.split(/(?<=\n)(?=\{)(?<=\}\n+)/)]) {
    try {
      return mapParts(parts, (part, line) => new Field(JSON.parse(part), `${source}:${line}:1`));
    } catch {
      // It may be YAML in flow style, and if not, that parser says where the mistake is.
    }
  }
  return undefined;
}

/** Gives `read` each part of a text, with the line on which that part begins. */
function mapParts(parts: string[], read: (part: string, line: number) => Field): Field[] {
  let line = 1;
  return parts.map((part) => {
    const document = read(part, line);
    line += part.split("\n").length - 1;
    return document;
  });
}

function isTooDeep(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth > maxDepth || Object.values(value).some((child) => isTooDeep(child, depth + 1));
}

/** Where a document's text comes from: the file, and the line on which it begins there. */
interface Origin {
  readonly source: string;
  readonly line: number;
  readonly limit: number;
  readonly anySize?: boolean;
}

/** Reads one document. */
class Reader {
  readonly #yaml: YamlLibrary;
  readonly #text: string;
  readonly #origin: Origin;
  readonly #lines: Yaml.LineCounter;
  readonly #offsets = new WeakMap<object, Map<string | number, number>>();
  /** An alias shares its anchor's value, and counts for its whole size. */
  readonly #anchors = new Map<string, { value: unknown; size: number }>();
  #size = 0;

  constructor(yaml: YamlLibrary, text: string, origin: Origin) {
    const budget = { tokens: origin.limit };
    this.#text = indentContinuations(yaml, text, budget);
    if (budget.tokens < 0 && !origin.anySize) {
      throw new ConfigError(
        `${origin.source} is over the limit of ${origin.limit} YAML tokens. Remove unused entries.`,
      );
    }
    this.#yaml = yaml;
    this.#origin = origin;
    this.#lines = new yaml.LineCounter();
  }

  read(): Field {
    // Only a stranger's text has a tightened limit, and is worth a second pass.
    const deep = this.#origin.limit < maxTokens && findTooDeep(this.#yaml, this.#text, maxDepth);
    if (deep) throw new YamlError(`${this.#origin.source}:${deep.line}:${deep.col}`, "depth", tooDeep);
    const document = this.#yaml.parseDocument(this.#text, {
      schema: "failsafe",
      resolveKnownTags: false,
      uniqueKeys: false,
      strict: false,
      prettyErrors: false,
      logLevel: "silent",
      lineCounter: this.#lines,
    });
    const control = /[^\P{Cc}\t\n\x85]/u.exec(this.#text);
    if (control)
      this.#fail(control.index, "this is a control character. Remove it, or save the file as UTF-8.");
    const [error] = document.errors;
    if (error)
      this.#fail(
        error.pos[0],
        `this is not valid YAML. ${syntaxAdvice[error.code] ?? indentOrQuote}`,
        error.code,
      );

    const place = this.#place(document.contents?.range[0] ?? 0);
    return new Field(this.#value(document.contents, 0), place, (parent, key) => {
      const offset = this.#offsets.get(parent)?.get(key);
      return offset === undefined ? undefined : this.#place(offset);
    });
  }

  #value(node: Yaml.ParsedNode | null, depth: number): unknown {
    if (!node) return null;
    const [offset] = node.range;
    if (depth > maxDepth) this.#fail(offset, tooDeep, "depth");
    if (this.#yaml.isAlias(node)) return this.#alias(node.source, offset);

    const sizeBefore = this.#size++;
    let value: unknown;
    if (this.#yaml.isScalar(node)) value = this.#scalar(node);
    else value = this.#yaml.isSeq(node) ? this.#list(node, depth + 1) : this.#map(node, depth + 1);
    if (node.anchor) this.#anchors.set(node.anchor, { value, size: this.#size - sizeBefore });
    return value;
  }

  #alias(name: string, offset: number): unknown {
    const anchor = this.#anchors.get(name);
    if (!anchor)
      this.#fail(offset, 'this alias has no anchor before it. Quote a value that begins with "*".', "alias");
    this.#size += anchor.size;
    if (this.#size > this.#origin.limit)
      this.#fail(offset, `aliases expand to over ${this.#origin.limit} values. Use fewer.`, "alias");
    return anchor.value;
  }

  #scalar({ source, tag, type, range }: Yaml.Scalar.Parsed): unknown {
    // Long text weighs more, or aliases of it could still fill the memory once written out.
    this.#size += source.length >> 6;
    // Go adds no line break to a block that ends the file without one.
    const endsFile = type?.startsWith("BLOCK") && range[1] === this.#text.length;
    if (endsFile && !/\n *$/.test(this.#text)) return source.replace(/\n$/, "");
    if (tag === undefined) return type === "PLAIN" ? resolvePlainScalar(source) : source;
    if (tag === `${tagPrefix}binary`) return Buffer.from(source, "base64").toString();
    const isTyped = ["bool", "int", "float", "null"].some((name) => tag === tagPrefix + name);
    return isTyped ? resolvePlainScalar(source) : source;
  }

  #list(node: Yaml.YAMLSeq.Parsed, depth: number): unknown[] {
    const list = node.items.map((item) => this.#value(item, depth));
    this.#offsets.set(list, new Map(node.items.map((item, at) => [at, item.range[0]])));
    return list;
  }

  /** As in Go, the last of two equal keys wins, and `<<` overrides the keys that are written before it. */
  #map(node: Yaml.YAMLMap.Parsed, depth: number): JsonObject {
    const members = new Map<string, unknown>();
    const offsets = new Map<string, number>();
    for (const pair of node.items) {
      const [offset] = pair.key.range;
      const [key, value] = [this.#value(pair.key, depth), this.#value(pair.value, depth)];
      if (typeof key !== "string" && typeof key !== "number" && typeof key !== "boolean") {
        this.#fail(offset, "this key is not text. Quote it, or fill in the template that it belongs to.");
      }
      const isMerge = key === "<<" && this.#yaml.isScalar(pair.key) && pair.key.type === "PLAIN";
      for (const map of isMerge ? [value].flat().reverse() : [{ [String(key)]: value }]) {
        if (!isRecord(map)) this.#fail(offset, '"<<" merges only maps. Give it a map or a list of maps.');
        for (const [name, member] of Object.entries(map)) {
          members.set(name, member);
          offsets.set(name, this.#offsets.get(map)?.get(name) ?? offset);
        }
      }
    }
    const map = Object.fromEntries(members);
    this.#offsets.set(map, offsets);
    return map;
  }

  #place(offset: number): string {
    const { line, col } = this.#lines.linePos(offset);
    return `${this.#origin.source}:${this.#origin.line + (line || 1) - 1}:${line ? col : 1}`;
  }

  #fail(offset: number, problem: string, code: YamlError["code"] = "value"): never {
    throw new YamlError(this.#place(offset), code, problem);
  }
}

const truths = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const falsehoods = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const nulls = /^(|~|null|Null|NULL)$/;
const integer = /^([-+]?)(0x[\da-f]+|0b[01]+|0o?[0-7]+|[1-9]\d*)$/i;
const float = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;

/**
 * What an unquoted scalar means to Go's YAML library, which follows neither 1.1 nor 1.2:
 * `no` is false and `0755` is octal, but dates and `1:30` stay text.
 */
function resolvePlainScalar(text: string): string | number | boolean | null {
  if (truths.test(text)) return true;
  if (falsehoods.test(text)) return false;
  if (nulls.test(text)) return null;
  if (!/^[-+.\d]/.test(text)) return text;

  const digits = text.replaceAll("_", "");
  const [, sign, magnitude] = integer.exec(digits) ?? [];
  if (magnitude !== undefined) {
    const value = Number(magnitude.replace(/^0(?=\d)/, "0o"));
    if (value < 2 ** 64) return sign === "-" ? -value : value;
  }
  return float.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}

/**
 * Go ignores indentation inside brackets and quotes, where the YAML specification insists on it.
 * This indents such lines, which changes no value and no line number. It stops when the budget is spent.
 */
function indentContinuations(yaml: YamlLibrary, text: string, budget: Budget): string {
  const maxGrowth = budget.tokens;
  let previous: number | undefined;
  for (let repairs = 0; repairs < maxRepairs; repairs++) {
    const start = findCutValue(yaml, text, budget);
    if (start === undefined || start === previous) break;
    const length = valueLength(yaml, text.slice(start), budget);
    if (length === undefined) break;
    const column = start - text.lastIndexOf("\n", start);
    const lines = text.slice(start, start + length).split("\n");
    // A bound on growth: no sane file comes near it.
    if (column * lines.length > maxGrowth) break;
    text = text.slice(0, start) + lines.join(`\n${" ".repeat(column)}`) + text.slice(start + length);
    previous = start;
  }
  return text;
}

interface Token {
  readonly type: ReturnType<typeof Yaml.CST.tokenType>;
  readonly text: string;
  readonly offset: number;
}

/** How many more tokens may be read. It is below zero once a text has had too many. */
interface Budget {
  tokens: number;
}

function* tokens(yaml: YamlLibrary, source: string, budget: Budget): Generator<Token> {
  let offset = 0;
  let isScalar = false;
  for (const text of new yaml.Lexer().lex(source)) {
    if (--budget.tokens < 0) return;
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
function findCutValue(yaml: YamlLibrary, text: string, budget: Budget): number | undefined {
  let [depth, start] = [0, 0];
  for (const token of tokens(yaml, text, budget)) {
    if (depth === 0) start = token.offset;
    if (token.type === "flow-error-end" || isOpenQuote(token)) return start;
    depth = Math.max(0, depth + depthChange(token));
  }
  return undefined;
}

/** The length of the bracketed or quoted value that begins the text, if it is ever closed. */
function valueLength(yaml: YamlLibrary, text: string, budget: Budget): number | undefined {
  let depth = 0;
  for (const token of tokens(yaml, text, budget)) {
    if (token.type === "flow-error-end" || isOpenQuote(token)) return undefined;
    depth += depthChange(token);
    if (depth === 0 && token.type !== "doc-mode") return token.offset + token.text.length;
  }
  return undefined;
}
