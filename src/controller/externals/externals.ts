/*
 * The life cycle of an owner's externals: things outside the cluster that are made once, and go with their owner.
 *
 *   no record ──► creating ──► made ──► deleting ──► no record
 *                  (token)     (id)        └─ or retained, if `retain` says so
 *
 * The process dies around `create`.
 *   1. The service makes the thing, and the process dies before it has stored the id.
 *   2. The next run cannot tell that from a death just before the call.
 *   So a token is stored first, with the finalizer, and `create` marks the thing with it. A token without an id is
 *   resolved by `find`. Any throw from `create` is the same case, as a timeout may come after the service has acted.
 *
 * The service shows a new thing late.
 *   1. `create` succeeds, and for a while `find`, and the author's own reads, say that there is no such thing.
 *   2. A second `create` would make two, and a `delete` that finds nothing would leave one behind.
 *   So absence is believed only once the lag has passed, or the thing has been seen. Until then the run ends with a wait.
 *
 * A deletion is slow, and the thing is wanted again.
 *   1. A prune starts the deletion.
 *   2. The spec changes back, and the recorded id is that of a thing which is about to go.
 *   So a prune records the deletion before it starts it. Such a thing is seen out, and another is made with a new token.
 */
import { randomUUID } from "node:crypto";
import { ignore, LinkedAbort } from "../../core/async.js";
import { TerminalError, UsageError } from "../../core/errors.js";
import { type CallOptions, checkBoolean } from "../../core/options.js";
import { externalsMark } from "../children/marks.js";
import { assertMayCreate } from "../children/ties.js";
import { External, type ExternalOptions } from "../define/external.js";
import type { Session } from "../reconcile/session.js";
import { assertOwnerAsShown, deleteThing, noteRetained } from "./deletion.js";
import { Ledger, recall } from "./ledger.js";
import { isId, labelOf, longestId, type Place, type Thing } from "./record.js";
import { plannedId, Service } from "./service.js";

export interface Request extends CallOptions {
  readonly key?: string | undefined;
  readonly adopt?: string | undefined;
  readonly vanished?: string | undefined;
  readonly create?: boolean | undefined;
}

/** Makes the service for a thing of the external that a call is about. */
type Open = (thing: Thing) => Service;

const longestKey = 253;

/** Notes the record of an object that gets no run for now, so that it can be put back if it is lost meanwhile. */
export function rememberExternals(session: Session): void {
  try {
    if (session.definition.externals?.length) recall(session, session.owner);
  } catch {
    // The next run that needs the record reports the damage.
  }
}

/** One run's dealings with its owner's externals. */
export class Externals {
  readonly #session: Session;
  readonly #ledger: Ledger;
  /** The things that `prune` must spare, by label. */
  readonly #kept = new Set<string>();
  /** The last call for each thing. Calls for one thing take turns, or two at once would each make it. */
  readonly #calls = new Map<string, Promise<unknown>>();

  constructor(session: Session) {
    this.#session = session;
    this.#ledger = new Ledger(session);
  }

  /** Puts a lost record back. It is called before `reconcile`, which may not get as far as asking for a thing. */
  async mend(): Promise<void> {
    if (this.#session.definition.externals?.length) await this.#ledger.mend();
  }

  /** `ctx.keep`. Returns what names the thing. */
  keep(call: string, external: unknown, key: unknown = ""): Place {
    const { name, externals = [] } = this.#session.definition;
    if (!(external instanceof External))
      throw new UsageError(`${call}: give it what defineExternal returned.`);
    if (!externals.some((each) => each.name === external.name)) {
      throw new UsageError(
        `Controller "${name}" does not declare the external "${external.name}". Add it to "externals".`,
      );
    }
    if (typeof key !== "string" || key.length > longestKey)
      throw new UsageError(`${call}: key must be a string of at most ${longestKey} characters.`);
    const place = { name: external.name, ...(key && { key }) };
    this.#kept.add(labelOf(place));
    return place;
  }

  /** `ctx.external`. */
  get(external: External, request: Request): Promise<string | undefined> {
    const place = this.keep("ctx.external", external, request.key);
    checkBoolean("ctx.external", "create", request.create);
    for (const option of ["adopt", "vanished"] as const) {
      if (request[option] !== undefined && !isId(request[option]))
        throw new UsageError(
          `ctx.external: ${option} must be an id of 1 to ${longestId} characters, or undefined.`,
        );
    }
    const resolve = () => {
      const abort = new LinkedAbort(this.#session.run.signal, request.signal);
      const open: Open = (thing) => new Service(this.#session, external.options, thing, abort.signal);
      return this.#resolve(place, request, open).finally(() => abort.release());
    };
    const call = (this.#calls.get(labelOf(place)) ?? Promise.resolve()).then(resolve);
    this.#calls.set(labelOf(place), call.catch(ignore));
    return call;
  }

  /** The part of `ctx.prune` that deletes the things which this run did not ask for. A slow one does not hold up the run. */
  prunings(refuseUnsafe: () => void): (() => Promise<void>)[] {
    const { run, definition } = this.#session;
    if (!definition.externals?.length) return [];
    const isUnwanted = (thing: Thing) => !this.#kept.has(labelOf(thing)) && thing.pruned !== "retained";
    return this.#ledger.things.toReversed().flatMap((thing) => {
      // Nothing here can delete a thing whose definition has gone. The owner's deletion reports it.
      const options = this.#optionsOf(thing);
      if (!options || !isUnwanted(thing)) return [];
      return async () => {
        refuseUnsafe();
        // An adoption may have moved the thing to another key.
        if (!isUnwanted(thing) || this.#ledger.get(labelOf(thing)) !== thing) return;
        assertOwnerAsShown(this.#session);
        const service = new Service(this.#session, options, thing, run.signal);
        if (!thing.pruned && (await service.isRetained())) {
          await this.#ledger.update({ ...thing, pruned: "retained" }, { isIntent: true });
          noteRetained(run, service);
          return;
        }
        await this.#ledger.update({ ...thing, pruned: "deleting" }, { isIntent: true });
        const wait = await deleteThing(run, service);
        if (wait) run.wake({ type: "timer" }, run.waitMsOf(wait));
        else await this.#forget([thing]);
      };
    });
  }

  /** Deletes a deleted owner's things, the newest first, and releases it once none is left. Otherwise it throws. */
  async deleteAll(): Promise<void> {
    const { run } = this.#session;
    assertOwnerAsShown(this.#session);
    const [done, failures, waits]: [Thing[], unknown[], Error[]] = [[], [], []];
    for (const thing of this.#ledger.things.toReversed()) {
      try {
        const wait = thing.pruned === "retained" ? undefined : await this.#deleteWithOwner(thing);
        if (wait) waits.push(wait);
        else done.push(thing);
      } catch (error) {
        failures.push(error);
      }
    }
    await this.#forget(done);
    // A terminal error would end the retries that the others need.
    const retried = failures.filter((error) => !(error instanceof TerminalError));
    const soonest = waits.sort((a, b) => (run.waitMsOf(a) ?? 0) - (run.waitMsOf(b) ?? 0));
    for (const error of [...retried, ...soonest, ...failures]) throw error;
  }

  async #deleteWithOwner(thing: Thing): Promise<Error | undefined> {
    const { run, definition } = this.#session;
    const options = this.#optionsOf(thing);
    if (!options) {
      throw new TerminalError(
        `The controller no longer declares the external "${thing.name}", so ${labelOf(thing)} cannot be deleted. Declare ` +
          `it again, or delete the thing yourself and remove the finalizer ${externalsMark(definition.name)}.`,
      );
    }
    const service = new Service(this.#session, options, thing, run.signal);
    if (thing.pruned || !(await service.isRetained())) return deleteThing(run, service);
    noteRetained(run, service);
    return undefined;
  }

  async #resolve(place: Place, request: Request, open: Open): Promise<string | undefined> {
    const { adopt } = request;
    // No service has a thing that a plan only pretended to make, so its absence is no news.
    const isPretended = this.#session.run.rehearsal && request.vanished === plannedId;
    const vanished = isPretended ? undefined : request.vanished;
    const mayCreate = request.create !== false;
    let thing = this.#ledger.get(labelOf(place));
    if (thing?.pruned === "deleting") {
      if (!mayCreate) return undefined;
      const wait = await deleteThing(this.#session.run, open(thing));
      if (wait) throw wait;
      await this.#forget([thing]);
      thing = undefined;
    }
    if (thing?.pruned === "retained") await this.#ledger.update((thing = { ...thing, pruned: undefined }));
    if (thing && thing.id === undefined) thing = await this.#recover(open(thing));
    if (thing?.id !== undefined && thing.id === vanished) thing = await this.#giveUp(open(thing), request);

    if (adopt !== undefined && adopt !== thing?.id && mayCreate)
      return this.#adopt(place, thing, adopt, open);
    if (thing?.id !== undefined) return this.#verified(open(thing), thing.id);
    return mayCreate ? this.#create(place, thing, open) : undefined;
  }

  /** Finds out what became of a `create`. Resolves to the thing with its id, or without one if nothing was made. */
  async #recover(service: Service): Promise<Thing> {
    const { thing, known, isPastLag } = service;
    const id = known.id ?? (known.since === undefined ? undefined : await service.find());
    if (id === undefined && !isPastLag) throw service.waitForLag();
    if (id === undefined) return thing;
    await this.#ledger.update({ ...thing, id });
    return { ...thing, id };
  }

  /** Drops the record of a thing that the author could not find, unless the service may merely be late with it. */
  async #giveUp(service: Service, { adopt }: Request): Promise<Thing | undefined> {
    const { thing, label, known } = service;
    known.verified = undefined;
    if (adopt === thing.id) {
      throw new TerminalError(
        `The adopted ${label} "${adopt ?? ""}" does not exist. Correct the id, or stop adopting to have a new one made.`,
      );
    }
    // The author's read may come from a part of the service that is later than the one which answers `find`.
    if (service.isYoung) throw service.waitForLag();
    const id = thing.adopted ? undefined : await service.find();
    if (id === thing.id) throw service.waitForAbsence();
    this.#session.run.event("Warning", "ExternalVanished", `${label} "${thing.id ?? ""}" no longer exists`);
    if (id === undefined) {
      await this.#forget([thing]);
      return undefined;
    }
    // A second thing has the token, and takes the place of the first.
    await this.#ledger.update({ ...thing, id });
    return { ...thing, id };
  }

  async #adopt(place: Place, present: Thing | undefined, id: string, open: Open) {
    const { run, definition } = this.#session;
    if (present?.id !== undefined && !present.adopted) {
      throw new TerminalError(
        `Cannot adopt "${id}" as ${labelOf(place)}, because "${present.id}" was made for that already. Stop adopting, or ` +
          `deal with that one yourself and take its entry out of the annotation ${externalsMark(definition.name)}.`,
      );
    }
    // A thing that the owner has under another key moves to this one, or a prune of that key would delete it.
    const twin = this.#ledger.things.find((each) => each.name === place.name && each.id === id);
    if (twin && (twin.pruned === "deleting" || this.#kept.has(labelOf(twin)))) {
      const fate = twin.pruned === "deleting" ? "is being deleted" : "is in use";
      throw new TerminalError(
        `Cannot adopt "${id}" as ${labelOf(place)}, because it ${fate} as ${labelOf(twin)}.`,
      );
    }
    await this.#assertMayCreate(place);
    const service = open({
      ...place,
      token: twin?.token ?? randomUUID(),
      id,
      adopted: twin ? twin.adopted : true,
    });
    await this.#verified(service, id);
    await this.#ledger.begin(service.thing);
    if (present?.id !== undefined) noteRetained(run, { thing: present, label: service.label });
    return id;
  }

  async #verified(service: Service, id: string): Promise<string> {
    if (await service.verify(id)) return id;
    throw new TerminalError(
      `"${id}" is not this object's ${service.label}, so it is not used. Correct the id that is adopted, or the ` +
        `annotation ${externalsMark(this.#session.definition.name)}.`,
    );
  }

  /** A retry keeps the token, so that a service which takes it as an idempotency key can refuse a duplicate too. */
  async #create(place: Place, begun: Thing | undefined, open: Open): Promise<string> {
    await this.#assertMayCreate(place);
    const service = open(begun ?? { ...place, token: randomUUID() });
    if (!begun) {
      service.known.since = undefined;
      await this.#ledger.begin(service.thing);
    }
    const id = await service.create();
    await this.#ledger.update({ ...service.thing, id });
    return id;
  }

  async #assertMayCreate(place: Place): Promise<void> {
    if (this.#session.isCleanup) {
      throw new UsageError(
        `This object has no ${labelOf(place)}, and cleanup cannot make one. Pass { create: false } to get undefined instead.`,
      );
    }
    await assertMayCreate(this.#session);
  }

  async #forget(things: readonly Thing[]): Promise<void> {
    await this.#ledger.remove(things);
    for (const thing of things) this.#session.state.knowledge.delete(labelOf(thing));
  }

  #optionsOf({ name }: Thing): ExternalOptions | undefined {
    return this.#session.definition.externals?.find((each) => each.name === name)?.options;
  }
}
