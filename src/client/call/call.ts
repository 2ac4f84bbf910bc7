import type { OutgoingHttpHeaders } from "node:http";
import type { Credential, TlsMaterial } from "../../config/credentials/credentials.js";
import { expiredTokenRemedy } from "../../config/credentials/token-expiry.js";
import { abortable, type LinkedAbort } from "../../core/async.js";
import { pause } from "../../core/clock.js";
import { ApiError } from "../../core/errors.js";
import type { JsonObject } from "../../core/json.js";
import { parseObject, readBody, unexpectedReply } from "../encoding/body.js";
import type { Sender } from "./sender.js";
import { connectionError, refusal, statusOf, upgradeIgnored } from "./failures.js";
import type { Link } from "../identity/identity.js";
import type { RateLimiter } from "./rate-limiter.js";
import { redactorFor, type Redact } from "./redact.js";
import { RetryBudget, type NextStep, type Repeat } from "./retry.js";
import { scopeOf, waitFor } from "./scope.js";
import { assertMayWrite } from "./write-ban.js";
import { failureAt, TransportFailure, type Exchange, type Reply } from "../transport/exchange.js";
import type { Destination } from "../transport/dial.js";

export interface Request {
  /** Completes "Cannot …" in an error, as in `get Pod default/web`. */
  readonly action: string;
  readonly method: string;
  /** With the query, and without the server's prefix. */
  readonly path: string;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly body?: Uint8Array | undefined;
  readonly signal: AbortSignal | undefined;
  readonly repeat: Repeat;
  /** The body is handed over unread, and no deadline covers it. */
  readonly streams?: boolean | undefined;
  /** A watch is exempt from the rate limit. */
  readonly watch?: boolean | undefined;
  /** Whether it is a dry run, or a question such as a TokenReview. */
  readonly storesNothing?: boolean | undefined;
  /** Makes it a request to change protocols. Though a GET, that acts on a Pod, so it is guarded as a write is. */
  readonly upgrade?: Upgrade | undefined;
}

export interface Upgrade {
  /** Takes the place of the transport, as an upgrade needs a connection of its own. */
  readonly send: (exchange: Exchange, destination: Destination, tls: TlsMaterial) => Promise<Reply>;
  /** What an error advises if the request went out and no answer came. */
  readonly ifUnanswered: string;
}

const maxErrorBytes = 8 * 2 ** 20;

/** One request with all of its attempts. */
export class Call {
  readonly #sender: Sender;
  readonly #request: Request;
  readonly #writes: boolean;
  #sent = false;
  #possibleEffects = 0;

  constructor(sender: Sender, request: Request) {
    this.#sender = sender;
    const { member } = sender;
    this.#request = member ? { ...request, action: `${request.action} in the cluster ${member}` } : request;
    this.#writes = Boolean(request.upgrade) || (request.method !== "GET" && request.method !== "HEAD");
  }

  get sent(): boolean {
    return this.#sent;
  }

  /** How many attempts went out and were not certainly refused, a successful one included. */
  get possibleEffects(): number {
    return this.#possibleEffects;
  }

  async object(): Promise<JsonObject> {
    const { bytes } = await this.whole();
    const object = parseObject(bytes.toString());
    if (!object) throw unexpectedReply(this.#request.action);
    return object;
  }

  whole(): Promise<{ reply: Reply; bytes: Buffer }> {
    return this.#run(async (reply, scope) => {
      const bytes = await readBody(reply, this.#request.action);
      scope.release();
      return { reply, bytes };
    });
  }

  /** Resolves when the headers have come. Read the chunks to their end or abort the scope. */
  stream(): Promise<{ reply: Reply; chunks: AsyncIterable<Buffer>; scope: LinkedAbort }> {
    return this.#run((reply, scope) => ({ reply, chunks: this.#chunks(reply, scope), scope }));
  }

  /** Resolves when the server has changed protocols. Abort the scope to close the connection. */
  upgrade(): Promise<{ scope: LinkedAbort; redact: Redact }> {
    return this.#run((_, scope, credential) => ({
      scope,
      redact: redactorFor(this.#request.path, undefined, credential),
    }));
  }

  /** It is no generator, because that would add several promises to each event of a watch. */
  #chunks(reply: Reply, scope: LinkedAbort): AsyncIterable<Buffer> {
    const body = reply.body[Symbol.asyncIterator]();
    const end = () => {
      scope.abort();
      return Promise.resolve({ done: true, value: undefined } as const);
    };
    const pass = (next: IteratorResult<Buffer>): typeof next | Promise<typeof next> => {
      scope.throwIfAborted();
      return next.done ? end() : next;
    };
    const fail = async (error: unknown) => {
      scope.throwIfAborted();
      scope.abort();
      throw this.#explain(error, await this.#sender.identity.link());
    };
    return { [Symbol.asyncIterator]: () => ({ next: () => body.next().then(pass, fail), return: end }) };
  }

  async #run<T>(read: Read<T>): Promise<T> {
    if (this.#writes && !this.#request.storesNothing) assertMayWrite(this.#request.action);
    const budget = new RetryBudget(this.#request.repeat);
    for (let retry = 0; ; retry++) {
      const attempt = await this.#prepare(retry);
      try {
        return await this.#attempt(attempt, read);
      } catch (error) {
        const recover = (signal: AbortSignal) => this.#recover(attempt, budget.after(error), signal);
        const again = await waitFor(this.#sender, this.#request.signal, recover);
        if (!again) throw this.#explain(error, attempt.link);
      }
    }
  }

  async #prepare(retry: number): Promise<Attempt> {
    const { identity, limiter } = this.#sender;
    const scope = scopeOf(this.#sender, this.#request.signal);
    try {
      scope.throwIfAborted();
      const link = identity.linked ?? (await abortable(identity.link(), scope));
      if (limiter && !this.#request.watch && !limiter.tryTake())
        await this.#throttle(limiter, link, scope.signal);
      // As the options, the scope makes its signal only if the credentials have to wait for something.
      return { link, credential: await link.credentials.current(scope), scope, retry };
    } catch (error) {
      scope.release();
      throw error;
    }
  }

  /** Does what must come before another attempt, and says whether to make one. */
  async #recover({ link, credential }: Attempt, next: NextStep, signal: AbortSignal): Promise<boolean> {
    if (next === "fail") return false;
    if (next === "reauthenticate") return link.credentials.rejected(credential, { signal });
    if (next > 0) await pause(this.#sender.clock, next, signal);
    return true;
  }

  async #throttle(limiter: RateLimiter, { transport }: Link, signal: AbortSignal): Promise<void> {
    const { clock, instruments } = this.#sender;
    const start = clock.now();
    await limiter.take(signal);
    const { host } = transport.destination.server;
    instruments.throttled?.({ method: this.#request.method, host }, clock.now() - start);
  }

  async #attempt<T>(attempt: Attempt, read: Read<T>): Promise<T> {
    const { clock, timeoutMs, warnings } = this.#sender;
    const { action, path, body } = this.#request;
    const { scope } = attempt;
    const effectsBefore = this.#possibleEffects;
    const cancelDeadline = clock.after(timeoutMs, () => {
      const late = Object.assign(new Error(`the deadline of ${timeoutMs} ms passed`), { code: "ETIMEDOUT" });
      scope.abort(failureAt(this.#possibleEffects > effectsBefore ? "sent" : "connect", late));
    });
    try {
      const reply = await this.#exchange(attempt);
      const { status, headers } = reply;
      if (status >= 400 && status < 500) this.#possibleEffects = effectsBefore;
      const redactor = () => redactorFor(path, body, attempt.credential);
      if (headers.warning) warnings.report(headers.warning, action, redactor());
      if (this.#request.upgrade ? status !== 101 : status < 200 || status > 299) {
        if (status >= 200 && status <= 299) throw upgradeIgnored(action);
        // The code says enough even if the explanation is lost.
        const text = await readBody(reply, action, maxErrorBytes).then(String, () => "");
        const remedy =
          status === 401 ? expiredTokenRemedy(attempt.link.config.user, clock.date()) : undefined;
        throw refusal(action, statusOf(reply, text, redactor()), {
          remedy,
          isMember: Boolean(this.#sender.member),
        });
      }
      return await read(reply, scope, attempt.credential);
    } catch (thrown) {
      const error: unknown = scope.aborted && !(thrown instanceof ApiError) ? scope.reason : thrown;
      if (error instanceof TransportFailure && error.stage !== "sent") this.#possibleEffects = effectsBefore;
      scope.abort(error);
      throw error;
    } finally {
      cancelDeadline();
    }
  }

  #exchange({ link, credential, scope, retry }: Attempt): Promise<Reply> {
    const { instruments, guards, userAgent } = this.#sender;
    const { method, path, body, streams, upgrade, watch = false } = this.#request;
    const headers: OutgoingHttpHeaders = { accept: "application/json", "user-agent": userAgent };
    if (!streams && !link.config.disableCompression) headers["accept-encoding"] = "gzip";
    if (body) headers["content-length"] = body.length;
    Object.assign(headers, this.#request.headers, credential.headers);
    const onSend = () => {
      if (this.#writes) for (const guard of guards) guard();
      this.#sent = true;
      this.#possibleEffects++;
    };
    const exchange = { method, path: link.prefix + path, headers, body, signal: scope, onSend };
    const { transport } = link;
    const send = () => {
      try {
        return (
          upgrade?.send({ ...exchange, signal: scope.signal }, transport.destination, credential.tls) ??
          transport.send(exchange, credential.tls)
        );
      } catch (error) {
        // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- A signal's reason can be anything.
        return Promise.reject(error);
      }
    };
    if (!instruments.aroundRequest) return send();
    const { host } = transport.destination.server;
    return instruments.aroundRequest({ method, host, path: path.split("?", 1)[0] ?? "", watch, retry }, send);
  }

  #explain(error: unknown, { config, transport: { destination } }: Link): unknown {
    if (!(error instanceof TransportFailure)) return error;
    const { action, upgrade } = this.#request;
    const hasAuthority = Boolean(config.ca || config.caFile);
    const ifUnanswered =
      upgrade?.ifUnanswered ??
      (this.#writes ? "The write may have happened, so read before repeating it." : "Try again.");
    return connectionError(error, { action, ifUnanswered, destination, hasAuthority });
  }
}

interface Attempt {
  readonly link: Link;
  readonly credential: Credential;
  /** The caller, the deadline and a failure all abort this. */
  readonly scope: LinkedAbort;
  readonly retry: number;
}

/** Takes over a successful reply, and the duty to release its scope. */
type Read<T> = (reply: Reply, scope: LinkedAbort, credential: Credential) => T | Promise<T>;
