// The paths that users give to `handOver`, and how to take the fields that they name out of a body or an object.
import { UsageError } from "../../core/errors.js";
import { isRecord, ownField } from "../../core/json.js";

/** A field's name, or the values by which a list item is chosen. */
export type Step = string | Readonly<Record<string, string>>;

export interface HandedField {
  /** The path as the user wrote it. */
  readonly text: string;
  readonly steps: readonly Step[];
}

/** `.name`, `["any.name"]` or `[key=value,key=value]`. */
const stepPattern = /\.([\w$-]+)|\["([^"\\]+)"\]|\[([\w-]+=[^\],="]+(?:,[\w-]+=[^\],="]+)*)\]/gy;

const itemSyntax = 'Choose a list item by its key, as in "spec.template.spec.containers[name=app].image".';
export const keyProblem = "It is a key of its list item. Hand over the whole item, or another of its fields.";

export function refusal(text: string, problem: string): UsageError {
  return new UsageError(`ctx.apply: cannot hand over ${JSON.stringify(text)}. ${problem}`);
}

export function parseHandOver(given: unknown, { isSecret }: { isSecret: boolean }): HandedField[] {
  if (given === undefined) return [];
  if (!Array.isArray(given) || !given.every((text) => typeof text === "string"))
    throw new UsageError('ctx.apply: handOver must be an array of paths, such as ["spec.replicas"].');
  return given.map((text) => {
    const [first = "", ...rest] = stepsIn(text);
    const steps = [isSecret && first === "stringData" ? "data" : first, ...rest];
    const problem = problemWith(steps);
    if (problem) throw refusal(text, problem);
    return { text, steps };
  });
}

function stepsIn(text: string): Step[] {
  const matches = [...`.${text}`.matchAll(stepPattern)];
  if (matches.map(([whole]) => whole).join("") !== `.${text}`) {
    const remedy = /\[(\d+|\*)?\]/.test(text)
      ? itemSyntax
      : `Write a path like spec.replicas, metadata.annotations["example.com/key"] or spec.ports[name=http].nodePort.`;
    throw refusal(text, remedy);
  }
  const choice = (pairs: string) =>
    Object.fromEntries(pairs.split(",").map((pair) => pair.split("=") as [string, string]));
  return matches.map(([, name, quoted, pairs = ""]) => name ?? quoted ?? choice(pairs));
}

function problemWith(steps: readonly Step[]): string | undefined {
  const [first, second, third] = steps;
  if (first === "apiVersion" || first === "kind")
    return "It says what the child is. Leave it out of handOver.";
  const [item, last] = [steps.at(-2), steps.at(-1)];
  if (isRecord(item) && typeof last === "string" && Object.hasOwn(item, last)) return keyProblem;
  if (first !== "metadata") return undefined;
  if ((second !== "labels" && second !== "annotations") || typeof third !== "string" || steps.length > 3)
    return `In metadata, name one label or annotation, as in metadata.annotations["example.com/key"].`;
  return third.startsWith("keelson.dev/")
    ? "keelson needs its own marks. Leave it out of handOver."
    : undefined;
}

export function isChosen(item: unknown, choice: Exclude<Step, string>): boolean {
  if (!isRecord(item)) return false;
  return Object.entries(choice).every(([name, text]) => {
    const value = ownField(item, name) ?? (name === "protocol" ? "TCP" : undefined);
    return typeof value === "string"
      ? value === text
      : (typeof value === "number" || typeof value === "boolean") && String(value) === text;
  });
}

/** A copy of a body or an object that lacks the fields, and the maps and lists that held nothing else. */
export function without<T extends object>(object: T, fields: readonly HandedField[]): T {
  return fields.reduce((rest, field) => cut(rest, field.steps, field.text) as T, object);
}

export function cut(value: unknown, [step, ...rest]: readonly Step[], text: string): unknown {
  if (step === undefined) return undefined;
  if (value == null) return value;
  if (typeof step === "string") {
    if (Array.isArray(value)) throw refusal(text, `"${step}" is looked for in a list. ${itemSyntax}`);
    if (!isRecord(value))
      throw refusal(text, `"${step}" is looked for in a plain value. End the path earlier.`);
    const before = ownField(value, step);
    const after = cut(before, rest, text);
    if (after === before) return value;
    const result = { ...value, [step]: after };
    return Object.values(result).some((inner) => inner !== undefined) ? result : undefined;
  }
  if (!Array.isArray(value))
    throw refusal(text, `An item is looked for in what is not a list. Write a map's key as ["key"].`);
  if (!value.some((item) => isChosen(item, step))) return value;
  const items = value.map((item: unknown) => (isChosen(item, step) ? cut(item, rest, text) : item));
  const left = items.filter((item) => item !== undefined);
  return left.length > 0 ? left : undefined;
}
