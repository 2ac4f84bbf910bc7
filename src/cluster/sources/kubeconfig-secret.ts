import { setImmediate as nextTurn } from "node:timers/promises";
import { type Config, ConfigError } from "../../config/config.js";
import { decodeText } from "../../config/files.js";
import { configFromText } from "../../config/kubeconfig/from-text.js";
import type { Trust } from "../../config/kubeconfig/untrusted.js";
import { ownField } from "../../core/json.js";
import type { KubeObject, StringMap } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";

/** Reads the kubeconfig in one Secret, and again only when that key's value changes. */
export class KubeconfigSecret {
  readonly #key: string;
  readonly #trust: Trust | undefined;
  #last: { readonly encoded: string | undefined; readonly config: Config | Error } | undefined;

  constructor(key: string, trust: Trust | undefined) {
    this.#key = key;
    this.#trust = trust;
  }

  async configOf({ metadata, data }: KubeObject & { readonly data?: StringMap }): Promise<Config | Error> {
    const encoded = ownField(data, this.#key);
    if (!this.#last || this.#last.encoded !== encoded) {
      this.#last = { encoded, config: await this.#parse(`Secret ${keyOf(metadata)}`, encoded) };
    }
    return this.#last.config;
  }

  async #parse(source: string, encoded: string | undefined): Promise<Config | Error> {
    if (!encoded)
      return new ConfigError(`${source} has nothing under "${this.#key}". Put a kubeconfig there.`);
    // Hundreds of parses in one turn would hold up the renewal of Leases.
    await nextTurn();
    try {
      const text = decodeText(Buffer.from(encoded, "base64"), source);
      return await configFromText(text, { source, trust: this.#trust });
    } catch (error) {
      // Only our own errors are known to quote nothing.
      if (error instanceof ConfigError) return error;
      return new ConfigError(`${source} cannot be read as a kubeconfig. Check its key "${this.#key}".`);
    }
  }
}
