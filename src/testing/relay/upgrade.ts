// Connections that change from HTTP to WebSocket or SPDY. Their bytes pass unchanged, and none is recorded.
import { once } from "node:events";
import { type IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { outliveFailedWrites } from "../../client/transport/sockets.js";
import { ignore } from "../../core/async.js";
import type { Reply } from "./reply.js";

/** The means to refuse an upgrade, for which Node hands over only the socket. */
export function replyOn(socket: Socket, incoming: IncomingMessage): Reply {
  const reply = new ServerResponse(incoming);
  reply.shouldKeepAlive = false;
  reply.assignSocket(socket);
  socket.on("error", ignore).on("end", () => socket.destroySoon());
  socket.on("drain", () => reply.emit("drain"));
  return reply.on("finish", () => socket.destroySoon());
}

interface Joining {
  readonly gone: AbortSignal;
  /** Awaited when an exec's Status has come from the server, and before the caller can read it. */
  readonly beforeStatus: (() => Promise<void>) | undefined;
}

/** Passes on the server's consent, and then carries bytes both ways until the server has no more. */
export async function joinUpgraded(
  caller: Socket,
  { socket: server, headers, rawHeaders }: IncomingMessage,
  { gone, beforeStatus }: Joining,
): Promise<void> {
  const lines = rawHeaders.map((text, at) => (at % 2 === 0 ? `${text}: ` : `${text}\r\n`));
  caller.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`, "latin1");
  outliveFailedWrites(server);
  caller.pipe(server);
  const readHead = headers.upgrade?.toLowerCase() === "websocket" ? readWebSocketHead : readSpdyHead;
  let finder = beforeStatus && new StatusFinder(readHead);
  for await (const chunk of server as AsyncIterable<Buffer>) {
    const at = finder?.find(chunk);
    if (at !== undefined) {
      finder = undefined;
      caller.write(chunk.subarray(0, at));
      await beforeStatus?.();
    }
    if (!caller.write(chunk.subarray(at))) await once(caller, "drain", { signal: gone });
  }
  // Input that is left unread would keep the caller's end from being seen.
  caller.unpipe(server).resume().end();
}

/** Gives `undefined` until the bytes suffice to tell what a frame is, and how many more it has. */
type ReadHead = (head: Buffer) => { readonly isStatus: boolean; readonly rest: number } | undefined;

/** Walks through a server's frames, however they are cut into chunks. */
class StatusFinder {
  readonly #readHead: ReadHead;
  #head: number[] = [];
  #rest = 0;

  constructor(readHead: ReadHead) {
    this.#readHead = readHead;
  }

  /** The position of a byte without which the Status cannot be read, if this chunk has it. */
  find(chunk: Buffer): number | undefined {
    let at = this.#rest;
    for (; at < chunk.length; at++) {
      this.#head.push(chunk.readUInt8(at));
      const frame = this.#readHead(Buffer.from(this.#head));
      if (!frame) continue;
      if (frame.isStatus) return at;
      this.#head = [];
      at += frame.rest;
    }
    this.#rest = at - chunk.length;
    return undefined;
  }
}

const binaryOpcode = 2;
const statusChannel = 3;

/** A server's frames have no mask. The first byte of a binary message names its channel. */
const readWebSocketHead: ReadHead = (head) => {
  if (head.length < 2) return undefined;
  const short = head.readUInt8(1) & 0x7f;
  const size = short < 126 ? 2 : short === 126 ? 4 : 10;
  if (head.length < size) return undefined;
  const length = short < 126 ? short : short === 126 ? head.readUInt16BE(2) : Number(head.readBigUInt64BE(2));
  if ((head.readUInt8(0) & 0x0f) !== binaryOpcode || length < 2) return { isStatus: false, rest: length };
  if (head.length === size) return undefined;
  return { isStatus: head.readUInt8(size) === statusChannel, rest: length - 1 };
};

/** A data frame begins with its stream's number, and the first stream that a caller opens is the one for the Status. */
const readSpdyHead: ReadHead = (head) =>
  head.length < 8 ? undefined : { isStatus: head.readUInt32BE(0) === 1, rest: head.readUIntBE(5, 3) };
