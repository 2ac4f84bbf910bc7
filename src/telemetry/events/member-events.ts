import type { Client } from "../../client/client.js";
import type { Link } from "../../cluster/link.js";
import type { Member } from "../../cluster/member.js";
import { onAbort } from "../../core/async.js";
import type { EventSink } from "../../core/instruments.js";
import { EventRecorder } from "./recorder.js";

/**
 * The Events of member clusters. Each has a recorder of its own, so that none waits behind another, spends its limits or
 * joins its series. A recorder is made for a cluster's first Event, and is dropped with all that it holds when the
 * cluster becomes unreachable or leaves. All of its keys run again when it is back.
 */
export class MemberEvents {
  readonly #members: () => readonly Member[];
  readonly #recorders = new Map<Link, EventRecorder>();
  #isClosed = false;

  constructor(members: () => readonly Member[]) {
    this.#members = members;
  }

  get isSending(): boolean {
    return [...this.#recorders.values()].some(({ isSending }) => isSending);
  }

  /** `client` is that of a member's link. */
  through(client: Client): EventSink {
    let member: Member | undefined;
    return (event) => {
      member ??= this.#members().find(({ link }) => link?.client === client);
      const link = member?.link;
      if (!member || link?.client !== client || link.usable.aborted || this.#isClosed) return;
      (this.#recorders.get(link) ?? this.#open(member, link)).record(event, client);
    };
  }

  async flush(link: Link): Promise<void> {
    await this.#recorders.get(link)?.close();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#recorders.values()].map((recorder) => recorder.close()));
  }

  #open({ env }: Member, link: Link): EventRecorder {
    const recorder = new EventRecorder(env);
    this.#recorders.set(link, recorder);
    onAbort(link.usable, () => {
      this.#recorders.delete(link);
      recorder.discard();
    });
    return recorder;
  }
}
