import type { CallOptions } from "../../core/options.js";
import type { Config } from "../config.js";
import type { Credential, Credentials, TlsMaterial } from "./credentials.js";
import { type Dependencies, openCredentials } from "./open-credentials.js";

/** The credentials of whichever config is the present one. */
export class FollowingCredentials implements Credentials {
  readonly #currentConfig: () => Config;
  readonly #dependencies: Dependencies;
  #opened: { readonly config: Config; readonly credentials: Credentials } | undefined;
  #tls: TlsMaterial | undefined;

  constructor(currentConfig: () => Config, dependencies: Dependencies) {
    this.#currentConfig = currentConfig;
    this.#dependencies = dependencies;
  }

  async current(options?: CallOptions): Promise<Credential> {
    const credential = await this.#ask((credentials) => credentials.current(options));
    this.#tls = credential.tls;
    return credential;
  }

  rejected(credential: Credential, options?: CallOptions): Promise<boolean> {
    return this.#ask((credentials) => credentials.rejected(credential, options));
  }

  /** Asks again if the config is replaced meanwhile, or a slow plugin would bring the old certificate back into use. */
  async #ask<T>(question: (credentials: Credentials) => Promise<T>): Promise<T> {
    for (;;) {
      const config = this.#currentConfig();
      if (this.#opened?.config !== config) {
        this.#opened = { config, credentials: openCredentials(config, this.#dependencies, this.#tls) };
      }
      try {
        const answer = await question(this.#opened.credentials);
        if (config === this.#currentConfig()) return answer;
      } catch (error) {
        if (config === this.#currentConfig()) throw error;
      }
    }
  }
}
