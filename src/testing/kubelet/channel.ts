import { Duplex } from "node:stream";
import { ignore } from "../../core/async.js";

/** How a channel uses the connection that it shares with others. */
export interface Wire {
  /** Calls back once the bytes have left, or cannot. */
  send(bytes: Buffer, done: () => void): void;
  /** Tells the caller that no more bytes follow. */
  end(): void;
  pause(): void;
  resume(): void;
}

/**
 * One of the byte streams in a SPDY or WebSocket connection. Neither has flow control for a single stream, so a
 * channel that nobody reads holds up the whole connection, as on a real node.
 */
export class Channel extends Duplex {
  readonly #wire: Wire;
  #hasInputEnded = false;
  #isHoldingUp = false;

  constructor(wire: Wire) {
    super();
    this.#wire = wire;
    this.on("error", ignore);
  }

  receive(bytes: Buffer): void {
    if (this.#hasInputEnded || this.destroyed || bytes.length === 0 || this.push(bytes)) return;
    this.#isHoldingUp = true;
    this.#wire.pause();
  }

  endInput(): void {
    if (!this.#hasInputEnded) this.push(null);
    this.#hasInputEnded = true;
    this._read();
  }

  override _read(): void {
    if (this.#isHoldingUp) this.#wire.resume();
    this.#isHoldingUp = false;
  }

  override _write(bytes: Buffer, _encoding: string, done: () => void): void {
    this.#wire.send(bytes, () => done());
  }

  override _final(done: () => void): void {
    this.#wire.end();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this._read();
    done(error);
  }
}
