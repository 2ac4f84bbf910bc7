// A WebSocket to a Pod. Kubernetes divides it into channels, and the first byte of each message names one.
import type { Socket } from "node:net";
import { WebSocket } from "ws";
import type { TlsMaterial } from "../../config/credentials/credentials.js";
import { deferred, ignore, onAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { toError } from "../../core/errors.js";
import { Call } from "../call/call.js";
import type { Redact } from "../call/redact.js";
import type { Caller } from "../caller.js";
import { dial, type Destination } from "../transport/dial.js";
import { maxHeaderBytes, type Exchange, type Reply } from "../transport/exchange.js";
import { Heartbeat } from "../transport/heartbeat.js";
import { failureOfRequest, replyOf } from "../transport/http1.js";
import { outliveFailedWrites } from "../transport/sockets.js";

export const v4 = "v4.channel.k8s.io";
export const v5 = "v5.channel.k8s.io";

/** Servers send 32 KiB at a time. */
const maxIncomingBytes = 16 * 2 ** 20;
const outgoingBytes = 32 * 1024;
/** Input up to this size fits in the buffers on the way to a process, so it cannot hold up a ping. */
const bufferedInputBytes = 32 * 1024;

export interface Opening {
  readonly action: string;
  readonly path: string;
  readonly protocol: string;
  readonly signal: AbortSignal | undefined;
  readonly ifUnanswered: string;
}

/** `closed` is the peer's orderly goodbye, and `aborted` is our own doing. */
export type Ending =
  | { readonly type: "closed" }
  | { readonly type: "broken"; readonly why: string; readonly code: string }
  | { readonly type: "aborted"; readonly error: Error };

export interface Listener {
  message(channel: number, data: Buffer): void;
  /** Called once, and last. */
  end(ending: Ending): void;
}

/**
 * Makes the request with all that the caller's other requests have. It is sent again only after an answer that shows
 * that it never reached the Pod. Call `listen` on the result at once.
 */
export async function openChannels(caller: Caller, opening: Opening): Promise<Channels> {
  const { action, path, protocol, signal, ifUnanswered } = opening;
  const opened = deferred<Connection>();
  const send = (exchange: Exchange, destination: Destination, tls: TlsMaterial) =>
    handshake(exchange, { destination, tls, protocol, onOpen: opened.resolve });
  const upgrade = { send, ifUnanswered };
  const request = { action, method: "GET", path, signal, streams: true, upgrade };
  const { scope, redact } = await new Call(caller, { ...request, repeat: "throttled" }).upgrade();
  return new Channels(await opened.promise, scope, caller.clock, redact);
}

interface Connection {
  readonly webSocket: WebSocket;
  readonly socket: Socket;
}

interface Handshake {
  readonly destination: Destination;
  readonly tls: TlsMaterial;
  readonly protocol: string;
  readonly onOpen: (connection: Connection) => void;
}

/** The exchange's signal closes the socket at any later time. */
async function handshake(
  { path, headers, signal, onSend }: Exchange,
  { destination, tls, protocol, onOpen }: Handshake,
): Promise<Reply> {
  const socket = await dial(destination, { tls, protocols: ["http/1.1"], signal, tunnel: true });
  return new Promise((resolve, reject) => {
    onAbort(signal, () => {
      reject(toError(signal.reason));
      socket.destroy();
    });
    signal.throwIfAborted();
    onSend();
    // `ws` keeps its URL and quotes it in errors, so it is not told the path, which holds the command.
    const webSocket = new WebSocket("ws://localhost", protocol, {
      createConnection: () => socket,
      headers: { ...headers, host: destination.server.host } as Record<string, string>,
      maxHeaderSize: maxHeaderBytes,
      maxPayload: maxIncomingBytes,
      perMessageDeflate: false,
      finishRequest(request) {
        request.path = path;
        request.end();
      },
    });
    webSocket.on("error", (error) => reject(failureOfRequest(error)));
    webSocket.once("unexpected-response", (_, incoming) => resolve(replyOf(incoming.on("error", ignore))));
    webSocket.once("upgrade", (incoming) => {
      webSocket.once("open", () => {
        // Messages may have come with the headers, and nobody listens yet.
        webSocket.pause();
        outliveFailedWrites(socket);
        onOpen({ webSocket, socket });
        resolve(replyOf(incoming));
      });
    });
  });
}

/** An open connection. The channels have no flow control of their own, so pausing one pauses them all. */
export class Channels {
  /** Makes what the server says on this connection fit for an error. */
  readonly redact: Redact;
  readonly #webSocket: WebSocket;
  readonly #scope: AbortController;
  readonly #heartbeat: Heartbeat;
  #listener: Listener | undefined;
  /** The bytes sent in all, before the last ping, and before the last ping that was answered. */
  readonly #sent = { all: 0, pinged: 0, confirmed: 0 };

  constructor({ webSocket, socket }: Connection, scope: AbortController, clock: Clock, redact: Redact) {
    this.#webSocket = webSocket;
    this.#scope = scope;
    this.redact = redact;
    const sent = this.#sent;
    webSocket.on("pong", () => (sent.confirmed = sent.pinged));
    this.#heartbeat = new Heartbeat(clock, {
      bytesRead: () => socket.bytesRead,
      ping() {
        sent.pinged = sent.all;
        webSocket.ping();
      },
      isBackedUp: () => sent.all - sent.confirmed > bufferedInputBytes,
      giveUp: () =>
        this.#end({ type: "broken", why: "the server stopped answering pings", code: "ETIMEDOUT" }),
    });
  }

  get isOpen(): boolean {
    return this.#webSocket.readyState === WebSocket.OPEN;
  }

  get isPaused(): boolean {
    return this.#webSocket.isPaused;
  }

  listen(listener: Listener): void {
    this.#listener = listener;
    const { signal } = this.#scope;
    this.#webSocket
      .on("message", (data: Buffer) => {
        // The server greets with messages that name a channel and hold nothing.
        if (data.length > 1) this.#listener?.message(data.readUInt8(0), data.subarray(1));
      })
      .on("error", ({ message, code = "ECONNRESET" }: NodeJS.ErrnoException) => {
        this.#end({ type: "broken", why: message, code });
      })
      .on("close", (code) => {
        const isOrderly = code === 1000 || code === 1005;
        this.#end(isOrderly ? { type: "closed" } : { type: "broken", why: "it was cut", code: "ECONNRESET" });
      });
    this.resume();
    onAbort(signal, () => this.#end({ type: "aborted", error: toError(signal.reason) }));
  }

  /** Calls back when the socket has taken the data, or has failed. The listener hears of a failure. */
  send(channel: number, data: Uint8Array, done: () => void = ignore): void {
    if (data.length === 0 || !this.isOpen) {
      setImmediate(done);
      return;
    }
    const piece = data.subarray(0, outgoingBytes);
    this.#sent.all += piece.length;
    this.#webSocket.send(Buffer.concat([Buffer.of(channel), piece]), () => {
      // A socket that keeps taking data calls back with no turn of the event loop, and nothing would be read.
      const rest = data.subarray(piece.length);
      setImmediate(rest.length === 0 ? done : () => this.send(channel, rest, done));
    });
  }

  /** No answer to a ping could be read during a pause, so none is sent. */
  pause(): void {
    this.#webSocket.pause();
    this.#heartbeat.pause();
  }

  resume(): void {
    if (!this.#listener) return;
    this.#webSocket.resume();
    this.#heartbeat.resume();
  }

  /** Says goodbye after what has been sent. Messages still arrive until the peer does the same. */
  close(): void {
    this.#webSocket.close(1000);
  }

  /** Closes the socket at once. */
  abort(error: Error): void {
    this.#scope.abort(error);
  }

  #end(ending: Ending): void {
    const listener = this.#listener;
    this.#listener = undefined;
    this.#heartbeat.pause();
    this.#scope.abort();
    listener?.end(ending);
  }
}
