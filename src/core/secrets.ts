/**
 * Keeps secret values out of messages. Callers say which values are secret, and spellings.ts knows how a
 * message may spell them. Messages come from users' code and from servers, and can be of any length, so all the
 * work here takes linear time.
 */
import { replaceSpans, type Span } from "./find-words.js";
import { toError } from "./errors.js";
import { isDictionary, isRecord } from "./json.js";
import type { KubeObject } from "./object.js";
import { spellingFinder } from "./spellings.js";

export type Masker = (text: string) => string;

export const redacted = "[redacted]";
/** How far into an error or a log field the masker looks. What lies beyond is left out, as it may hold anything. */
const reach = { levels: 32, values: 10_000 };
const omitted = "[omitted]";

export function isSecret({ apiVersion, kind }: Pick<KubeObject, "apiVersion" | "kind">): boolean {
  return kind === "Secret" && apiVersion === "v1";
}

/** A Secret with a copy of its values, for masking after the user's code may have changed it. Others stay as they are. */
export function withOwnData(object: KubeObject): KubeObject {
  return isSecret(object) && "data" in object && isRecord(object.data)
    ? Object.assign({ ...object }, { data: { ...object.data } })
    : object;
}

/** Makes a function that replaces every spelling of some values. Each may be given in the clear or in base64. */
export function maskerFor(values: Iterable<string>, mask = redacted): Masker {
  const find = spellingFinder([...values]);
  return (text) => replaceSpans(text, find(text), mask);
}

/** Masks the values of Secrets that become known one by one, as in a run that logs a line for each that it reads. */
export class SecretMasker {
  readonly #known = new WeakSet<KubeObject>();
  #added: KubeObject[] = [];
  /**
   * Each batch is more than twice the next, so a text is searched only a few times and a value is prepared only a few
   * times. One finder for all, or one for each Secret, would be quadratic.
   */
  readonly #batches: { readonly values: string[]; readonly find: (text: string) => Span[] }[] = [];

  add(secret: KubeObject): void {
    if (!this.#known.has(secret)) this.#added.push(secret);
    this.#known.add(secret);
  }

  readonly mask: Masker = (text) => {
    let values = this.#added.flatMap(valuesOf);
    this.#added = [];
    while ((this.#batches.at(-1)?.values.length ?? Infinity) <= 2 * values.length)
      values = values.concat(this.#batches.pop()?.values ?? []);
    if (values.length > 0) this.#batches.push({ values, find: spellingFinder(values) });
    const spans = this.#batches.flatMap(({ find }) => find(text)).sort((a, b) => a.start - b.start);
    return maskQuotedJson(replaceSpans(text, spans, redacted));
  };
}

/** Users' errors may quote what they read. This takes the values of some Secrets out of a text. */
export function maskValues(secrets: Iterable<KubeObject>, text: string): string {
  return maskerForSecrets(secrets)(text);
}

/** The error itself, or a masked copy if any part of it quotes a Secret: its causes, members and other fields too. */
export function maskError(secrets: readonly KubeObject[], error: Error): Error {
  return secrets.length === 0 ? error : toError(maskFields(maskerForSecrets(secrets), error));
}

/** What a user's callback threw for some objects, fit for a log if they are Secrets. */
export function maskThrown(thrown: unknown, ...objects: (KubeObject | undefined)[]): unknown {
  const secrets = objects.filter((object) => object !== undefined).filter(isSecret);
  return secrets.length === 0 ? thrown : maskError(secrets, toError(thrown));
}

/** A value itself if no text in it changes, and otherwise a masked copy. Users' loggers may print any field. */
export function maskFields(mask: Masker, root: unknown): unknown {
  let valuesLeft = reach.values;
  const open = new Set<unknown>();
  const circle = Symbol();
  const visit = (value: unknown): unknown => {
    if (typeof value === "string") return mask(value);
    if (typeof value !== "object" || value === null || value instanceof Date) return value;
    if (open.has(value)) return circle;
    if (open.size > reach.levels) return omitted;
    const json = jsonOf(value);
    if (json !== value) {
      open.add(value);
      const masked = visit(json);
      open.delete(value);
      return Object.is(masked, json) && json !== omitted ? value : masked;
    }
    const fields = fieldsOf(value);
    if (!fields) return omitted;
    open.add(value);
    const kept = fields.slice(0, Math.max(valuesLeft, value instanceof Error ? errorFields.length : 0));
    valuesLeft = Math.max(0, valuesLeft - kept.length);
    const masked = kept.map(([key, field]) => [isFixed(value, key) ? key : mask(key), visit(field)] as const);
    open.delete(value);
    const isSame = ([key, field]: (typeof masked)[number], at: number) =>
      key === fields[at]?.[0] && (field === circle || Object.is(field, fields[at][1]));
    if (masked.length === fields.length && masked.every(isSame)) return value;
    return copyOf(
      value,
      masked.map(([key, field]) => [key, field === circle ? omitted : field]),
    );
  };
  return visit(root);
}

const errorFields = ["name", "message", "stack", "cause", "errors"];

/** Whether a key is one that programs look for, and so no text of the user's. */
function isFixed(value: object, key: string): boolean {
  return Array.isArray(value) || (value instanceof Error && errorFields.includes(key));
}

/** What a logger prints of an object that has a `toJSON`, which may both hide fields and show private ones. */
function jsonOf(value: object): unknown {
  if (value instanceof Error || ArrayBuffer.isView(value)) return value;
  try {
    const toJSON: unknown = Reflect.get(value, "toJSON");
    return typeof toJSON === "function" ? toJSON.call(value) : value;
  } catch {
    return omitted;
  }
}

/** The fields of an error, a list or a plain object. Others, such as a Buffer or a Map, cannot be looked into. */
function fieldsOf(value: object): [string, unknown][] | undefined {
  try {
    if (!(value instanceof Error))
      return Array.isArray(value) || isDictionary(value) ? Object.entries(value) : undefined;
    const names = new Set([...errorFields.filter((name) => name in value), ...Object.keys(value)]);
    return [...names].map((name) => [name, Reflect.get(value, name)]);
  } catch {
    return undefined;
  }
}

function copyOf(original: object, fields: readonly (readonly [string, unknown])[]): unknown {
  if (Array.isArray(original)) return fields.map(([, field]) => field);
  if (!(original instanceof Error)) return Object.fromEntries(fields);
  // Metrics and the log tell bugs by these classes. A user's own class may have private fields, which no copy can have.
  const copy = new (
    [TypeError, RangeError, ReferenceError].find((bug) => original instanceof bug) ?? Error
  )();
  for (const [name, value] of fields)
    Object.defineProperty(copy, name, {
      value,
      writable: true,
      configurable: true,
      enumerable: !errorFields.includes(name),
    });
  return copy;
}

export function maskerForSecrets(secrets: Iterable<KubeObject>): Masker {
  const masker = new SecretMasker();
  for (const secret of secrets) masker.add(secret);
  return masker.mask;
}

function valuesOf(secret: KubeObject): string[] {
  return ["data" in secret && secret.data, "stringData" in secret && secret.stringData]
    .flatMap((field) => (isRecord(field) ? Object.values(field) : []))
    .filter((value) => typeof value === "string");
}

/**
 * `JSON.parse` quotes a piece of its input, which no search for whole values finds: `..."piece"... is not valid JSON`.
 * The piece may hold quotes of its own, so the mask reaches from the text's first quote to the last such ending.
 */
function maskQuotedJson(text: string): string {
  const ending = " is not valid JSON";
  if (!text.includes(ending)) return text;
  const opening = text.indexOf('"');
  const closing = Math.max(text.lastIndexOf(`"${ending}`), text.lastIndexOf(`"...${ending}`));
  if (closing <= opening) return text;
  const start = text.endsWith("...", opening) ? opening - "...".length : opening;
  return text.slice(0, start) + redacted + text.slice(text.indexOf(ending, closing));
}
