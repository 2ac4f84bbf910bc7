// The channel protocol, in which the first byte of each WebSocket message names its channel.
import type { WebSocket } from "ws";
import { ignore } from "../../core/async.js";
import { Channel } from "./channel.js";

export const channelProtocols = ["v5.channel.k8s.io", "v4.channel.k8s.io"];

/** In version 5, this byte and a channel's number end that channel. */
const closeSignal = 255;

/** The result makes the channel of a number. Messages for the other numbers are dropped. */
export function channelsOf(webSocket: WebSocket): (number: number) => Channel {
  const channels = new Map<number | undefined, Channel>();
  webSocket.on("error", ignore);
  webSocket.on("message", (message: Buffer) => {
    if (message[0] === closeSignal) channels.get(message[1])?.endInput();
    else channels.get(message[0])?.receive(message.subarray(1));
  });
  webSocket.on("close", () => channels.forEach((channel) => channel.endInput()));
  return (number) => {
    const channel = new Channel({
      send: (bytes, done) => webSocket.send(Buffer.concat([Buffer.of(number), bytes]), done),
      end: ignore,
      pause: () => webSocket.pause(),
      resume: () => webSocket.resume(),
    });
    channels.set(number, channel);
    return channel;
  };
}
