import { BlockList, isIP } from "node:net";
import { domainToASCII } from "node:url";
import { type Config, ConfigError, type Environment } from "./config.js";

const schemes = ["http:", "https:", "socks5:", "socks5h:"];

/** Parses a proxy's URL. The error does not quote it, since it may hold a password. */
export function parseProxyUrl(text: string, source: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.hostname && schemes.includes(url.protocol)) {
    // Go resolves names at the proxy under either scheme.
    if (url.protocol === "socks5h:") url.protocol = "socks5:";
    return url;
  }
  const problem = url?.hostname
    ? `has the unsupported scheme "${url.protocol.slice(0, -1)}"`
    : "is not a URL";
  throw new ConfigError(`${source} ${problem}. Write http://, https:// or socks5://, then host:port.`);
}

/** The proxy for a cluster: its own, else the environment's, read as Go reads it. */
export function proxyFor(
  config: Pick<Config, "server" | "proxyUrl">,
  env: Environment = process.env,
): URL | undefined {
  if (config.proxyUrl) return parseProxyUrl(config.proxyUrl, "proxyUrl");
  const server = new URL(config.server);
  const name = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const proxy = variable(env, name);
  if (!proxy || goesDirect(server, variable(env, "NO_PROXY") ?? "")) return undefined;
  return parseProxyUrl(proxy.includes("://") ? proxy : `http://${proxy}`, name);
}

function variable(env: Environment, name: string): string | undefined {
  return env[name] || env[name.toLowerCase()];
}

function goesDirect(server: URL, noProxy: string): boolean {
  const host = server.hostname.replace(/^\[|\]$/g, "");
  const port = server.port || (server.protocol === "https:" ? "443" : "80");
  const entries = ["127.0.0.0/8", "::1", ...noProxy.toLowerCase().split(",")];
  return host === "localhost" || entries.some((entry) => matches(entry.trim(), host, port));
}

function matches(entry: string, host: string, port: string): boolean {
  if (entry === "*") return true;
  const [, network, bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (network !== undefined) return inSubnet(host, network, Number(bits));

  const [, name = entry, onlyPort] = /^\[(.*)\]:(\d*)$/.exec(entry) ?? /^([^:]*):(\d*)$/.exec(entry) ?? [];
  if (!name || (onlyPort && onlyPort !== port)) return false;
  if (isIP(name)) return inSubnet(host, name, isIP(name) === 4 ? 32 : 128);
  if (isIP(host)) return false;
  const domain = domainToASCII(name.replace(/^\*\./, "."));
  if (!domain) return false;
  // A leading dot means subdomains only.
  return domain.startsWith(".") ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function inSubnet(host: string, network: string, bits: number): boolean {
  const version = isIP(network);
  if (!version || version !== isIP(host) || bits > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? "ipv4" : "ipv6";
  const subnet = new BlockList();
  subnet.addSubnet(network, bits, family);
  return subnet.check(host, family);
}
