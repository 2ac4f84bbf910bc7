import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { LinkedAbort, abortable, ignore, onAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import type { Faults, Rule, Subject } from "./faults.js";
import { RelayedWatch } from "./relayed-watch.js";
import { type Reply, answer, cut, endToEnd } from "./reply.js";
import type { NameSwap } from "./name-swap.js";
import { type RequestRecord, describeRequest, isExec } from "./request.js";
import { joinUpgraded, replyOn } from "./upgrade.js";
import type { Outgoing, Upstream } from "./upstream.js";

export interface Incoming extends Readable {
  readonly method?: string | undefined;
  readonly url?: string | undefined;
  readonly headers: IncomingHttpHeaders;
}

/** Well past the server's own limit of 3 MB, which is the one that callers should meet. */
const largestBodyBytes = 32 * 1024 * 1024;
const mostRecords = 100_000;

/** Takes each request through its stages: record, request faults, the server, reply faults, the caller. */
export class Forwarder {
  readonly #upstream: Upstream;
  readonly #faults: Faults;
  readonly #clock: Clock;
  readonly #swap: NameSwap | undefined;
  readonly #stopped = new LinkedAbort();
  readonly #watches = new Set<RelayedWatch>();
  /** A ring, whose oldest entry is at `#recorded % mostRecords` once it is full. */
  #records: RequestRecord[] = [];
  #recorded = 0;

  constructor(upstream: Upstream, faults: Faults, clock: Clock, swap?: NameSwap) {
    this.#swap = swap;
    this.#upstream = upstream;
    this.#faults = faults;
    this.#clock = clock;
  }

  get records(): RequestRecord[] {
    const oldest = this.#recorded % mostRecords;
    return [...this.#records.slice(oldest), ...this.#records.slice(0, oldest)];
  }

  get watches(): RelayedWatch[] {
    return [...this.#watches].filter((watch) => watch.isOpen);
  }

  clearRecords(): void {
    this.#records = [];
    this.#recorded = 0;
  }

  handle(incoming: Incoming, reply: Reply): void {
    this.#begin(incoming, reply);
  }

  handleUpgrade(incoming: IncomingMessage, socket: Socket, head: Buffer): void {
    socket.unshift(head);
    this.#begin(incoming, replyOn(socket, incoming), socket);
  }

  close(): void {
    this.#stopped.abort();
    this.#upstream.close();
  }

  /** `socket` is the caller's connection, if it asks to change protocols. */
  #begin(incoming: Incoming, reply: Reply, socket?: Socket): void {
    const gone = new LinkedAbort(this.#stopped.signal);
    reply.on("error", ignore).on("close", () => gone.abort());
    // A server that cannot be reached looks to the caller like a broken connection, as it would without us.
    this.#forward(incoming, reply, gone.signal, socket).catch(() => cut(reply));
  }

  async #forward(incoming: Incoming, reply: Reply, gone: AbortSignal, socket?: Socket): Promise<void> {
    const { method = "GET", url = "" } = incoming;
    const body = socket ? Buffer.alloc(0) : await readBody(incoming);
    if (!body) {
      answer(reply, { code: 413, message: "the relay takes bodies of up to 32 MiB" });
      return;
    }
    if (!url.startsWith("/")) {
      answer(reply, { code: 400, message: "the relay is not a general proxy" });
      return;
    }
    const record = describeRequest({ method, url, headers: incoming.headers }, body);
    this.#records[this.#recorded++ % mostRecords] = record;
    const subject = { record, token: /^Bearer (.+)$/i.exec(incoming.headers.authorization ?? "")?.[1] };

    await this.#suffer(this.#faults.claim("request", subject), subject, gone);
    const failure = this.#faults.claim("answer", subject).next().value?.effect;
    if (failure?.type === "fail") {
      record.status = failure.status.code;
      answer(reply, failure.status);
      return;
    }

    const headers = endToEnd(incoming.headers);
    if (body.length > 0) headers["content-length"] = body.length;
    if (record.verb === "watch") headers["accept-encoding"] = "identity";
    if (socket) Object.assign(headers, { connection: "Upgrade", upgrade: incoming.headers.upgrade });
    // A write that was sent runs to its end even if the caller leaves, so that the record has its outcome.
    const signal = method === "GET" || socket ? gone : this.#stopped.signal;
    const response = await this.#send({ method, url, headers, body, token: subject.token, signal });
    onAbort(gone, () => response.destroy());
    const status = (record.status = response.statusCode ?? 502);

    const beforeReply = () => this.#sufferReply(subject, status, gone);
    if (socket && status === 101) {
      onAbort(gone, () => response.socket.destroy());
      // An exec has done its work when the command ends, and not when the server agrees to start it.
      if (!isExec(record)) await beforeReply();
      await joinUpgraded(socket, response, { gone, beforeStatus: isExec(record) ? beforeReply : undefined });
      return;
    }
    await beforeReply();

    const isListing = record.verb === "list" || record.verb === "watch";
    // A swap may leave objects out.
    if (this.#swap && isListing) delete response.headers["content-length"];
    reply.writeHead(status, endToEnd(response.headers));
    if (record.verb === "watch" && status === 200 && !this.#swap) {
      this.#relayWatch(subject, response, reply, gone);
      return;
    }
    if (response.destroyed) {
      cut(reply);
      return;
    }
    response.on("error", () => cut(reply));
    if (this.#swap) reply.flushHeaders?.();
    (this.#swap ? response.pipe(this.#swap.inStream({ isListing })) : response).pipe(reply);
  }

  #send(request: Outgoing): Promise<IncomingMessage> {
    const swap = this.#swap;
    if (!swap) return this.#upstream.send(request);
    const headers = { ...request.headers, "accept-encoding": "identity" } as Outgoing["headers"];
    // The name of an impersonated service account holds its namespace.
    for (const [name, value] of Object.entries(headers))
      if (typeof value === "string") headers[name] = swap.inText(value);
    const [url, body] = [swap.inText(request.url), swap.inBytes(request.body)];
    return this.#upstream.send({ ...request, url, headers, body });
  }

  /** Throws if the reply is to be lost. */
  async #sufferReply(subject: Subject, status: number, gone: AbortSignal): Promise<void> {
    if (status < 300) await this.#suffer(this.#faults.claim("success", subject), subject, gone);
    await this.#suffer(this.#faults.claim("reply", subject), subject, gone);
    if (status < 300 && this.#faults.claim("loss", subject).next().value)
      throw new Error("The reply is lost");
  }

  /** Throws if the caller has left by the end. */
  async #suffer(rules: Iterable<Rule>, { record }: Subject, gone: AbortSignal): Promise<void> {
    // A fault that is added while this request waits is too late for it.
    for (const rule of [...rules]) {
      const { effect } = rule;
      if (effect.type === "wait") await rule.wait(this.#clock, effect.ms, gone);
      if (effect.type !== "hook") continue;
      const called = (async () => await effect.hook(record))().catch((error: unknown) =>
        this.#faults.report(error),
      );
      await abortable(called, gone);
    }
    gone.throwIfAborted();
  }

  #relayWatch(subject: Subject, response: IncomingMessage, reply: Reply, gone: AbortSignal): void {
    reply.flushHeaders?.();
    const watch = new RelayedWatch(subject, response, reply, this.#clock);
    this.#watches.add(watch);
    onAbort(gone, () => {
      this.#watches.delete(watch);
      watch.close();
    });
    for (const rule of this.#faults.claim("watch", subject)) {
      watch.strike(rule);
      if (!watch.isOpen) return;
    }
    watch.start();
  }
}

/** `undefined` if it is too large. */
async function readBody(incoming: Incoming): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of incoming.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= largestBodyBytes) chunks.push(chunk);
  }
  return bytes <= largestBodyBytes ? Buffer.concat(chunks) : undefined;
}
