import { randomUUID } from "node:crypto";
import { UsageError } from "./errors.js";
import { type JsonObject, leavesOf } from "./json.js";

export const maxWriteNesting = 500;
/** In a CRD's schema these are floating point on the server too, so rounding them changes nothing. */
const schemaBounds = new Set<unknown>(["maximum", "minimum"]);

/** Whether `JSON.parse` may have rounded an int64 to give this. Past 2^63 the server itself holds a float. */
function mayBeRounded(value: number): boolean {
  return Math.abs(value) >= 2 ** 53 && Math.abs(value) <= 2 ** 63;
}

export function holdsRoundedInteger(value: unknown): boolean {
  for (const leaf of leavesOf(value)) if (typeof leaf === "number" && mayBeRounded(leaf)) return true;
  return false;
}

/** Like `JSON.stringify`, but it writes a bigint's digits, and refuses what would silently become something else. */
export function encodeJson(action: string, body: unknown): Buffer {
  const { text, marker } = stringify(action, body);
  return toBytes(marker ? text.replace(new RegExp(`"${marker}(-?\\d+)"`, "g"), "$1") : text);
}

/**
 * A value as the server would give it back, so that the two compare. It refuses what `encodeJson` refuses. A
 * bigint stays one only where a number could not hold it.
 */
export function asJson(action: string, body: JsonObject): JsonObject {
  const { text, marker } = stringify(action, body);
  const revive = (_key: string, value: unknown) => {
    if (!marker || typeof value !== "string" || !value.startsWith(marker)) return value;
    const digits = value.slice(marker.length);
    return Number.isSafeInteger(Number(digits)) ? Number(digits) : BigInt(digits);
  };
  return JSON.parse(text, marker ? revive : undefined) as JsonObject;
}

/** If the body holds bigints, each is written as a string of the marker and its digits. */
function stringify(action: string, body: unknown): { text: string; marker?: string } {
  const survey: Survey = { path: [], hasBigint: false };
  const problem = findProblem(body, survey);
  if (problem) {
    const field = survey.path.map((key) => (typeof key === "number" ? `[${key}]` : `.${key}`)).join("");
    throw new UsageError(`Cannot ${action}: ${field.replace(/^\./, "") || "the body"} ${problem}.`);
  }
  if (!survey.hasBigint) return { text: JSON.stringify(body) };
  // Node 20 has no JSON.rawJSON, so the digits travel in a string that no user's text can equal.
  const marker = randomUUID();
  const text = JSON.stringify(body, (_, value: unknown) =>
    typeof value === "bigint" ? `${marker}${value}` : value,
  );
  return { text, marker };
}

/** The server reads an apply as YAML, which refuses these characters or takes them for line breaks. */
function toBytes(json: string): Buffer {
  return Buffer.from(json.replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, unicodeEscape));
}

/** Writes a character as JSON does, such as `\u2028`. */
export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

interface Survey {
  /** Left pointing at the problem, if there is one. */
  readonly path: (string | number)[];
  hasBigint: boolean;
}

function findProblem(value: unknown, survey: Survey): string | undefined {
  switch (typeof value) {
    case "string":
    case "boolean":
      return undefined;
    case "number":
      return numberProblem(value, survey.path);
    case "bigint":
      survey.hasBigint = true;
      return undefined;
    case "object":
      return value === null ? undefined : (classProblem(value) ?? fieldProblem(value, survey));
    default:
      return `is ${value === undefined ? "undefined" : `a ${typeof value}`}, which JSON cannot hold`;
  }
}

function numberProblem(value: number, path: Survey["path"]): string | undefined {
  if (!Number.isFinite(value)) return `is ${value}, which JSON cannot hold`;
  if (!mayBeRounded(value)) return undefined;
  if (schemaBounds.has(path.at(-1)) && path.includes("openAPIV3Schema")) return undefined;
  return (
    "is an integer past 2^53, so JavaScript may have rounded it. " +
    "Use modify() or a patch that leaves it alone, or give its exact value as a bigint"
  );
}

function classProblem(value: object): string | undefined {
  if (value.constructor === Object || Array.isArray(value)) return undefined;
  if (ArrayBuffer.isView(value)) return 'is binary. Write it as a string, with toString("base64")';
  if (value instanceof Map || value instanceof Set) return "is a Map or Set. Use a plain object or array";
  if (value instanceof Promise) return "is a promise. Await it first";
  return value instanceof Date && Number.isNaN(value.getTime()) ? "is an invalid Date" : undefined;
}

function fieldProblem(value: object, survey: Survey): string | undefined {
  const { path } = survey;
  if (path.length > maxWriteNesting) {
    path.length = 5;
    return "contains itself, or is nested too deeply";
  }
  // An object with toJSON answers for its own form.
  if ("toJSON" in value && typeof value.toJSON === "function") return undefined;
  const isList = Array.isArray(value);
  for (const key of isList ? value.keys() : Object.keys(value)) {
    const field = (value as Record<string, unknown>)[key];
    if (typeof field === "string" || (field === undefined && !isList)) continue;
    path.push(key);
    const problem = findProblem(field, survey);
    if (problem) return problem;
    path.pop();
  }
  return undefined;
}
