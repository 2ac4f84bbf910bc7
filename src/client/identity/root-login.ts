import { checkConfig } from "../../config/check-config.js";
import type { Config } from "../../config/config.js";
import { FollowingCredentials } from "../../config/credentials/following-credentials.js";
import type { Dependencies } from "../../config/credentials/open-credentials.js";
import { resolveConfig } from "../../config/load-config.js";
import { isSameServer } from "../../config/same-server.js";
import { UsageError } from "../../core/errors.js";
import type { ClientOptions } from "../options.js";
import type { Login } from "./identity.js";

/** How a root client logs in: with the config that it was given, until that is rotated. */
export class RootLogin {
  readonly #options: Pick<ClientOptions, "config">;
  readonly #dependencies: Dependencies;
  #first: Config | undefined;
  #rotated: Config | undefined;

  constructor(options: Pick<ClientOptions, "config">, dependencies: Dependencies) {
    this.#options = options;
    this.#dependencies = dependencies;
  }

  async open(): Promise<Login> {
    const first = (this.#first = this.#rotated ?? (await resolveConfig(this.#options.config)));
    const current = () => this.#rotated ?? first;
    return {
      get config() {
        return current();
      },
      credentials: new FollowingCredentials(current, this.#dependencies),
    };
  }

  /** Once connections may exist, another server's config is refused, as its credentials would go to this one. */
  rotate(given: Config): void {
    const config = checkConfig(given);
    if (this.#first && !isSameServer(this.#rotated ?? this.#first, config)) {
      throw new UsageError("client.rotate: the config is for another server. Make a new Client for it.");
    }
    this.#rotated = config;
  }
}
