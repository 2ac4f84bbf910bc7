// Connections to a Pod's port. Each has a WebSocket of its own, with one channel for data and one for an error.
import { once } from "node:events";
import { createServer, type AddressInfo, type Socket } from "node:net";
import { Duplex, finished } from "node:stream";
import { ignore, LinkedAbort, onAbort } from "../../core/async.js";
import type { Clock } from "../../core/clock.js";
import { ApiError, toError, UsageError } from "../../core/errors.js";
import type { Ref } from "../../core/object.js";
import { checkOptions, type CallOptions } from "../../core/options.js";
import { Call } from "../call/call.js";
import { ConnectionError } from "../call/connection-error.js";
import { scopeOf } from "../call/scope.js";
import type { Caller } from "../caller.js";
import { openChannels, v4, type Channels, type Ending } from "./channels.js";
import { locatePod } from "./pod.js";
import type { PortForward, PortForwardOptions } from "./shapes.js";

const channel = { data: 0, error: 1 } as const;
const host = "127.0.0.1";
/** The protocol cannot close one direction alone. After our side ends, the Pod's has this long for each next piece. */
const lingerMs = 2000;
const longestErrorBytes = 1000;

interface Route {
  readonly action: string;
  readonly path: string;
}

export async function connect(
  caller: Caller,
  ref: Ref | string,
  port: number,
  options: CallOptions,
): Promise<Duplex> {
  checkOptions("client.connect", options, ["signal"]);
  return open(caller, await routeTo(caller, "connect", ref, port, options), options.signal);
}

export async function portForward(
  caller: Caller,
  ref: Ref | string,
  port: number,
  options: PortForwardOptions,
): Promise<PortForward> {
  checkOptions("client.portForward", options, ["localPort", "signal"]);
  const { localPort = 0, signal } = options;
  if (localPort !== 0) checkPort("portForward", "localPort", localPort);
  const route = await routeTo(caller, "portForward", ref, port, options);
  await probe(caller, route, signal);

  const scope = scopeOf(caller, signal);
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
    void carry(caller, route, socket, scope.signal);
  });
  try {
    await once(server.listen(localPort, host), "listening");
  } catch (cause) {
    scope.release();
    const why = `${host}:${localPort} cannot be listened on (${toError(cause).message})`;
    throw new Error(`Cannot ${route.action}: ${why}. Choose another localPort, or leave it out.`, { cause });
  }
  server.on("error", (err) => caller.logger.warn({ err }, "A forwarded port could not accept a connection"));
  const address = server.address() as AddressInfo;
  const closed = new Promise<void>((resolve) => onAbort(scope.signal, () => server.close(() => resolve())));
  scope.signal.throwIfAborted();
  const close = () => {
    scope.abort();
    return closed;
  };
  return { host, port: address.port, close, [Symbol.asyncDispose]: close };
}

async function routeTo(
  caller: Caller,
  method: string,
  ref: Ref | string,
  port: number,
  options: CallOptions,
): Promise<Route> {
  checkPort(method, "port", port);
  const { action, path } = await locatePod(caller, { method, verb: `reach port ${port} of` }, ref, options);
  return { action, path: `${path}/portforward?ports=${port}` };
}

function checkPort(method: string, name: string, port: number): void {
  if (Number.isInteger(port) && port >= 1 && port <= 65_535) return;
  throw new UsageError(`client.${method}: ${name} must be a whole number from 1 to 65535.`);
}

/**
 * Finds a lost Lease, a missing Pod or a denial now, since a driver would later see only a reset. The request asks for
 * no upgrade, so the server makes its checks and then refuses, and the Pod sees no connection.
 */
async function probe(caller: Caller, route: Route, signal: AbortSignal | undefined): Promise<void> {
  for (const guard of caller.guards) guard();
  try {
    await new Call(caller, { ...route, method: "GET", signal, repeat: "lost" }).whole();
  } catch (error) {
    if (!(error instanceof ApiError && /upgrade/i.test(error.status.message ?? ""))) throw error;
    if (error.code !== 400 && error.code !== 426) throw error;
  }
}

/** Joins one local connection to the Pod. A failure resets it and is logged, as no call is waiting to hear. */
async function carry(caller: Caller, route: Route, socket: Socket, listening: AbortSignal): Promise<void> {
  const scope = new LinkedAbort(listening);
  const fail = (err: unknown) => {
    if (scope.signal.aborted) return;
    caller.logger.warn({ err }, "A forwarded connection failed");
    socket.resetAndDestroy();
  };
  onAbort(scope.signal, () => socket.destroy());
  socket.on("error", ignore).on("close", () => scope.abort());
  try {
    const remote = await open(caller, route, scope.signal);
    remote.on("error", (error) => {
      // A write that came too late is no reason to reset a reply that is complete.
      if (!remote.readableEnded) fail(error);
    });
    // With the Pod's side closed, nothing more can be sent, so a driver is not waited for.
    remote.on("end", () => socket.unpipe(remote).resume().destroySoon());
    socket.pipe(remote).pipe(socket, { end: false });
  } catch (error) {
    fail(error);
  }
}

async function open(caller: Caller, route: Route, signal: AbortSignal | undefined): Promise<Duplex> {
  const channels = await openChannels(caller, {
    ...route,
    protocol: v4,
    signal,
    ifUnanswered: "Try again.",
  });
  return new PodConnection(channels, route.action, caller.clock);
}

class PodConnection extends Duplex {
  readonly #channels: Channels;
  readonly #action: string;
  readonly #clock: Clock;
  /** Each channel begins with the port's number, in two bytes. This is how many of those are still to come. */
  readonly #preambles = [2, 2];
  #isLingering = false;
  #cancelLinger = ignore;

  constructor(channels: Channels, action: string, clock: Clock) {
    super({ allowHalfOpen: false });
    this.#channels = channels;
    this.#action = action;
    this.#clock = clock;
    // A signal may abort when the connection's user has moved on, and that must not end the process.
    this.on("error", ignore);
    channels.listen({ message: (number, data) => this.#receive(number, data), end: (how) => this.#end(how) });
  }

  override _read(): void {
    this.#channels.resume();
    this.#linger();
  }

  override _write(chunk: Buffer, _: string, done: (error?: Error) => void): void {
    if (this.#channels.isOpen) {
      this.#channels.send(channel.data, chunk, done);
      return;
    }
    // An upload that goes nowhere must fail. That discards what is unread, so a reader first gets the Pod's last words.
    const message = `Cannot ${this.#action}: the Pod closed the connection before all had been written.`;
    const fail = () => done(new ConnectionError(message, { code: "EPIPE" }));
    if (this.readableFlowing === null) fail();
    else finished(this, { writable: false }, fail);
  }

  override _final(done: () => void): void {
    this.#isLingering = this.#channels.isOpen;
    this.#linger();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#channels.abort(error ?? new Error("The connection was destroyed."));
    done(error);
  }

  #receive(number: number, message: Buffer): void {
    const preamble = this.#preambles[number];
    if (preamble === undefined) return;
    this.#preambles[number] = Math.max(0, preamble - message.length);
    const data = message.subarray(preamble);
    if (data.length === 0) return;
    if (number === channel.error) {
      const why = this.#channels.redact(data.toString("utf8", 0, longestErrorBytes)).trim();
      this.destroy(
        new ConnectionError(`Cannot ${this.#action}: ${why}. Check that the Pod listens on that port.`),
      );
      return;
    }
    if (!this.push(data)) this.#channels.pause();
    this.#linger();
  }

  /** Starts the wait afresh. During a pause the silence is our own, so it does not count. */
  #linger(): void {
    this.#cancelLinger();
    if (!this.#isLingering || this.#channels.isPaused) return;
    this.#cancelLinger = this.#clock.after(lingerMs, () => this.#channels.close());
  }

  #end(ending: Ending): void {
    this.#isLingering = false;
    this.#cancelLinger();
    if (ending.type === "closed") this.push(null);
    else if (ending.type === "aborted") this.destroy(ending.error);
    else {
      const message = `Cannot ${this.#action}: the connection broke (${ending.why}). Connect again.`;
      this.destroy(new ConnectionError(message, { code: ending.code }));
    }
  }
}
