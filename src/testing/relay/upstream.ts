import { randomBytes, timingSafeEqual } from "node:crypto";
import * as http from "node:http";
import * as https from "node:https";
import { urlToHttpOptions } from "node:url";
import { maxHeaderBytes } from "../../client/transport/exchange.js";
import { addressOf } from "../../client/transport/sockets.js";
import { trusting } from "../../client/transport/trust.js";
import type { Config } from "../../config/config.js";
import type { Credentials } from "../../config/credentials/credentials.js";
import { ignore } from "../../core/async.js";

export interface Outgoing {
  readonly method: string;
  readonly url: string;
  readonly headers: http.OutgoingHttpHeaders;
  readonly body: Buffer;
  readonly token: string | undefined;
  readonly signal: AbortSignal;
}

/** Shorter than the server's 90 s, so that it never closes a connection just as we reuse it. */
const idleMs = 30_000;

/** The way to the real server. It lends the config's identity only to callers that hold `token`. */
export class Upstream {
  readonly token = randomBytes(32).toString("hex");
  readonly #config: Config;
  readonly #credentials: Credentials;
  readonly #server: URL;
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;

  constructor(config: Config, credentials: Credentials) {
    this.#config = config;
    this.#credentials = credentials;
    this.#server = new URL(config.server);
    this.#transport = this.#server.protocol === "https:" ? https : http;
    this.#agent = new this.#transport.Agent({ keepAlive: true, timeout: idleMs, maxFreeSockets: 16 });
  }

  /** If the status is 101, the response's socket is the caller's to use and to close. */
  async send({ method, url, headers, body, token, signal }: Outgoing): Promise<http.IncomingMessage> {
    const credential = await this.#credentials.current({ signal });
    const isOurs = this.#isOurs(token);
    const { ca, cert, key } = credential.tls;
    const options: https.RequestOptions = {
      ...urlToHttpOptions(this.#server),
      auth: null,
      path: this.#server.pathname.replace(/\/$/, "") + url,
      method,
      headers: isOurs ? withIdentity(headers, credential.headers) : headers,
      agent: this.#agent,
      signal,
      maxHeaderSize: maxHeaderBytes,
      ...trusting(this.#config.tlsServerName || addressOf(this.#server).host, ca),
      // An agent never shares a connection between requests whose certificates differ.
      ...(isOurs && { cert, key }),
      rejectUnauthorized: !this.#config.insecureSkipTlsVerify,
    };
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const request = this.#transport.request(options, (incoming) => resolve(incoming.on("error", ignore)));
      request.maxHeadersCount = 0;
      request.on("upgrade", (incoming, socket, head) => {
        socket.on("error", ignore).setTimeout(0).unshift(head);
        resolve(incoming);
      });
      request.on("error", reject).end(body);
    });
    if (isOurs && response.statusCode === 401)
      await this.#credentials.rejected(credential, { signal }).catch(ignore);
    return response;
  }

  close(): void {
    this.#agent.destroy();
  }

  #isOurs(token: string | undefined): boolean {
    const [given, ours] = [Buffer.from(token ?? ""), Buffer.from(this.token)];
    return given.length === ours.length && timingSafeEqual(given, ours);
  }
}

function withIdentity(
  headers: http.OutgoingHttpHeaders,
  identity: Readonly<Record<string, string | readonly string[]>>,
): http.OutgoingHttpHeaders {
  // A caller must not add groups to an impersonation that the config has fixed.
  const replaced = "impersonate-user" in identity ? /^(authorization$|impersonate-)/ : /^authorization$/;
  const kept = Object.entries(headers).filter(([name]) => !replaced.test(name));
  return { ...Object.fromEntries(kept), ...(identity as http.OutgoingHttpHeaders) };
}
