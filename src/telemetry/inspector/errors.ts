// Puts what a run threw into words. Users' code can throw anything: a circle of causes, an AggregateError of a
// million members, a message of any length, or fields that throw when they are read.
import { messageOf } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import type { Reason, RunStory } from "./model.js";
import { shorten } from "./wording.js";

const mostReasons = 10;
/** How many errors are looked at, those that add nothing included. */
const mostVisits = 50;
const longestError = 2000;
const longestReason = 400;

/** An error's text, and those of its causes and members. Each is masked before it is cut, or half a value would show. */
export function explain(error: Error, mask: (text: string) => string): Pick<RunStory, "error" | "reasons"> {
  const headline = shorten(mask(textOf(error)), longestError);
  const reasons: Reason[] = [];
  const seen = new Set<unknown>([error]);
  let visits = 0;

  /** Returns whether every error below `outer` was told. */
  const visit = (outer: unknown, outerText: string, depth: number): boolean =>
    innerErrorsOf(outer).every((inner) => {
      if (++visits > mostVisits) return false;
      if (seen.has(inner)) return true;
      seen.add(inner);
      const text = shorten(mask(textOf(inner)), longestReason);
      // A wrapper often quotes the message of what it wraps.
      if (outerText.includes(text.replace(/^\w*Error: /, ""))) return visit(inner, outerText, depth);
      if (reasons.length === mostReasons) return false;
      reasons.push({ depth, text });
      return visit(inner, text, depth + 1);
    });
  if (!visit(error, headline, 0)) reasons.push({ depth: 0, text: "…and more" });
  return { error: headline, reasons };
}

/** The error in one line, which ends with the first of its root causes. */
export function summarise({ error, reasons }: Pick<RunStory, "error" | "reasons">, length: number): string {
  const root = reasons?.find(({ depth }, at) => (reasons[at + 1]?.depth ?? 0) <= depth);
  return root ? `${shorten(error ?? "", length / 2)}: ${root.text}` : (error ?? "");
}

function innerErrorsOf(error: unknown): unknown[] {
  try {
    if (!isRecord(error)) return [];
    const members: unknown[] = Array.isArray(error.errors) ? error.errors.slice(0, mostVisits + 1) : [];
    return [...members, error.cause].filter((inner) => inner !== undefined && inner !== null);
  } catch {
    return [];
  }
}

/** Of an object, only the name, message and code are told. Its other fields may hold a request, or a whole Secret. */
function textOf(error: unknown): string {
  try {
    if (!isRecord(error)) return typeof error === "string" || typeof error === "number" ? String(error) : "";
    const text = (value: unknown) => (typeof value === "string" ? value : "");
    const name = text(error.name);
    const message = (error instanceof Error ? messageOf(error) : text(error.message)) || text(error.code);
    // These names say nothing that the run's result does not.
    const isPlain = name === "Error" || name === "TerminalError";
    return (isPlain && message) || [name, message].filter(Boolean).join(": ");
  } catch {
    return "An error that cannot be read";
  }
}
