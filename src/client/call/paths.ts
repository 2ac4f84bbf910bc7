import { UsageError } from "../../core/errors.js";

export type Query = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

const loneSurrogate = /\p{Surrogate}/u;

/** One path segment. The server decodes before it routes, so escaping alone cannot make "/" or ".." safe. */
export function segment(action: string, what: string, value: unknown): string {
  if (typeof value !== "string" || value === "") {
    const type = Array.isArray(value) ? "a list" : `of type ${typeof value}`;
    const found = value === "" ? "empty" : value == null ? "missing" : type;
    throw new UsageError(`Cannot ${action}: the ${what} is ${found}. Give a string that is not empty.`);
  }
  if (value === "." || value === ".." || /[/%]/.test(value) || loneSurrogate.test(value)) {
    throw new UsageError(
      `Cannot ${action}: ${JSON.stringify(value)} cannot be a ${what}. ` +
        `It must be valid text other than "." and "..", without "/" or "%".`,
    );
  }
  return encodeURIComponent(value);
}

export function groupVersionPath(action: string, apiVersion: string): string {
  const slash = apiVersion.indexOf("/");
  const version = segment(action, "version", apiVersion.slice(slash + 1));
  if (slash < 0) return `/api/${version}`;
  return `/apis/${segment(action, "group", apiVersion.slice(0, slash))}/${version}`;
}

export function withQuery(path: string, query: Query): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value === undefined) continue;
    for (const item of typeof value === "object" ? value : [value]) search.append(name, String(item));
  }
  return search.size === 0 ? path : `${path}${path.includes("?") ? "&" : "?"}${search.toString()}`;
}
