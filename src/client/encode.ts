import { UsageError } from "../core/errors.js";

const maxDepth = 500;
/** In a CRD's schema these are floating point on the server too, so rounding them changes nothing. */
const schemaBounds = new Set<unknown>(["maximum", "minimum"]);

/** Whether `JSON.parse` may have rounded an int64 to give this. Past 2^63 the server itself holds a float. */
function mayBeRounded(value: number): boolean {
  return Math.abs(value) >= 2 ** 53 && Math.abs(value) <= 2 ** 63;
}

export function holdsRoundedInteger(value: unknown): boolean {
  if (typeof value === "number") return mayBeRounded(value);
  return typeof value === "object" && value !== null && Object.values(value).some(holdsRoundedInteger);
}

/** Like `JSON.stringify`, but it writes a bigint's digits, and refuses what would silently become something else. */
export function encodeJson(action: string, body: unknown): Buffer {
  const path: (string | number)[] = [];
  const refuse = (problem: string) => {
    const field = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${key}`)).join("");
    return new UsageError(`Cannot ${action}: ${field.replace(/^\./, "") || "the body"} ${problem}.`);
  };

  const number = (value: number): string => {
    if (!Number.isFinite(value)) throw refuse(`is ${value}, which JSON cannot hold`);
    if (mayBeRounded(value) && !(schemaBounds.has(path.at(-1)) && path.includes("openAPIV3Schema"))) {
      throw refuse(
        "is an integer past 2^53, so JavaScript may have rounded it. " +
          "Use modify() or a patch that leaves it alone, or give its exact value as a bigint",
      );
    }
    return String(value);
  };

  const at = (key: string | number, value: unknown): string => {
    if (path.push(key) > maxDepth) {
      path.length = 5;
      throw refuse("contains itself, or is nested too deeply");
    }
    const text = encode(value);
    path.pop();
    return text;
  };

  const object = (value: object): string => {
    if (Array.isArray(value)) return `[${Array.from(value, (item, index) => at(index, item)).join(",")}]`;
    if (ArrayBuffer.isView(value)) throw refuse('is binary. Write it as a string, with toString("base64")');
    if (value instanceof Map || value instanceof Set)
      throw refuse("is a Map or Set. Use a plain object or array");
    if (value instanceof Promise) throw refuse("is a promise. Await it first");
    if (value instanceof Date && Number.isNaN(value.getTime())) throw refuse("is an invalid Date");
    if ("toJSON" in value && typeof value.toJSON === "function")
      return encode((value.toJSON as () => unknown)());
    let text = "";
    for (const [key, field] of Object.entries(value)) {
      if (field !== undefined) text += `${text && ","}${JSON.stringify(key)}:${at(key, field)}`;
    }
    return `{${text}}`;
  };

  const encode = (value: unknown): string => {
    if (typeof value === "string") return JSON.stringify(value);
    if (typeof value === "number") return number(value);
    if (typeof value === "boolean" || typeof value === "bigint") return String(value);
    if (typeof value === "object") return value === null ? "null" : object(value);
    throw refuse(`is ${value === undefined ? "undefined" : `a ${typeof value}`}, which JSON cannot hold`);
  };

  return Buffer.from(encode(body));
}
