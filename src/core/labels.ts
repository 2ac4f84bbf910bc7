import { UsageError } from "./errors.js";
import { isDictionary, ownField } from "./json.js";
import type { StringMap } from "./object.js";
import { checkOptions } from "./options.js";

/** Kubernetes' structured selector, with `matchLabels` and `matchExpressions`. */
export interface LabelSelector {
  /** Labels that an object must have. */
  readonly matchLabels?: StringMap | undefined;
  /** Further requirements, all of which must hold. */
  readonly matchExpressions?:
    | readonly {
        readonly key: string;
        readonly operator: string;
        readonly values?: readonly string[] | undefined;
      }[]
    | undefined;
}

/** A selector string such as `app=web,tier in (a,b)`, a map of required labels, or a structured selector. */
export type Labels = string | StringMap | LabelSelector;

export interface Requirement {
  readonly key: string;
  readonly operator: "In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt";
  readonly values: readonly string[];
}

/** Requirements that must all hold, in a canonical order. An empty selector matches everything. */
export type Selector = readonly Requirement[];

const namePattern = /^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$/;
const subdomainPattern = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;
const nameRule = `at most 63 letters, digits, "-", "_" or ".", with a letter or digit at each end`;

export function isLabelValue(value: string): boolean {
  return value === "" || namePattern.test(value);
}

/** The form of label keys and finalizer names: an optional DNS prefix and a slash, then a name. */
export function isQualifiedName(key: string): boolean {
  const slash = key.indexOf("/");
  if (slash >= 0 && (slash > 253 || !subdomainPattern.test(key.slice(0, slash)))) return false;
  return namePattern.test(key.slice(slash + 1));
}

export function parseLabels(labels: Labels | undefined): Selector {
  if (labels === undefined) return [];
  const requirements = typeof labels === "string" ? fromText(labels) : fromObject(labels);
  return requirements.sort((a, b) => (formatRequirement(a) < formatRequirement(b) ? -1 : 1));
}

export function formatLabels(selector: Selector): string {
  return selector.map(formatRequirement).join(",");
}

export function matchesLabels(selector: Selector, labels: StringMap | undefined): boolean {
  for (const requirement of selector) {
    if (!holds(requirement, ownField(labels, requirement.key))) return false;
  }
  return true;
}

/** Whether a requirement holds for the value of its label, where `undefined` stands for an absent one. */
export function holds({ operator, values }: Requirement, value: string | undefined): boolean {
  if (value === undefined) return operator === "NotIn" || operator === "DoesNotExist";
  switch (operator) {
    case "In":
      return values.includes(value);
    case "NotIn":
      return !values.includes(value);
    case "Exists":
      return true;
    case "DoesNotExist":
      return false;
    case "Gt":
      return isInt64(value) && values.every((bound) => BigInt(value) > BigInt(bound));
    case "Lt":
      return isInt64(value) && values.every((bound) => BigInt(value) < BigInt(bound));
  }
}

function isInt64(value: string): boolean {
  return /^\d+$/.test(value) && BigInt(value) < 2n ** 63n;
}

function formatRequirement({ key, operator, values }: Requirement): string {
  const list = values.join(",");
  switch (operator) {
    case "In":
      return values.length === 1 ? `${key}=${list}` : `${key} in (${list})`;
    case "NotIn":
      return values.length === 1 ? `${key}!=${list}` : `${key} notin (${list})`;
    case "Exists":
      return key;
    case "DoesNotExist":
      return `!${key}`;
    case "Gt":
      return `${key}>${list}`;
    case "Lt":
      return `${key}<${list}`;
  }
}

function invalid(problem: string): UsageError {
  return new UsageError(`Invalid label selector: ${problem}.`);
}

function requirement(
  key: unknown,
  operator: Requirement["operator"],
  values: readonly unknown[],
): Requirement {
  if (typeof key !== "string" || !isQualifiedName(key)) {
    throw invalid(
      `${JSON.stringify(key)} is not a label key. Use an optional "dns.prefix/", then ${nameRule}`,
    );
  }
  const texts = values.map((value) => {
    if (typeof value === "string" && isLabelValue(value)) return value;
    throw invalid(`${JSON.stringify(value)} is not a value for "${key}". Use a string of ${nameRule}`);
  });
  if ((operator === "Gt" || operator === "Lt") && !texts.every(isInt64)) {
    throw invalid(`"${key}" can be compared only with a whole number`);
  }
  return { key, operator, values: [...new Set(texts)].sort() };
}

function fromObject(labels: StringMap | LabelSelector): Requirement[] {
  if (!isDictionary(labels)) {
    throw invalid("give a string, a plain object of labels, or { matchLabels, matchExpressions }");
  }
  const fromMap = (map: object) => Object.entries(map).map(([key, value]) => requirement(key, "In", [value]));
  const isStructured = (["matchLabels", "matchExpressions"] as const).some(
    (field) => field in labels && typeof labels[field] !== "string",
  );
  if (!isStructured) return fromMap(labels);

  checkOptions("Invalid label selector", labels, ["matchLabels", "matchExpressions"]);
  const { matchLabels, matchExpressions } = labels as LabelSelector;
  if (!isDictionary(matchLabels ?? {})) throw invalid("matchLabels must be a plain object of labels");
  if (!Array.isArray(matchExpressions ?? [])) throw invalid("matchExpressions must be an array");
  const expressions = (matchExpressions ?? []).map((expression) => {
    checkOptions("Invalid label selector: matchExpressions", expression, ["key", "operator", "values"]);
    const { key, operator, values } = expression;
    if (!Array.isArray(values ?? [])) throw invalid(`the values for "${key}" must be an array`);
    const takesValues = operator === "In" || operator === "NotIn";
    if (!takesValues && operator !== "Exists" && operator !== "DoesNotExist") {
      throw invalid(`unknown operator "${operator}". Use In, NotIn, Exists or DoesNotExist`);
    }
    if (takesValues !== Boolean(values?.length)) {
      throw invalid(
        `${operator} on "${key}" ${takesValues ? "needs at least one value" : "takes no values"}`,
      );
    }
    return requirement(key, operator, values ?? []);
  });
  return [...fromMap(matchLabels ?? {}), ...expressions];
}

const operatorBySymbol = new Map<string | undefined, Requirement["operator"]>([
  ["=", "In"],
  ["==", "In"],
  ["in", "In"],
  ["!=", "NotIn"],
  ["notin", "NotIn"],
  [">", "Gt"],
  ["<", "Lt"],
]);

function fromText(text: string): Requirement[] {
  const tokens = [...(text.match(/==|!=|[=!<>(),]|[^=!<>(), \t\r\n]+/g) ?? [])].reverse();
  const take = (token: string) => tokens.at(-1) === token && tokens.pop() === token;
  const value = () => (/^[^=!<>(),]/.test(tokens.at(-1) ?? "") ? tokens.pop() : "");
  const expected = (what: string) =>
    invalid(`expected ${what} in ${JSON.stringify(text)}. Write it like "app=web,tier in (a,b),!legacy"`);

  const next = (): Requirement => {
    const negated = take("!");
    const key = value();
    if (!key) throw expected("a label key");
    if (negated) return requirement(key, "DoesNotExist", []);
    if (tokens.length === 0 || tokens.at(-1) === ",") return requirement(key, "Exists", []);
    const symbol = tokens.pop();
    const operator = operatorBySymbol.get(symbol);
    if (!operator) throw expected(`an operator after "${key}"`);
    if (symbol !== "in" && symbol !== "notin") return requirement(key, operator, [value()]);
    if (!take("(")) throw expected(`"(" after "${symbol}"`);
    const values = [value()];
    while (take(",")) values.push(value());
    if (!take(")")) throw expected('")"');
    return requirement(key, operator, values);
  };

  if (tokens.length === 0) return [];
  const requirements = [next()];
  while (take(",")) requirements.push(next());
  if (tokens.length > 0) throw expected(`"," before "${tokens.at(-1) ?? ""}"`);
  return requirements;
}
