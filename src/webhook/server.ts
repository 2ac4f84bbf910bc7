import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import type { Namespaces } from "../cache/informer.js";
import { checkNamespaces } from "../cache/namespaces.js";
import type { Client } from "../client/client.js";
import { abortable, deferred, ignore, LinkedAbort, settlesWithin } from "../core/async.js";
import { type Clock, systemClock } from "../core/clock.js";
import type { Env } from "../core/env.js";
import { toError, UsageError } from "../core/errors.js";
import type { Logger } from "../core/logger.js";
import { type CallOptions, checkOptions } from "../core/options.js";
import { defaultLogger } from "../logging/default-logger.js";
import { fromFiles, readClientCa } from "./certificates/files.js";
import { issueCertificate } from "./certificates/issue.js";
import { selfIssued } from "./certificates/self-issued.js";
import type { CertificateSource, Serving } from "./certificates/source.js";
import { register, unregister } from "./register.js";
import { serveRequest } from "./serve-request.js";
import { checkServerOptions, type WebhookServerOptions } from "./server-options.js";
import type { Surroundings, Webhook } from "./webhook.js";

export interface ListenOptions {
  /** The client for `ctx.client`, self-issued certificates and `register`. Default: none. */
  readonly client?: Client | undefined;
  /** Receives the log. Default: the client's, or standard error. */
  readonly log?: Logger | undefined;
  /** Gives up the start. Once the server listens, only `close` ends it. */
  readonly signal?: AbortSignal | undefined;
}

export interface RegisterOptions extends CallOptions {
  /** The client of the cluster to register with. Default: the one that the server listens with. */
  readonly client?: Client | undefined;
  /** The name of the configurations. Default: `certificates.name`, or `local.` and the first webhook's name. */
  readonly name?: string | undefined;
  /** Reviews only objects in these namespaces, and cluster-scoped ones. Default: all. */
  readonly namespace?: Namespaces | undefined;
}

/** With the manager's own drain, this fits in a Pod's default 30 s. */
const drainMs = 5000;
/** Longer than the API server's 90 s, so that we never close a connection that it is about to use. */
const keepAliveMs = 120_000;

/**
 * Serves webhooks over HTTPS. Give it to `manager.add`, or call `listen` and `close` yourself.
 *
 * Self-issued certificates need `get`, `list`, `watch` and `patch` on the Secret, the webhook configurations and the
 * converters' CRDs, and `create` on the Secret. `resourceNames` can limit all of these. If the Secret holds somebody
 * else's data, the start fails and the data stays. Adding a host replaces the certificate. One that is not valid yet,
 * because a clock was ahead, is replaced without the usual five minutes' wait.
 *
 * A CA that somebody removes is put back. The log reports a failure to inject it, and a configuration or CRD that is
 * missing or names a Service for which the certificate is not made. With certificate files, a bad pair is logged while
 * the last good one stays in use.
 */
export function webhookServer(options: WebhookServerOptions): WebhookServer {
  checkServerOptions(options);
  return new WebhookServer(options);
}

/** An HTTPS server for webhooks, from `webhookServer`. */
export class WebhookServer implements AsyncDisposable {
  /** The name in the manager's logs and errors. */
  readonly name = "webhooks";
  readonly #options: WebhookServerOptions;
  readonly #routes: Map<string, Webhook>;
  readonly #closing = new LinkedAbort();
  readonly #listening = deferred();
  readonly #sockets = new Set<Socket>();
  readonly #answering = new Set<ServerResponse>();
  readonly #registered: { client: Client; name: string; settled: Promise<void> }[] = [];
  #around: Surroundings | undefined;
  /** The clock, logger and instruments of the client that `listen` was given, if it was given one. */
  #env: Env | undefined;
  #https: Server | undefined;
  #serving: Serving | undefined;
  #starting: Promise<void> | undefined;
  #renewing: Promise<void> | undefined;
  #closed: Promise<void> | undefined;

  /** @internal */
  constructor(options: WebhookServerOptions) {
    this.#options = { ...options, webhooks: [...options.webhooks] };
    this.#routes = new Map(options.webhooks.map((webhook) => [webhook.path, webhook]));
  }

  /** Where this machine reaches the server, while it listens. */
  get url(): string | undefined {
    const bound = this.#https?.address() as AddressInfo | null | undefined;
    if (!bound) return undefined;
    const host = ["0.0.0.0", "::"].includes(bound.address) ? "127.0.0.1" : bound.address;
    return `https://${host.includes(":") ? `[${host}]` : host}:${bound.port}`;
  }

  /** Resolves once there is a certificate and the port is open. A server listens once. */
  async listen(options: ListenOptions = {}): Promise<void> {
    checkOptions("webhookServer.listen", options, ["client", "log", "signal"]);
    if (this.#starting ?? this.#closed) throw new UsageError("A webhook server listens once. Make another.");
    this.#env = options.client?.env;
    const { client, log = this.#env?.logger ?? defaultLogger(), signal } = options;
    this.#around = { client, log };
    try {
      await abortable((this.#starting = this.#start(this.#around)), signal);
      this.#listening.resolve();
    } catch (error) {
      this.#listening.reject(error);
      await this.close();
      throw error;
    }
  }

  /**
   * For tests and development: has a cluster on this machine call the server at its loopback URL, and installs the
   * converters' CRDs. It waits for `listen`, and resolves once the calls come. `close` removes the configurations, and
   * leaves the CRDs.
   *
   * Call it together with `manager.start()`, in one `Promise.all`, since a controller may be waiting for one of those
   * CRDs. On a shared cluster, pass `name` and `namespace` to keep tests apart. It finds out that the calls come with
   * dry runs of a ConfigMap.
   */
  async register(options: RegisterOptions = {}): Promise<void> {
    checkOptions("webhookServer.register", options, ["client", "name", "namespace", "signal"]);
    checkNamespaces("webhookServer.register", options.namespace);
    const { webhooks, certificates } = this.#options;
    const ending = new LinkedAbort(this.#closing.signal, options.signal);
    try {
      await abortable(this.#listening.promise, ending.signal);
      const ownName = certificates && "name" in certificates ? certificates.name : undefined;
      const { client = this.#around?.client, namespace } = options;
      const name = options.name ?? ownName ?? `local.${webhooks[0]?.name ?? "keelson.dev"}`;
      const [url = "", caBundle = ""] = [this.url, this.#serving?.caBundle];
      if (!client) throw new UsageError("webhookServer.register: pass { client }, here or to listen.");
      if (!/^https:\/\/(127\.|\[::1\])/.test(url)) {
        throw new UsageError("webhookServer.register: the server must listen on loopback. Leave host out.");
      }
      const local = { client, name, url, caBundle, namespace, signal: ending.signal, routes: this.#routes };
      const registering = register(webhooks, local).catch(async (error: unknown) => {
        await unregister(local).catch(ignore);
        throw error;
      });
      this.#registered.push({ client, name, settled: registering.catch(ignore) });
      await registering;
    } finally {
      ending.release();
    }
  }

  /** Stops listening. Lets reviews in progress finish for up to 5 s. */
  close(): Promise<void> {
    return (this.#closed ??= this.#close());
  }

  /** Calls `close`, at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  get #clock(): Clock {
    return this.#env?.clock ?? systemClock;
  }

  async #start(around: Surroundings): Promise<void> {
    const { port = 9443, host = "127.0.0.1", clientCaFile } = this.#options;
    const { signal } = this.#closing;
    const ca = clientCaFile === undefined ? undefined : await readClientCa(clientCaFile);
    const https = createServer({ requestCert: Boolean(ca), requestTimeout: 60_000 }, (incoming, outgoing) => {
      this.#answering.add(outgoing);
      outgoing.once("close", () => this.#answering.delete(outgoing));
      void serveRequest(this.#routes, around, this.#env?.instruments, incoming, outgoing);
    });
    https.keepAliveTimeout = keepAliveMs;
    https.on("connection", (socket: Socket) => {
      this.#sockets.add(socket);
      socket.once("close", () => this.#sockets.delete(socket));
    });
    this.#https = https;

    const certified = deferred();
    const use = (serving: Serving) => {
      const { cert, key } = serving;
      if (cert !== this.#serving?.cert) https.setSecureContext({ cert, key, ca, minVersion: "TLSv1.2" });
      this.#serving = serving;
      certified.resolve();
    };
    this.#renewing = this.#source(around)(use, signal).catch(certified.reject);
    await abortable(certified.promise, signal);
    await once(https.listen(port, host), "listening").catch((cause: unknown) => {
      const problem = `Cannot serve webhooks on ${host}:${port}: ${toError(cause).message}.`;
      throw new Error(`${problem} Choose another port or host.`, { cause });
    });
    https.on("error", (err) => around.log.error({ err }, "Cannot accept a connection"));
    signal.throwIfAborted();
    around.log.info({ url: this.url }, "Serving webhooks");
  }

  #source({ client, log }: Surroundings): CertificateSource {
    const { certificates, webhooks } = this.#options;
    if (!certificates) {
      return async (use) => {
        const pair = await issueCertificate(["127.0.0.1", "::1", "localhost"], systemClock.date());
        use({ ...pair, caBundle: pair.cert });
      };
    }
    if ("certFile" in certificates) return fromFiles(certificates, this.#clock, log);
    if (!client) throw new UsageError("webhookServer.listen: self-issued certificates need { client }.");
    return selfIssued(certificates, webhooks, client, this.#clock, log);
  }

  async #close(): Promise<void> {
    this.#closing.abort(new Error("The webhook server has closed."));
    await this.#starting?.catch(ignore);
    await this.#renewing;
    for (const registration of this.#registered) {
      await registration.settled;
      await unregister(registration).catch((err: unknown) =>
        this.#around?.log.error({ err }, `Delete the webhook configurations ${registration.name} by hand`),
      );
    }
    const https = this.#https;
    if (!https?.listening) return;
    const stopped = new Promise((resolve) => https.close(resolve));
    for (const outgoing of this.#answering) outgoing.shouldKeepAlive = false;
    const answered = [...this.#answering].map((outgoing) => once(outgoing, "close").catch(ignore));
    await settlesWithin(this.#clock, drainMs, Promise.all(answered));
    for (const socket of this.#sockets) socket.destroy();
    await stopped;
  }
}
