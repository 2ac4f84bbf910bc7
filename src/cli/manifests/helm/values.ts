// The files of a chart that the user may edit, and the schema of the values. The schema also records the defaults that
// were last generated. A value that still has its old default follows the new one, and any other is the user's.
import { Document, isMap, isNode, isScalar, parseDocument, Scalar, type Tags, visit } from "yaml";
import { toError, UsageError } from "../../../core/errors.js";
import { isRecord, jsonEqual } from "../../../core/json.js";
import type { Setting } from "./settings.js";

interface Schema {
  type?: string;
  default?: unknown;
  properties?: Record<string, Schema>;
  required?: string[];
  additionalProperties?: boolean;
}

const preface =
  ' This file is yours. "keelson manifests" keeps your edits, adds new values, and updates those that you left alone.\n' +
  " After you add a dependency, or a value for a template of your own, run it again so that the schema allows it.";

/** Helm reads YAML 1.1, where `no` is false. But it takes dates and times for text, so they must not be respelt. */
const yamlOptions = {
  version: "1.1",
  customTags: (tags: Tags) =>
    tags
      .filter((tag) => typeof tag === "string" || !(tag.format === "TIME" || tag.tag.endsWith(":timestamp")))
      .map(keepingNumbers),
} as const;

/** The library takes `e2` and `.` for numbers, though they start with no digit, and it would respell real ones. */
function keepingNumbers(tag: Tags[number]): Tags[number] {
  if (typeof tag === "string" || tag.collection || !/:(int|float)$/.test(tag.tag)) return tag;
  const { test, stringify } = tag;
  if (!test || !stringify) return tag;
  return {
    ...tag,
    test: new RegExp(`(?![-+]?(?:\\._*)?(?:[eE]|$))${test.source}`),
    stringify: (node, ...rest) => node.source ?? stringify(node, ...rest),
  };
}

/** A misspelt value is refused. `own` are the user's values, and `global` and `enabled` come from a parent chart. */
export function schemaOf(settings: readonly Setting[], own: readonly string[]): string {
  const section = (): Schema => ({ type: "object", additionalProperties: false, properties: {} });
  const root = section();
  for (const { path, description, schema, default: value, isOptional } of settings) {
    const keys = path.split(".");
    let parent = root;
    for (const [at, key] of keys.entries()) {
      const isLeaf = at === keys.length - 1;
      if (!isLeaf || !isOptional) parent.required = [...new Set([...(parent.required ?? []), key])];
      const leaf = { description, ...(isOptional ? orBlank(schema) : schema), default: value };
      parent = (parent.properties ??= {})[key] ??= isLeaf ? leaf : section();
    }
  }
  const free = Object.fromEntries(["global", "enabled", ...own].map((key) => [key, {}]));
  const properties = { ...root.properties, ...free, ...root.properties };
  return `${JSON.stringify({ $schema: "http://json-schema.org/draft-07/schema#", ...root, properties }, null, 2)}\n`;
}

/** A key with nothing after it, as when its entries are commented out, is null. Helm checks that like any value. */
function orBlank(schema: { readonly type?: unknown; readonly enum?: readonly unknown[] }): object {
  return schema.enum ? { enum: [...schema.enum, null] } : { ...schema, type: [schema.type, "null"].flat() };
}

/** Helm adds the values of a chart's dependencies to its own before it checks them. */
export function dependencyKeys(chart: Editable): string[] {
  const dependencies = chart.get("dependencies");
  if (!Array.isArray(dependencies)) return [];
  const names = dependencies.filter(isRecord).map(({ alias, name }) => alias ?? name);
  return ["tags", ...names.filter((name) => typeof name === "string")];
}

/** Looks up the defaults in a schema that was generated earlier. */
export function defaultsIn(text: string | undefined): (path: string) => unknown {
  let root: Schema | undefined;
  try {
    root = JSON.parse(text ?? "{}") as Schema;
  } catch {
    // The file is not as it was written, which the folder reports.
  }
  return (path) => path.split(".").reduce((parent, key) => parent?.properties?.[key], root)?.default;
}

/** A YAML map that keeps its comments and its order when it is changed. */
export class Editable {
  readonly #file: string;
  readonly #document: Document;
  isChanged = false;

  constructor(file: string, text: string | undefined) {
    this.#file = file;
    const document: Document = parseDocument(text ?? "", yamlOptions);
    const refuse = (problem: string) =>
      new UsageError(
        `Cannot read ${file}: ${problem}\nNothing was written. Mend it, or delete it to start afresh.`,
      );
    if (text?.includes("\uFFFD") ?? false) throw refuse("it is not saved as UTF-8.");
    const [error] = document.errors;
    if (error?.code === "MULTIPLE_DOCS")
      throw refuse(`line ${error.linePos?.[0].line ?? 1} starts a second document.`);
    if (error) throw refuse(error.message.trimEnd());
    if (document.contents === null || (isScalar(document.contents) && document.contents.value === null)) {
      document.contents = document.createNode({});
    }
    if (!isMap(document.contents)) throw refuse("it does not hold a map.");
    try {
      document.toJS();
    } catch (cause) {
      throw refuse(toError(cause).message);
    }
    this.#document = document;
  }

  get keys(): string[] {
    return Object.keys(this.#document.toJS() as object);
  }

  get(path: string): unknown {
    const root: unknown = this.#document.toJS();
    return path.split(".").reduce((parent, key) => (isRecord(parent) ? parent[key] : undefined), root);
  }

  /** A key that is new gets the comment. */
  set(path: string, value: unknown, comment?: string): void {
    if (jsonEqual(this.get(path), value)) return;
    const document = this.#document;
    const keys = path.split(".");
    let parent = document.contents;
    for (const [at, key] of keys.entries()) {
      if (!isMap(parent)) {
        throw new UsageError(
          `Cannot add ${path} to ${this.#file}, as ${keys.slice(0, at).join(".")} is not a plain map. ` +
            "Nothing was written. Make it one, or delete it.",
        );
      }
      const isLeaf = at === keys.length - 1;
      if (!parent.has(key)) {
        const name = new Scalar(key);
        if (isLeaf && comment) name.commentBefore = ` ${comment}`;
        name.spaceBefore = at === 0 && parent.items.length > 0 && comment !== undefined;
        parent.add(document.createPair(name, isLeaf ? value : {}));
      } else if (isLeaf) {
        // A scalar is changed in place, which keeps the comment beside it.
        const old = parent.get(key, true);
        if (isScalar(old)) delete old.source;
        parent.set(key, typeof value === "object" ? document.createNode(value) : value);
        const next = parent.get(key, true);
        if (old?.anchor && next) next.anchor = old.anchor;
      }
      parent = parent.get(key, true) ?? null;
    }
    // Readers differ in what they take for a number, and for a line break.
    visit(isNode(parent) ? parent : null, {
      Scalar(_key, node) {
        if (typeof node.value === "string" && /^[-+.]?\d|[^ -~]/.test(node.value))
          node.type = Scalar.QUOTE_DOUBLE;
      },
    });
    this.isChanged = true;
  }

  introduce(comment: string): void {
    this.#document.commentBefore ??= comment;
  }

  toString(): string {
    return this.#document.toString({ lineWidth: 0 });
  }
}

/** Brings the values up to date. It gives the settings whose default has changed, but which keep the user's value. */
export function updateValues(
  values: Editable,
  settings: readonly Setting[],
  earlier: (path: string) => unknown,
): Setting[] {
  const isFresh = values.keys.length === 0;
  if (isFresh) values.introduce(preface);
  return settings.filter(({ path, description, default: next, isOptional }) => {
    const [current, last] = [values.get(path), earlier(path)];
    const wasDeleted = !isFresh && isOptional && last !== undefined;
    if (current === undefined ? !wasDeleted : jsonEqual(current, last)) values.set(path, next, description);
    return !jsonEqual(last, next) && !jsonEqual(values.get(path), next);
  });
}

/** The chart's version follows the operator's for as long as the two are the same. */
export function updateChart(chart: Editable, name: string, appVersion: string): void {
  const versionOf = (tag: unknown) =>
    typeof tag === "string" && /^\d+\.\d+\.\d+([-_][\w.-]+)?$/.test(tag) ? tag.replace("_", "+") : "0.1.0";
  const version = chart.get("version");
  const isFollowing = version === undefined || version === versionOf(chart.get("appVersion"));
  const first = { apiVersion: "v2", name, description: `The ${name} operator`, type: "application" };
  if (chart.keys.length === 0) for (const [key, value] of Object.entries(first)) chart.set(key, value);
  if (isFollowing) chart.set("version", versionOf(appVersion));
  chart.set("appVersion", appVersion);
}
