import { UsageError } from "./errors.js";
import { isDictionary, isRecord, ownField } from "./json.js";
import type { StringMap } from "./object.js";

/** A field selector string such as `spec.nodeName=a,status.phase!=Failed`, or a map of required values. */
export type Fields = string | StringMap;

export type FieldSelector = readonly {
  readonly path: string;
  readonly equal: boolean;
  readonly value: string;
}[];

const pathPattern = /^[\w.-]+$/;

export function parseFields(fields: Fields | undefined): FieldSelector {
  if (fields === undefined) return [];
  if (typeof fields === "string") return (fields.match(/(?:\\[^]?|[^\\,])+/g) ?? []).map(parseTerm);
  if (!isDictionary(fields)) throw invalid("a value that is neither a string nor a plain object");
  return Object.entries<unknown>(fields).map(([path, value]) => {
    if (!pathPattern.test(path) || typeof value !== "string") throw invalid(`the entry "${path}"`);
    return { path, equal: true, value };
  });
}

function parseTerm(term: string): FieldSelector[number] {
  const [, path, operator, value = ""] = /^\s*([\w.-]+)\s*(!=|==|=)((?:\\[\\,=]|[^\\=])*)$/.exec(term) ?? [];
  if (!path) throw invalid(JSON.stringify(term));
  return { path, equal: operator !== "!=", value: value.replace(/\\(.)/g, "$1") };
}

function invalid(what: string): UsageError {
  return new UsageError(
    `Invalid field selector: cannot read ${what}. Write it like "spec.nodeName=a,status.phase!=Failed" ` +
      `or { "spec.nodeName": "a" }.`,
  );
}

export function formatFields(selector: FieldSelector): string {
  return selector
    .map(({ path, equal, value }) => `${path}${equal ? "=" : "!="}${value.replace(/[\\,=]/g, "\\$&")}`)
    .sort()
    .join(",");
}

/**
 * Whether the server would select an object, or `undefined` where only the server can tell: it fills in
 * defaults for absent fields, and a few selector names are not paths at all.
 */
export function matchesFields(selector: FieldSelector, object: unknown): boolean | undefined {
  let verdict: true | undefined = true;
  for (const { path, equal, value } of selector) {
    const found = path.split(".").reduce((at, key) => (isRecord(at) ? ownField(at, key) : undefined), object);
    if (typeof found !== "string" && typeof found !== "number" && typeof found !== "boolean")
      verdict = undefined;
    else if ((String(found) === value) !== equal) return false;
  }
  return verdict;
}
