import type { StandardSchemaV1 } from "@standard-schema/spec";
import { replaceSpans, wordFinder } from "../core/find-words.js";
import { isRecord, ownField } from "../core/json.js";
import type { Validator } from "./validator.js";

/** One small object can have thousands of problems, each under the same long key, so the account of them is bounded. */
const most = { problems: 20, keyLength: 100, lineLength: 2000 };

/** What the validator finds wrong with a spec, in lines that are safe to log. */
export function specProblems(validator: Validator, spec: unknown): string[] | Promise<string[]> {
  const describe = ({ issues = [] }: StandardSchemaV1.Result<unknown>) => [
    ...[...issues].slice(0, most.problems).map((issue) => describeIssue(issue, spec)),
    ...(issues.length > most.problems ? [`and ${issues.length - most.problems} more`] : []),
  ];
  const result = validator["~standard"].validate(spec);
  return result instanceof Promise ? result.then(describe) : describe(result);
}

function describeIssue({ path = [], message }: StandardSchemaV1.Issue, spec: unknown): string {
  let field = "spec";
  let value = spec;
  for (const segment of path) {
    const key = typeof segment === "object" ? segment.key : segment;
    field += typeof key === "number" ? `[${key}]` : `.${clip(String(key), most.keyLength)}`;
    if (Array.isArray(value)) value = value[Number(key)];
    else value = isRecord(value) ? ownField(value, String(key)) : undefined;
  }
  return clip(`${field}: ${withoutValues(message, value)}`.replace(/\s+/g, " "), most.lineLength);
}

/** Some validators end a message with the value that they got, and a refinement may put it anywhere. */
function withoutValues(message: string, value: unknown): string {
  const text = message.replace(/ (\(was |but received ).*/s, "");
  const spellings = stringsIn(value).flatMap((string) => [string, JSON.stringify(string).slice(1, -1)]);
  const find = wordFinder(new Set(spellings.filter((spelling) => spelling.trim() !== "")));
  // Parts of longer words are left alone, or the value "a" would leave nothing to read.
  const isWordAt = (position: number) => /[\p{L}\p{N}]/u.test(text.charAt(position));
  const spans = find(text).filter(
    ({ start, end }) => end - start >= 6 || !(isWordAt(start - 1) || isWordAt(end)),
  );
  return replaceSpans(text, spans, "…");
}

function stringsIn(value: unknown, found: string[] = []): string[] {
  if (typeof value === "string") found.push(value);
  else if (typeof value === "object" && value !== null)
    for (const each of Object.values(value)) stringsIn(each, found);
  return found;
}

function clip(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}
