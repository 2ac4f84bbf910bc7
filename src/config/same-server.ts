import type { Config } from "./config.js";

/** Whether two configs reach one server in one way, so that a client can go from one to the other and keep its watches. */
export function isSameServer(one: Config, other: Config): boolean {
  const route = ["server", "proxyUrl", "tlsServerName", "insecureSkipTlsVerify"] as const;
  return route.every((field) => (one[field] || undefined) === (other[field] || undefined));
}
