import type { Clock } from "../../core/clock.js";
import { jsonEqual } from "../../core/json.js";
import type { Logger } from "../../core/logger.js";
import type { CallOptions } from "../../core/options.js";
import type { Config, ExecPlugin } from "../config.js";
import type { Credential, Credentials, TlsMaterial } from "./credentials.js";
import { type ExecCredential, fetchExecCredential } from "./exec-credential.js";
import { impersonationHeaders } from "./headers.js";
import { readAuthorities, readAuthorization, readKeyPair, type ReadOptions } from "./material.js";
import type { KeyPair } from "./pem.js";
import { SharedTask } from "./shared-task.js";

/** The kubelet replaces a token at least two minutes before it expires. */
const rereadMs = 50_000;

export interface Dependencies {
  readonly clock: Clock;
  readonly logger: Logger;
}

/** What the Config holds or names, as opposed to what a plugin prints. */
interface Stored {
  readonly ca: string | undefined;
  readonly keyPair: KeyPair | undefined;
  readonly authorization: string | undefined;
}

/** `inUse` is given out in place of equal certificates, so that the connections made with it are kept. */
export function openCredentials(
  config: Config,
  dependencies: Dependencies,
  inUse?: TlsMaterial,
): Credentials {
  return new RefreshingCredentials(config, dependencies, inUse);
}

class RefreshingCredentials implements Credentials {
  readonly #config: Config;
  readonly #clock: Clock;
  readonly #logger: Logger;
  readonly #inherited: TlsMaterial | undefined;
  readonly #refresh = new SharedTask((signal) => this.#load(signal));
  /** The parts whose last reread failed, so that each failure is logged once. */
  readonly #failing = new Set<keyof Stored>();
  #stored: Stored | undefined;
  #rereadAt = 0;
  #fromPlugin: ExecCredential | undefined;
  #latest: Credential | undefined;

  constructor(config: Config, { clock, logger }: Dependencies, inherited: TlsMaterial | undefined) {
    this.#inherited = inherited;
    this.#config = config;
    this.#clock = clock;
    this.#logger = logger;
  }

  current(options?: CallOptions): Promise<Credential> {
    if (this.#latest && !this.#filesAreDue() && !this.#duePlugin()) return Promise.resolve(this.#latest);
    return this.#refresh.join(options?.signal);
  }

  async rejected(credential: Credential, options?: CallOptions): Promise<boolean> {
    // A late rejection of an older credential says nothing about its successor.
    if (credential === this.#latest) {
      this.#rereadAt = -Infinity;
      this.#fromPlugin = undefined;
    }
    return (await this.current(options)) !== credential;
  }

  #filesAreDue(): boolean {
    return this.#clock.now() >= this.#rereadAt;
  }

  /** The plugin, if it has to run. Stored credentials take precedence over it. */
  #duePlugin(): ExecPlugin | undefined {
    if (this.#stored?.authorization ?? this.#stored?.keyPair) return undefined;
    const isValid = this.#fromPlugin && this.#clock.date().getTime() < this.#fromPlugin.expiresAt;
    return isValid ? undefined : this.#config.user?.exec;
  }

  /** The refresh stays due until this ends, so other callers join it rather than use the old credential. */
  async #load(signal: AbortSignal): Promise<Credential> {
    const stored = await this.#readStored();
    signal.throwIfAborted();
    this.#stored = stored;
    const plugin = this.#duePlugin();
    if (plugin) {
      const cluster = { ...this.#config, ca: stored.ca };
      this.#fromPlugin = await fetchExecCredential(plugin, cluster, { clock: this.#clock, signal });
      this.#logger.debug({ command: plugin.command }, "Got a credential from the exec plugin");
    }
    this.#rereadAt = this.#clock.now() + rereadMs;

    const { authorization, keyPair } = this.#fromPlugin ?? stored;
    const headers = {
      ...(authorization && { authorization }),
      ...impersonationHeaders(this.#config.user?.impersonate),
    };
    const fresh = { ca: stored.ca, ...keyPair };
    const previous = this.#latest;
    const inUse = previous?.tls ?? this.#inherited;
    const tls = inUse && jsonEqual(inUse, fresh) ? inUse : fresh;
    const isSame = previous?.tls === tls && jsonEqual(previous.headers, headers);
    return (this.#latest = isSame ? previous : { headers, tls });
  }

  async #readStored(): Promise<Stored> {
    const user = this.#config.user ?? {};
    return {
      ca: await this.#read("ca", (options) => readAuthorities(this.#config, options)),
      keyPair: await this.#read("keyPair", (options) => readKeyPair(user, options)),
      authorization: await this.#read("authorization", (options) => readAuthorization(user, options)),
    };
  }

  async #read<Part extends keyof Stored>(
    part: Part,
    read: (options: ReadOptions) => Promise<Stored[Part]>,
  ): Promise<Stored[Part]> {
    const lastGood = this.#stored;
    try {
      const value = await read({ isReread: lastGood !== undefined });
      this.#failing.delete(part);
      return value;
    } catch (err) {
      if (!lastGood) throw err;
      if (!this.#failing.has(part))
        this.#logger.warn({ err }, "Cannot reread a credential; keeping the last good copy");
      this.#failing.add(part);
      return lastGood[part];
    }
  }
}
