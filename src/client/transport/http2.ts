import {
  connect,
  constants,
  type ClientHttp2Session,
  type ClientHttp2Stream,
  type Settings,
} from "node:http2";
import type { Socket } from "node:net";
import { abortable, type AbortSource, deferred, ignore, onAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { toError } from "../../core/errors.js";
import { Chunks } from "./chunks.js";
import { failureAt, maxHeaderBytes, type Exchange, type Reply, type TransportFailure } from "./exchange.js";
import { Heartbeat } from "./heartbeat.js";

/** The most that the server may send ahead of a slow reader, for each stream. */
const streamWindowBytes = 2 * 2 ** 20;
const connectionWindowBytes = 64 * 2 ** 20;
/** Node resets streams once queued request bodies pass this, and its default is a few large objects. */
const sessionMemoryMegabytes = 4096;
/** HTTP/2 counts this much for each header, besides its text. */
const bytesPerHeader = 32;
/** Stream IDs are 31 bits and never reused. */
const lastUsableStreamId = 2 ** 31 - 2 ** 16;

/** One HTTP/2 connection. It keeps the process alive only while it has streams. */
export class Http2Connection {
  readonly #session: ClientHttp2Session;
  readonly #socket: Socket;
  /** Node's own default drops the brackets of an IPv6 address. */
  readonly #authority: string;
  readonly #heartbeat: Heartbeat;
  #streams = 0;
  #streamLimit = 0;
  #retired = false;
  #lastProcessedId = Infinity;
  #failure: Error | undefined;

  static async open(
    socket: Socket,
    { server, clock, signal }: { server: URL; clock: Clock; signal: AbortSignal },
  ): Promise<Http2Connection> {
    const session = connect(server.origin, {
      createConnection: () => socket,
      maxSessionMemory: sessionMemoryMegabytes,
      maxHeaderListPairs: maxHeaderBytes / bytesPerHeader,
      settings: {
        enablePush: false,
        initialWindowSize: streamWindowBytes,
        maxHeaderListSize: maxHeaderBytes,
      },
    });
    const connection = new Http2Connection(session, socket, server.host, clock);
    // Until the server's settings arrive, its stream limit is a guess and it may yet refuse our certificate.
    const greeted = deferred<unknown>();
    session.once("remoteSettings", greeted.resolve).once("error", greeted.reject);
    session.once("close", () => greeted.reject(new Error("the server closed the connection")));
    try {
      await abortable(greeted.promise, signal);
      session.setLocalWindowSize(connectionWindowBytes);
    } catch (error) {
      connection.destroy();
      throw failureAt(signal.aborted ? "connect" : "tls", error);
    }
    session.unref();
    return connection;
  }

  private constructor(session: ClientHttp2Session, socket: Socket, authority: string, clock: Clock) {
    this.#session = session;
    this.#authority = authority;
    this.#socket = socket;
    this.#heartbeat = new Heartbeat(clock, {
      bytesRead: () => socket.bytesRead,
      ping: () => this.#ping(),
      giveUp: () => this.destroy(new Error("the server stopped answering pings")),
    });
    session.on("error", (error: Error) => (this.#failure ??= error));
    session.on(
      "remoteSettings",
      (settings: Settings) => (this.#streamLimit = settings.maxConcurrentStreams ?? 100),
    );
    session.on("goaway", (_: number, lastStreamId: number) => {
      this.#retired = true;
      this.#lastProcessedId = lastStreamId;
    });
    // Node only half-closes, and a peer that never answers would leave the socket open.
    session.on("close", () => socket.destroy());
  }

  get hasRoom(): boolean {
    return !this.#retired && !this.#session.closed && !this.gone && this.#streams < this.#streamLimit;
  }

  get idle(): boolean {
    return this.#streams === 0;
  }

  get gone(): boolean {
    return this.#session.destroyed || this.#socket.destroyed;
  }

  send({ method, path, headers, body, signal, onSend }: Exchange<AbortSource>): Promise<Reply> {
    signal.throwIfAborted();
    onSend();
    const stream = this.#session.request(
      { ":authority": this.#authority, ":method": method, ":path": path, ...headers },
      { endStream: body === undefined },
    );
    this.#streamOpened(stream);
    if (body) stream.end(body);

    return new Promise((resolve, reject) => {
      let answered = false;
      const release = onAbort(signal, () => {
        reject(toError(signal.reason));
        // A complete stream is about to close by itself, and a reset would cost a write.
        if (stream.readableEnded && stream.writableFinished) return;
        stream.close(constants.NGHTTP2_CANCEL);
        stream.destroy();
      });
      stream.on("error", ignore);
      stream.on("response", (received) => {
        answered = true;
        const consume: Reply["consume"] = (take) => this.#consume(stream, take);
        const body = { [Symbol.asyncIterator]: () => new Chunks(stream, consume) };
        resolve({ status: received[":status"] ?? 0, headers: received, body, consume, pinged: true });
      });
      stream.on("close", () => {
        // Node ties each stream to a getter, which V8 puts in the old generation. So the stream outlives every
        // minor collection, and through these listeners the bodies and the whole run would too.
        stream.removeAllListeners().on("error", ignore);
        release();
        this.#streamClosed();
        if (!answered) reject(this.#explain(stream, false));
      });
    });
  }

  /** Takes no new streams, and closes after the last. */
  retire(): void {
    this.#retired = true;
    if (this.idle) this.destroy();
  }

  destroy(reason?: Error): void {
    this.#failure ??= reason;
    this.#heartbeat.pause();
    this.#session.destroy();
    this.#socket.destroy();
  }

  /** After a graceful GOAWAY, streams go on but Node sends no more pings. The peer must acknowledge settings too. */
  #ping(): void {
    if (this.#session.destroyed) return;
    if (this.#session.closed) this.#session.settings({});
    else this.#session.ping(ignore);
  }

  #streamOpened(stream: ClientHttp2Stream): void {
    if ((stream.id ?? 0) > lastUsableStreamId) this.#retired = true;
    if (this.#streams++ > 0) return;
    this.#session.ref();
    this.#heartbeat.resume();
  }

  #streamClosed(): void {
    if (--this.#streams > 0) return;
    this.#heartbeat.pause();
    if (this.#retired) this.destroy();
    else this.#session.unref();
  }

  #consume(stream: ClientHttp2Stream, take: (chunk: Buffer) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      let isFinished = false;
      const finish = () => {
        if (isFinished) return;
        isFinished = true;
        if (this.#wasCut(stream)) reject(this.#explain(stream, true));
        else resolve();
      };
      stream.on("end", finish).on("close", finish);
      stream.on("data", (chunk: Buffer) => {
        try {
          take(chunk);
        } catch (error) {
          reject(toError(error));
        }
      });
      if (stream.readableEnded || stream.destroyed) finish();
    });
  }

  /** Node ends a stream that was cancelled, or whose connection went, as if it were complete. */
  #wasCut({ readableEnded, rstCode }: ClientHttp2Stream): boolean {
    return !readableEnded || Boolean(rstCode) || this.#failure !== undefined;
  }

  #explain({ id = 0, rstCode }: ClientHttp2Stream, answered: boolean): TransportFailure {
    if (!answered && (rstCode === constants.NGHTTP2_REFUSED_STREAM || id > this.#lastProcessedId)) {
      return failureAt("declined", "the server keeps declining new requests");
    }
    const what = this.gone ? "the connection was closed" : `the stream was reset with HTTP/2 code ${rstCode}`;
    return failureAt("sent", this.#failure ?? what);
  }
}
