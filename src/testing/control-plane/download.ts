import type { Reply } from "../../client/transport/exchange.js";
import { Transport } from "../../client/transport/transport.js";
import { proxyFor } from "../../config/proxy.js";
import { systemClock } from "../../core/clock.js";
import { ignore } from "../../core/async.js";
import { toError } from "../../core/errors.js";
import type { InstallOptions } from "./binaries.js";

const maxRedirects = 10;
const redirectCodes = [301, 302, 303, 307, 308];

/**
 * Gets a URL, following redirects, and hands the reply to `read`. It goes through the client's transport because
 * `fetch` ignores HTTPS_PROXY.
 */
export async function download<T>(
  url: string,
  { env, signal = new AbortController().signal }: InstallOptions,
  read: (reply: Reply) => Promise<T>,
): Promise<T> {
  let server = new URL(url);
  for (let redirects = 0; redirects <= maxRedirects; redirects++) {
    // A redirect can lead to another host, for which NO_PROXY may decide otherwise.
    const proxy = proxyFor({ server: server.origin }, env);
    const transport = new Transport(
      { server, proxy, tlsServerName: undefined, insecure: false },
      systemClock,
    );
    try {
      const path = server.pathname + server.search;
      const headers = { "user-agent": "keelson" };
      const reply = await transport.send(
        { method: "GET", path, headers, body: undefined, signal, onSend: ignore },
        {},
      );
      if (reply.status === 200) return await read(reply);
      const { location } = reply.headers;
      if (!location || !redirectCodes.includes(reply.status)) throw new Error(`HTTP ${reply.status}`);
      server = new URL(location, server);
    } catch (cause) {
      const route = proxy ? ` through the proxy ${proxy.host}` : "";
      throw new Error(`${url} could not be fetched${route}: ${toError(cause).message}.`, { cause });
    } finally {
      transport.destroy();
    }
  }
  throw new Error(`${url} could not be fetched: it redirects more than ${maxRedirects} times.`);
}
