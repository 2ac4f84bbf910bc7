// What the comparisons of a CRD's parts give, and the few ways of comparing that they share.
import { jsonEqual, type JsonObject, ownField } from "../../core/json.js";

/** One difference. Its text is a sentence that starts in lower case, so that a field's path can stand before it. */
export interface Finding {
  readonly breaking: boolean;
  readonly text: string;
}

export function breaks(text: string): Finding {
  return { breaking: true, text };
}

export function harmless(text: string): Finding {
  return { breaking: false, text };
}

/** The values of `these` that are not among `those`. */
export function lacking<T>(these: readonly T[] = [], those: readonly T[] = []): T[] {
  return these.filter((one) => !those.some((other) => jsonEqual(one, other)));
}

/** A user's value as JSON, which also keeps line breaks and control characters out of a message. */
export function shown(value: unknown): string {
  return JSON.stringify(value);
}

const mostListed = 10;

/** Joins words as in `a, b and c`, and counts the end of a long list. */
export function listed(words: readonly string[]): string {
  const rest = words.length - mostListed;
  const named = rest > 1 ? [...words.slice(0, mostListed), `${rest} more`] : words;
  return [named.slice(0, -1).join(", "), ...named.slice(-1)].filter(Boolean).join(" and ");
}

/** A difference in a key that no comparison knows counts as breaking, because nothing shows that it is safe. */
export function unrecognised(before: JsonObject, after: JsonObject, known: readonly string[]): Finding[] {
  return Object.keys({ ...before, ...after })
    .filter((key) => !known.includes(key) && !jsonEqual(ownField(before, key), ownField(after, key)))
    .map((key) => breaks(`${shown(key)} changes, and keelson cannot tell whether that is safe.`));
}
