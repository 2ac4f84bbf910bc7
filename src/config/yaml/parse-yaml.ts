import type * as Yaml from "yaml";
import { isRecord, type JsonObject } from "../../core/json.js";
import { ConfigError } from "../config.js";
import { Field } from "../field.js";
import { decodeText } from "../files.js";
import { indentContinuations, type YamlLibrary } from "./layout.js";
import { resolvePlainScalar } from "./scalars.js";

// These bound the memory and the stack, so that a wrong file is an error and not the end of the process.
const maxValues = 500_000;
const maxDepth = 200;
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

/**
 * Reads the first document of a YAML or JSON text. The library parses, and this builds the values, because its
 * `toJS` would merge maps unlike kubectl, and lose the places that let an error point at a secret without quoting it.
 * Each rule here has a case in test/config/kubectl-files.cluster.test.ts, which asks kubectl itself.
 */
export async function parseYaml(bytes: Buffer, source: string): Promise<Field> {
  // Under a bundler, a CommonJS package's exports are only on its default.
  const { default: yaml } = await import("yaml");
  const text = indentContinuations(yaml, decodeText(bytes, source).replace(/\r\n?/g, "\n"), source);
  return new Reader(yaml, text, source).read();
}

class Reader {
  readonly #yaml: YamlLibrary;
  readonly #text: string;
  readonly #source: string;
  readonly #lines: Yaml.LineCounter;
  readonly #offsets = new WeakMap<object, Map<string | number, number>>();
  /** An alias shares its anchor's value, and counts for its whole size. */
  readonly #anchors = new Map<string, { value: unknown; size: number }>();
  #size = 0;

  constructor(yaml: YamlLibrary, text: string, source: string) {
    this.#yaml = yaml;
    this.#text = text;
    this.#source = source;
    this.#lines = new yaml.LineCounter();
  }

  read(): Field {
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
      this.#fail(error.pos[0], `this is not valid YAML. ${syntaxAdvice[error.code] ?? indentOrQuote}`);

    const place = this.#place(document.contents?.range[0] ?? 0);
    return new Field(this.#value(document.contents, 0), place, (parent, key) => {
      const offset = this.#offsets.get(parent)?.get(key);
      return offset === undefined ? undefined : this.#place(offset);
    });
  }

  #value(node: Yaml.ParsedNode | null, depth: number): unknown {
    if (!node) return null;
    const [offset] = node.range;
    if (depth > maxDepth) this.#fail(offset, `this is nested over ${maxDepth} deep. Flatten it.`);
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
      this.#fail(offset, 'this alias has no anchor before it. Quote a value that begins with "*".');
    this.#size += anchor.size;
    if (this.#size > maxValues) this.#fail(offset, `aliases expand to over ${maxValues} values. Use fewer.`);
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
    return `${this.#source}:${line || 1}:${line ? col : 1}`;
  }

  #fail(offset: number, problem: string): never {
    throw new ConfigError(`${this.#place(offset)}: ${problem}`);
  }
}
