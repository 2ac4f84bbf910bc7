import type { Clock } from "../../core/clock.js";

export interface Peer {
  bytesRead(): number;
  ping(): void;
  giveUp(): void;
  /** Whether a ping may be waiting behind data that a live peer has yet to read. That earns it five minutes. */
  isBackedUp?(): boolean;
}

const beatMs = 4000;
const beatsBeforePing = 2;
const beatsBeforeDeath = 5;
const beatsWhenBackedUp = 75;

/**
 * Notices a dead peer within 24 s. It counts silent beats and not elapsed time: however long our own event loop
 * stalls, that is one beat, and the socket is read before the next.
 */
export class Heartbeat {
  readonly #clock: Clock;
  readonly #peer: Peer;
  #bytesRead = 0;
  #silentBeats = 0;
  #nextBeatAt: number | undefined;
  #cancel: (() => void) | undefined;

  constructor(clock: Clock, peer: Peer) {
    this.#clock = clock;
    this.#peer = peer;
  }

  /** The count carries over a pause, or a series of short, abandoned requests would never end a dead connection. */
  resume(): void {
    const now = this.#clock.now();
    this.#nextBeatAt ??= now + beatMs;
    this.#cancel ??= this.#clock.after(this.#nextBeatAt - now, () => this.#beat());
  }

  pause(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }

  #beat(): void {
    this.#cancel = this.#nextBeatAt = undefined;
    const bytesRead = this.#peer.bytesRead();
    this.#silentBeats = bytesRead === this.#bytesRead ? this.#silentBeats + 1 : 0;
    this.#bytesRead = bytesRead;
    if (this.#silentBeats === beatsBeforePing) this.#peer.ping();
    if (this.#silentBeats < (this.#peer.isBackedUp?.() ? beatsWhenBackedUp : beatsBeforeDeath)) this.resume();
    else this.#peer.giveUp();
  }
}
