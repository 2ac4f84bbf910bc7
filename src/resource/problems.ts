import type { StandardSchemaV1 } from "@standard-schema/spec";
import { isRecord, ownField } from "../core/json.js";
import type { Validator } from "./validator.js";

/** What the validator finds wrong with a spec, in lines that are safe to log. */
export function specProblems(validator: Validator, spec: unknown): string[] | Promise<string[]> {
  const describe = ({ issues = [] }: StandardSchemaV1.Result<unknown>) =>
    [...issues].map((issue) => describeIssue(issue, spec));
  const result = validator["~standard"].validate(spec);
  return result instanceof Promise ? result.then(describe) : describe(result);
}

function describeIssue({ path = [], message }: StandardSchemaV1.Issue, spec: unknown): string {
  let field = "spec";
  let value = spec;
  for (const segment of path) {
    const key = typeof segment === "object" ? segment.key : segment;
    field += typeof key === "number" ? `[${key}]` : `.${String(key)}`;
    if (Array.isArray(value)) value = value[Number(key)];
    else value = isRecord(value) ? ownField(value, String(key)) : undefined;
  }
  return `${field}: ${withoutValues(message, value)}`.replace(/\s+/g, " ");
}

/** Some validators end a message with the value that they got, and a refinement may put it anywhere. */
function withoutValues(message: string, value: unknown): string {
  let text = message.replace(/ (\(was |but received ).*/s, "");
  const spellings = stringsIn(value).flatMap((string) => [string, JSON.stringify(string).slice(1, -1)]);
  for (const spelling of spellings.sort((a, b) => b.length - a.length)) {
    if (spelling.trim() !== "") text = blankOut(text, spelling);
  }
  return text;
}

/** Leaves parts of longer words alone, or the value "a" would leave nothing to read. */
function blankOut(text: string, value: string): string {
  const isWordAt = (position: number) => /[\p{L}\p{N}]/u.test(text.charAt(position));
  return text.replaceAll(value, (match, start: number) =>
    match.length < 6 && (isWordAt(start - 1) || isWordAt(start + match.length)) ? match : "…",
  );
}

function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}
