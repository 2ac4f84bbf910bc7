// As much of a SPDY/3.1 server as Kubernetes' streams use. Like Kubernetes, it ignores windows and priorities.
import type { Duplex } from "node:stream";
import { ignore } from "../../core/async.js";
import { Channel } from "./channel.js";
import { HeaderBlocks, uint32 } from "./spdy-headers.js";

const frameTypes = { open: 1, reply: 2, reset: 3, ping: 6 };
const frameHeaderBytes = 8;
/** The top bit marks a control frame, and 3 is the version. */
const controlMark = 0x8003;
const finFlag = 1;
/** Well within the 24 bits of a frame's length. */
const mostDataBytes = 1 << 20;

type OnStream = (channel: Channel, headers: ReadonlyMap<string, string>) => void;

/** Answers the upgrade, and then accepts every stream that the caller opens. */
export function acceptSpdy(socket: Duplex, protocol: string, onStream: OnStream): void {
  socket.write(
    "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n" +
      `X-Stream-Protocol-Version: ${protocol}\r\n\r\n`,
  );
  const connection = new SpdyConnection(socket, onStream);
  socket.on("data", (bytes: Buffer) => {
    try {
      connection.receive(bytes);
    } catch {
      // Nothing that follows a malformed frame can be understood.
      socket.destroy();
    }
  });
  socket.on("end", () => socket.end()).on("close", () => connection.endInputs());
}

class SpdyConnection {
  readonly #socket: Duplex;
  readonly #onStream: OnStream;
  readonly #headers = new HeaderBlocks();
  readonly #channels = new Map<number, Channel>();
  #unread: Buffer = Buffer.alloc(0);

  constructor(socket: Duplex, onStream: OnStream) {
    this.#socket = socket;
    this.#onStream = onStream;
  }

  receive(bytes: Buffer): void {
    this.#unread = Buffer.concat([this.#unread, bytes]);
    while (this.#unread.length >= frameHeaderBytes) {
      const frame = this.#unread;
      const end = frameHeaderBytes + frame.readUIntBE(5, 3);
      if (frame.length < end) return;
      this.#unread = frame.subarray(end);
      const body = frame.subarray(frameHeaderBytes, end);
      if (frame.readUInt16BE() === controlMark) {
        this.#onControl(frame.readUInt16BE(2), body);
      } else {
        const channel = this.#channels.get(frame.readUInt32BE());
        channel?.receive(body);
        if (frame.readUInt8(4) & finFlag) channel?.endInput();
      }
    }
  }

  endInputs(): void {
    for (const channel of this.#channels.values()) channel.endInput();
  }

  #onControl(type: number, body: Buffer): void {
    if (type === frameTypes.ping) this.#sendControl(type, body);
    if (type === frameTypes.reset) this.#channels.get(body.readUInt32BE())?.endInput();
    // Between the stream's id and its headers are the id of a related stream and a priority.
    if (type === frameTypes.open) this.#open(body.readUInt32BE(), this.#headers.read(body.subarray(10)));
  }

  #open(id: number, headers: ReadonlyMap<string, string>): void {
    const channel = new Channel({
      send: (bytes, done) => {
        let rest = bytes;
        for (; rest.length > mostDataBytes; rest = rest.subarray(mostDataBytes)) {
          this.#send(id, 0, rest.subarray(0, mostDataBytes));
        }
        this.#send(id, 0, rest, done);
      },
      end: () => this.#send(id, finFlag, Buffer.alloc(0)),
      pause: () => this.#socket.pause(),
      resume: () => this.#socket.resume(),
    });
    this.#channels.set(id, channel);
    channel.on("close", () => {
      this.#channels.delete(id);
      if (!channel.writableFinished) this.#send(id, finFlag, Buffer.alloc(0));
    });
    this.#sendControl(frameTypes.reply, Buffer.concat([uint32(id), this.#headers.empty()]));
    this.#onStream(channel, headers);
  }

  #sendControl(type: number, body: Buffer): void {
    this.#send(controlMark * 0x10000 + type, 0, body);
  }

  #send(firstWord: number, flags: number, body: Buffer, done: () => void = ignore): void {
    const frame = Buffer.concat([uint32(firstWord), uint32((flags << 24) | body.length), body]);
    if (this.#socket.writable) this.#socket.write(frame, done);
    else done();
  }
}
