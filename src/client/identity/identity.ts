import type { Config } from "../../config/config.js";
import type { Credentials } from "../../config/credentials/credentials.js";
import { proxyFor } from "../../config/proxy.js";
import { prefixOf } from "../../config/server-url.js";
import { LinkedAbort, onAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { UsageError } from "../../core/errors.js";
import { Transport } from "../transport/transport.js";

export interface Login {
  /** The present one. A rotation replaces it, but never with one for another server. */
  readonly config: Config;
  readonly credentials: Credentials;
}

export interface Link extends Login {
  readonly transport: Transport;
  /** The server URL's path, without a final slash. */
  readonly prefix: string;
}

/** Who a client is, and the connections on which it says so. Nothing is loaded before the first call. */
export class Identity {
  readonly #login: () => Promise<Login>;
  readonly #clock: Clock;
  readonly #lifetime: LinkedAbort;
  #link: Promise<Link> | undefined;
  #linked: Link | undefined;

  constructor(login: () => Promise<Login>, clock: Clock, parent?: Identity) {
    this.#login = login;
    this.#clock = clock;
    this.#lifetime = new LinkedAbort(parent?.signal);
  }

  /** Aborts when this identity, or the one that it came from, is closed. */
  get signal(): AbortSignal {
    return this.#lifetime.signal;
  }

  /** What `link` gave, once it has. */
  get linked(): Link | undefined {
    return this.#linked;
  }

  link(): Promise<Link> {
    // A failure is not kept: the kubeconfig may be there by the next call.
    return (this.#link ??= this.#open().catch((error: unknown) => {
      this.#link = undefined;
      throw error;
    }));
  }

  close(): void {
    this.#lifetime.abort(new UsageError("The client is closed. Make a new Client for further calls."));
  }

  async #open(): Promise<Link> {
    const login = await this.#login();
    const { config, credentials } = login;
    const server = new URL(config.server);
    const destination = {
      server,
      proxy: proxyFor(config),
      tlsServerName: config.tlsServerName,
      insecure: config.insecureSkipTlsVerify ?? false,
    };
    const transport = new Transport(destination, this.#clock);
    onAbort(this.signal, () => transport.destroy());
    this.#linked = {
      get config() {
        return login.config;
      },
      credentials,
      transport,
      prefix: prefixOf(server),
    };
    return this.#linked;
  }
}
