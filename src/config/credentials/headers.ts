import { ConfigError, type Impersonation } from "../config.js";
import type { Credential } from "./credentials.js";

/** Node writes each character of a header as one byte, and the server reads UTF-8. */
function headerValue(text: string, source: string): string {
  if (!/[^\P{Cc}\t]/u.test(text)) return Buffer.from(text).toString("latin1");
  throw new ConfigError(`${source} holds a line break or another control character. Remove it.`);
}

export function bearer(token: string, source: string): string {
  if (token.trim() === "") throw new ConfigError(`${source} is empty. It must hold a token.`);
  return `Bearer ${headerValue(token.trim(), source)}`;
}

export function basic(username: string, password = ""): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}

function escapeHeaderName(name: string): string {
  return Buffer.from(name)
    .toString("latin1")
    .replace(/[^\w!#$&'*+.^`|~-]/g, (byte) => `%${byte.charCodeAt(0).toString(16).padStart(2, "0")}`)
    .toLowerCase();
}

export function impersonationHeaders(impersonate: Impersonation | undefined): Credential["headers"] {
  if (!impersonate) return {};
  const { user, uid, groups = [], extra = {} } = impersonate;
  const value = (text: string) => headerValue(text, "The identity to impersonate");
  const lists: Record<string, string[]> = {};
  const add = (name: string, values: readonly string[]) => {
    for (const text of values) (lists[name] ??= []).push(value(text));
  };
  add("impersonate-group", groups);
  for (const [key, values] of Object.entries(extra))
    add(`impersonate-extra-${escapeHeaderName(key)}`, values);
  return { "impersonate-user": value(user), ...(uid && { "impersonate-uid": value(uid) }), ...lists };
}
