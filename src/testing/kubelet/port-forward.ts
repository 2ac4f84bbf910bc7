// Port forwarding. Each connection is a pair of channels: one for its bytes, and one for the text of an error.
import type { Duplex } from "node:stream";
import { finished } from "node:stream/promises";
import type { WebSocket } from "ws";
import { ignore, LinkedAbort } from "../../core/async.js";
import { messageOf, toError } from "../../core/errors.js";
import type { Channel } from "./channel.js";
import type { PortForwardRequest } from "./handlers.js";
import { acceptSpdy } from "./spdy.js";
import { channelsOf } from "./websocket.js";

export interface Forwarding {
  readonly query: URLSearchParams;
  readonly signal: AbortSignal;
  /** Calls the handler. */
  readonly run: (connection: Omit<PortForwardRequest, "pod">) => unknown;
  readonly onFailure: (error: unknown) => void;
}

/** kubectl's form, in which the caller opens a pair of streams for each connection, the error stream first. */
export function forwardOverSpdy(socket: Duplex, forwarding: Forwarding): void {
  const errorStreams = new Map<string | undefined, Channel>();
  acceptSpdy(socket, "portforward.k8s.io", (channel, headers) => {
    const id = headers.get("requestid");
    const errors = errorStreams.get(id);
    if (errors) {
      errorStreams.delete(id);
      void forward(Number(headers.get("port")), channel, errors, forwarding);
    } else {
      errorStreams.set(id, channel.resume());
    }
  });
}

/** The channel form, which has one connection for each port in the query. */
export function forwardOverWebSocket(webSocket: WebSocket, forwarding: Forwarding): void {
  const open = channelsOf(webSocket);
  const ports = forwarding.query.getAll("port").flatMap((list) => list.split(",").map(Number));
  const connections = ports.map((port, at) => {
    const [data, errors] = [open(2 * at), open(2 * at + 1)];
    for (const channel of [data, errors]) channel.write(Buffer.of(port & 0xff, port >> 8));
    return forward(port, data, errors, forwarding);
  });
  void Promise.all(connections).then(() => webSocket.close(1000));
}

/** Resolves when the handler's side has no more to send. */
async function forward(port: number, socket: Channel, errors: Channel, forwarding: Forwarding) {
  const over = new LinkedAbort(forwarding.signal);
  socket.on("close", () => over.abort());
  const run = async () => {
    try {
      await forwarding.run({ port, socket, signal: over.signal });
    } catch (error) {
      forwarding.onFailure(error);
      socket.destroy(toError(error));
    }
  };
  const sent = finished(socket, { readable: false }).catch(ignore);
  void run();
  await sent;
  const problem = socket.errored && `error forwarding port ${port} to pod: ${messageOf(socket.errored)}`;
  await finished(errors.end(problem ?? undefined), { readable: false }).catch(ignore);
}
