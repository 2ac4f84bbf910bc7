import { onTestFinished } from "vitest";
import { WebSocketServer } from "ws";
import { ManualClock } from "../support/manual-clock.js";
import { clientFor, refuse, serve } from "./support.js";

export const [v4, v5] = ["v4.channel.k8s.io", "v5.channel.k8s.io"];

/**
 * A scripted WebSocket server, for what a real one cannot be made to do. `play` gets each peer. `admit` may answer an
 * upgrade itself and return false. The client's clock moves only when told to.
 */
export async function podPeer(play, options = {}) {
  const {
    protocols = [v5, v4],
    admit = () => true,
    autoPong = true,
    protocol = "https",
    client,
    tls,
  } = options;
  const unupgraded = (_, response) => refuse(response, 400, {}, { message: "Upgrade request required" });
  const served = await serve(unupgraded, { protocol, ...tls });
  const pick = (offered) => protocols.find((name) => offered.includes(name));
  const server = new WebSocketServer({ noServer: true, autoPong, handleProtocols: (set) => pick([...set]) });
  const [upgrades, peers] = [[], []];
  served.server.on("upgrade", (request, socket, head) => {
    upgrades.push(request);
    const answer = (code, body = "", headers = "") =>
      void socket.end(
        `HTTP/1.1 ${code} X\r\n${headers}content-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`,
      );
    if (!admit({ request, socket, answer, count: upgrades.length })) return;
    if (!pick(request.headers["sec-websocket-protocol"])) return answer(403);
    server.handleUpgrade(request, socket, head, (webSocket) => {
      const send = (channel, data = "") =>
        new Promise((resolve) =>
          webSocket.send(Buffer.concat([Buffer.of(channel), Buffer.from(data)]), resolve),
        );
      const status = (fields) => send(3, JSON.stringify(fields)).then(() => webSocket.close(1000));
      const peer = { webSocket, socket, request, send, status, succeed: () => status({ status: "Success" }) };
      peers.push(peer);
      webSocket.on("error", () => undefined);
      play?.(peer);
    });
  });
  onTestFinished(() => server.close());
  const clock = new ManualClock();
  return { ...served, upgrades, peers, clock, client: clientFor(served.config, { clock, ...client }) };
}

/** Sends `mebibytes` as fast as the client takes them. `sent` shows how far it has come. */
export function flood({ send }, channel, mebibytes) {
  const progress = { sent: 0 };
  const piece = Buffer.alloc(2 ** 18);
  progress.done = (async () => {
    while (progress.sent < mebibytes && !(await send(channel, piece))) progress.sent += 1 / 4;
  })();
  return progress;
}
