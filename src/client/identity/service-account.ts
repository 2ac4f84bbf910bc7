import type { Credential, Credentials } from "../../config/credentials/credentials.js";
import { FollowingCredentials } from "../../config/credentials/following-credentials.js";
import { abortable, ignore } from "../../core/async.js";
import { ApiError, apiError, ConflictError, NotFoundError, UsageError } from "../../core/errors.js";
import type { Kind } from "../../core/kind.js";
import type { CallOptions } from "../../core/options.js";
import { unexpectedReply } from "../encoding/body.js";
import type { Caller } from "../caller.js";
import type { Login } from "./identity.js";
import type { ServiceAccountOptions } from "../options.js";
import { writeObject } from "../verbs/writes.js";

const ServiceAccount: Kind = {
  apiVersion: "v1",
  kind: "ServiceAccount",
  plural: "serviceaccounts",
  scope: "Namespaced",
};

const requestedSeconds = 3600;
/** The server grants no less, so a shorter life by our reckoning means that the clocks differ. */
const shortestLifeMs = 600_000;
const renewAtFraction = 0.8;
const renewRetryMs = 10_000;

interface Token {
  readonly header: string;
  readonly expiresAt: number;
  renewAt: number;
}

/** Logs in as a service account, with tokens that `parent` asks for. Nothing of the parent's user is kept. */
export async function serviceAccountLogin(parent: Caller, account: ServiceAccountOptions): Promise<Login> {
  const link = await parent.identity.link();
  let known = { of: link.config, config: { ...link.config, user: undefined } };
  const currentConfig = () => {
    if (known.of !== link.config) known = { of: link.config, config: { ...link.config, user: undefined } };
    return known.config;
  };
  const { config } = known;
  const { name, namespace = config.namespace, create = false } = account;
  if (new URL(config.server).protocol !== "https:") {
    throw new UsageError(
      `Cannot act as service account ${namespace}/${name} over plain HTTP: a proxy such as "kubectl proxy" ` +
        `would use its own identity instead. Connect to the API server with https.`,
    );
  }
  const anonymous = new FollowingCredentials(currentConfig, parent);
  return {
    get config() {
      return currentConfig();
    },
    credentials: new AccountCredentials(parent, anonymous, { name, namespace, create }),
  };
}

interface AccountCredential extends Credential {
  /** The anonymous credential that its TLS settings came from. */
  readonly base: Credential;
}

interface Account {
  readonly name: string;
  readonly namespace: string;
  readonly create: boolean;
}

/** Tokens are renewed when they are used, so there is no timer to keep the process alive. */
class AccountCredentials implements Credentials {
  readonly #parent: Caller;
  /** Supplies the cluster's CA, and follows its rotation. */
  readonly #anonymous: Credentials;
  readonly #account: Account;
  #token: Token | undefined;
  #renewal: Promise<Token> | undefined;

  constructor(parent: Caller, anonymous: Credentials, account: Account) {
    this.#parent = parent;
    this.#anonymous = anonymous;
    this.#account = account;
  }

  async current({ signal }: CallOptions = {}): Promise<Credential> {
    const { header } = this.#usableToken() ?? (await abortable(this.#renew(), signal));
    const base = await this.#anonymous.current({ signal });
    const credential: AccountCredential = { headers: { authorization: header }, tls: base.tls, base };
    return credential;
  }

  async rejected(credential: Credential, { signal }: CallOptions = {}): Promise<boolean> {
    if (await this.#anonymous.rejected((credential as AccountCredential).base, { signal })) return true;
    if (credential.headers.authorization === this.#token?.header) this.#token = undefined;
    const { headers } = await this.current({ signal });
    return headers.authorization !== credential.headers.authorization;
  }

  /** While the token is still good, renewal happens in the background and its failure harms no request. */
  #usableToken(): Token | undefined {
    const token = this.#token;
    const now = this.#parent.clock.now();
    if (!token || now >= token.expiresAt) return undefined;
    if (now < token.renewAt || this.#renewal) return token;
    token.renewAt = now + renewRetryMs;
    this.#renew().catch((err: unknown) => {
      if (this.#parent.signals.some(({ aborted }) => aborted)) return;
      this.#parent.logger.warn(
        { err },
        "Could not renew a service account's token, so the old one stays in use",
      );
    });
    return token;
  }

  #renew(): Promise<Token> {
    return (this.#renewal ??= this.#obtain()
      .then((token) => (this.#token = token))
      .finally(() => (this.#renewal = undefined)));
  }

  async #obtain(): Promise<Token> {
    const { name, namespace, create } = this.#account;
    try {
      return await this.#requestToken().catch(async (error: unknown) => {
        if (!create || !(error instanceof NotFoundError)) throw error;
        await this.#createAccount();
        return this.#requestToken();
      });
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const remedy = error.code === 404 && !create ? " Create the account, or set create: true." : "";
      const message = `Cannot act as service account ${namespace}/${name}. ${error.message}${remedy}`;
      // As a NotFoundError or ConflictError, this would be taken for news of the object that the call is about.
      throw error.code === 403 ? apiError(message, error.status) : new Error(message, { cause: error });
    }
  }

  async #createAccount(): Promise<void> {
    const { name, namespace } = this.#account;
    await writeObject(this.#parent, "create", ServiceAccount, { metadata: { name, namespace } }, {}).then(
      ignore,
      (error: unknown) => {
        if (!(error instanceof ConflictError)) throw error;
      },
    );
  }

  async #requestToken(): Promise<Token> {
    const { name, namespace } = this.#account;
    const { clock } = this.#parent;
    const askedAt = clock.now();
    const request = { metadata: { name, namespace }, spec: { expirationSeconds: requestedSeconds } };
    const reply = await writeObject(this.#parent, "create", ServiceAccount, request, {
      subresource: "token",
    });
    const { token, expirationTimestamp = "" } = (reply.status ?? {}) as Partial<Record<string, string>>;
    if (!token) throw unexpectedReply(`get a token for service account ${namespace}/${name}`);
    const grantedMs = Date.parse(expirationTimestamp) - clock.date().getTime() || 0;
    const lifeMs = Math.min(Math.max(grantedMs, shortestLifeMs), requestedSeconds * 1000);
    return {
      header: `Bearer ${token}`,
      expiresAt: askedAt + lifeMs,
      renewAt: askedAt + lifeMs * renewAtFraction,
    };
  }
}
