import { unescape } from "node:querystring";
import type { User } from "./config.js";
import type { Field } from "./field.js";

export interface ServerUrl {
  /** Without credentials, query or trailing slash. */
  readonly server: string;
  /** From `user:password@`. */
  readonly login: Pick<User, "username" | "password"> | undefined;
}

export function parseServer(field: Field): ServerUrl {
  const remedy = "Write the API server's address, such as https://example.com:6443.";
  const text = field.text() ?? field.fail(`is missing. ${remedy}`);
  // kubectl takes a bare host:port for plain HTTP, whatever else the cluster says.
  const hasScheme = text.includes("://");
  const full = hasScheme ? text : `http://${text}`;
  const url = /^https?:\/\/[^/\\\s][^\\\s]*$/i.test(full) && URL.canParse(full) ? new URL(full) : undefined;
  if (!url || (!hasScheme && url.pathname !== "/"))
    return field.fail(`is not an http or https URL. ${remedy}`);
  return {
    server: url.origin + prefixOf(url),
    login: url.username ? { username: unescape(url.username), password: unescape(url.password) } : undefined,
  };
}

/** A URL's path without its last slashes. The lookbehind keeps the search linear. */
export function prefixOf({ pathname }: URL): string {
  return pathname.replace(/(?<!\/)\/+$/, "");
}
