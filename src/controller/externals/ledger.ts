/*
 * Reads and writes one run's record of externals, together with the finalizer that is there exactly while the record is.
 *
 * Every write is conditional on the owner's version, so it cannot land on a namesake or undo another replica's. What a
 * conflict means depends on the write. A token must not be stored for an owner that the run knows only as it used to be,
 * so that run ends. An id is often the only trace of what was made, so it is sent again on top of the newer version.
 *
 * The record can also be lost to others.
 *   1. `kubectl replace`, or a tool that syncs YAML, writes the object without the record, or with an older one.
 *   2. The next run makes whatever that lacks a second time.
 *   So the last record is also kept in memory, and is put back over none, another object's or an older one.
 */
import { ignore } from "../../core/async.js";
import { ConflictError, UsageError } from "../../core/errors.js";
import { jsonEqual } from "../../core/json.js";
import { hasFinalizer, type KubeObject } from "../../core/object.js";
import { externalsMark } from "../children/marks.js";
import type { Session } from "../reconcile/session.js";
import {
  type ExternalsRecord,
  formatRecord,
  labelOf,
  largestRecord,
  readRecord,
  recordText,
  type Thing,
} from "./record.js";

const mostAttempts = 8;

/** The record that counts for an owner, which from then on is also the one in memory. It throws for a damaged one. */
export function recall({ state, definition }: Session, owner: KubeObject): ExternalsRecord {
  const remembered = state.externals;
  // What follows a damaged record is a person's decision, which the memory must not undo.
  state.externals = undefined;
  const stored = readRecord(owner, definition.name);
  const isLost = !stored || (stored.revision ?? Infinity) < (remembered?.revision ?? 0);
  return (state.externals = (isLost ? remembered : stored) ?? { things: [] });
}

export class Ledger {
  readonly #session: Session;
  readonly #controller: string;
  /** The object as the run was given it. */
  readonly #given: KubeObject;
  /** Writes take turns, as each names the version that the one before it left. */
  #lastWrite: Promise<unknown> = Promise.resolve();
  #record: ExternalsRecord | undefined;

  constructor(session: Session) {
    this.#session = session;
    this.#controller = session.definition.name;
    this.#given = session.owner;
  }

  /** Oldest first. It throws if the record is damaged. */
  get things(): readonly Thing[] {
    return (this.#record ??= recall(this.#session, this.#given)).things;
  }

  get(label: string): Thing | undefined {
    return this.things.find((thing) => labelOf(thing) === label);
  }

  /** Stores a new token, or an adopted id, in place of what had its name and key, or its token. */
  begin(thing: Thing): Promise<void> {
    return this.#write({ isIntent: true }, (things) => {
      const others = things.filter((each) => labelOf(each) !== labelOf(thing) && each.token !== thing.token);
      const next = [...others, thing];
      if (Buffer.byteLength(JSON.stringify(next)) <= largestRecord) return next;
      throw new UsageError(
        `ctx.external: the record of ${next.length} things would pass ${largestRecord / 1024} KiB, so ${labelOf(thing)} ` +
          `is not made. Spread them over several owners.`,
      );
    });
  }

  /** Stores what has become of a thing. */
  update(thing: Thing, { isIntent = false } = {}): Promise<void> {
    return this.#write({ isIntent }, (things) =>
      things.map((each) => (labelOf(each) === labelOf(thing) ? thing : each)),
    );
  }

  remove(gone: readonly Thing[]): Promise<void> {
    const labels = new Set(gone.map(labelOf));
    return this.#write({ isIntent: false }, (things) => things.filter((each) => !labels.has(labelOf(each))));
  }

  /** Puts back a record or a finalizer that was lost, and takes off those that were copied from another object. */
  mend(): Promise<void> {
    return this.#write({ isIntent: true }, (things) => things);
  }

  #write({ isIntent }: { isIntent: boolean }, change: (things: readonly Thing[]) => readonly Thing[]) {
    const writing = this.#lastWrite.then(async () => {
      const { view, state } = this.#session;
      const things = change(this.things);
      const { revision = 0 } = this.#record ?? {};
      const isSame = jsonEqual(things, this.things);
      const record = { things, revision: isSame ? this.#record?.revision : revision + 1 };
      for (let attempt = 1, current = this.#session.owner; ; attempt++) {
        try {
          await this.#send(current, record);
          break;
        } catch (error) {
          if (!(error instanceof ConflictError) || attempt === mostAttempts) throw error;
          const live = await view.lookUp(view.subject, "metadata");
          if (!live || !this.#maySendOn(live, current, isIntent)) throw error;
          current = live;
        }
      }
      this.#record = state.externals = record;
    });
    this.#lastWrite = writing.catch(ignore);
    return writing;
  }

  #maySendOn(live: KubeObject, tried: KubeObject, isIntent: boolean): boolean {
    const { uid, resourceVersion } = live.metadata;
    // Another write of this very run, such as `ctx.saveStatus`, may be all that came between.
    if (isIntent && resourceVersion !== this.#session.owner.metadata.resourceVersion) return false;
    const [now, before] = [live, tried].map((owner) => recordText(owner, this.#controller));
    return uid === tried.metadata.uid && (now === before || now === undefined);
  }

  async #send(current: KubeObject, record: ExternalsRecord): Promise<void> {
    const session = this.#session;
    const mark = externalsMark(this.#controller);
    const { resourceVersion, deletionTimestamp, finalizers = [] } = current.metadata;
    const text = formatRecord(this.#given, record);
    const isHeld = hasFinalizer(current, mark);
    // An object that is being deleted can gain no finalizer.
    const holds = text !== undefined && (isHeld || !deletionTimestamp);
    if (holds === isHeld && text === recordText(current, this.#controller)) return;

    const others = finalizers.filter((name) => name !== mark);
    const metadata = {
      resourceVersion,
      annotations: { [mark]: text ?? null },
      ...(holds !== isHeld && { finalizers: holds ? [...others, mark] : others }),
    };
    const { whole } = await session.save({
      verb: "patch",
      target: session.view.subject,
      patch: { merge: { metadata } },
    });
    if (text !== undefined && recordText(whole, this.#controller) !== text) {
      throw new UsageError(
        `The annotation ${mark} does not come back as it was written, so no external is made. ` +
          `Have the cluster's admission webhooks keep the annotations under keelson.dev/.`,
      );
    }
  }
}
