// Who may read /metrics. The API server says whose a bearer token is, and then whether that user is allowed.
import { createHash } from "node:crypto";
import type { Client } from "../../client/client.js";
import type { Env } from "../../core/env.js";
import { toError } from "../../core/errors.js";
import { TokenReview } from "../../kinds/authentication.js";
import { SubjectAccessReview } from "../../kinds/authorization.js";
import type { Answer } from "../serve.js";

const unknown: Answer = {
  status: 401,
  body: "Send a bearer token that the API server accepts.\n",
  headers: { "www-authenticate": "Bearer" },
};
const forbidden: Answer = {
  status: 403,
  body: 'This user needs a ClusterRole that allows "get" on the non-resource URL /metrics.\n',
};
const undecided: Answer = {
  status: 503,
  body: "The token cannot be checked. The operator's log says why.\n",
};
const busy: Answer = { status: 429, body: "Too many tokens are being checked. Try again.\n" };

/** How long a permission that was taken away goes on working. */
const allowedMs = 60_000;
/** How long a permission that was just given may go unnoticed. */
const refusedMs = 5000;
const mostRemembered = 256;
const mostReviews = 16;
/** Shorter than Prometheus's default of 10 s for a scrape. */
const reviewTimeoutMs = 8000;
const logEveryMs = 30_000;

/** The answers for tokens, by their hash. When it is full, the oldest goes. */
class Memory {
  readonly #entries = new Map<string, { readonly refusal: Answer | undefined; readonly until: number }>();

  get(key: string, now: number) {
    const entry = this.#entries.get(key);
    return entry && now < entry.until ? entry : undefined;
  }

  set(key: string, refusal: Answer | undefined, until: number): void {
    this.#entries.delete(key);
    this.#entries.set(key, { refusal, until });
    const [oldest = key] = this.#entries.keys();
    if (this.#entries.size > mostRemembered) this.#entries.delete(oldest);
  }
}

export class Gate {
  readonly #client: Client;
  readonly #env: Env;
  // These are apart, so that a flood of bad tokens cannot push out a good one.
  readonly #allowed = new Memory();
  readonly #refused = new Memory();
  readonly #reviews = new Map<string, Promise<Answer | undefined>>();
  #loggedAt = -Infinity;

  constructor(client: Client, env: Env) {
    this.#client = client;
    this.#env = env;
  }

  /** The answer to a request with this Authorization header, or `undefined` if it may go on. It never rejects. */
  async refusalOf(authorization: string | undefined): Promise<Answer | undefined> {
    const token = /^Bearer +(\S+)$/i.exec(authorization ?? "")?.[1];
    if (!token) return unknown;
    const key = createHash("sha256").update(token).digest("base64");
    const now = this.#env.clock.now();
    const known = this.#allowed.get(key, now) ?? this.#refused.get(key, now);
    if (known) return known.refusal;

    let review = this.#reviews.get(key);
    if (!review) {
      if (this.#reviews.size >= mostReviews) return busy;
      review = this.#decide(token, key).finally(() => this.#reviews.delete(key));
      this.#reviews.set(key, review);
    }
    return review;
  }

  async #decide(token: string, key: string): Promise<Answer | undefined> {
    const { clock, logger } = this.#env;
    const timeout = new AbortController();
    const cancel = clock.after(reviewTimeoutMs, () =>
      timeout.abort(new Error("The API server took too long.")),
    );
    try {
      const refusal = await this.#ask(token, timeout.signal);
      if (refusal) this.#refused.set(key, refusal, clock.now() + refusedMs);
      else this.#allowed.set(key, undefined, clock.now() + allowedMs);
      return refusal;
    } catch (error) {
      if (clock.now() - this.#loggedAt >= logEveryMs) {
        this.#loggedAt = clock.now();
        // Only the message is logged, and that without the token, which a server or a proxy may have repeated.
        const reason = toError(error).message.replaceAll(token, "[redacted]");
        logger.error({ reason }, "Refusing scrapes of the metrics, as their tokens cannot be checked");
      }
      return undecided;
    } finally {
      cancel();
    }
  }

  async #ask(token: string, signal: AbortSignal): Promise<Answer | undefined> {
    const { status } = await this.#client.create(TokenReview, { metadata: {}, spec: { token } }, { signal });
    if (status?.authenticated !== true || !status.user) return unknown;
    const { username: user, uid, groups, extra } = status.user;
    const spec = { user, uid, groups, extra, nonResourceAttributes: { path: "/metrics", verb: "get" } };
    const access = await this.#client.create(SubjectAccessReview, { metadata: {}, spec }, { signal });
    return access.status?.allowed === true ? undefined : forbidden;
  }
}
