/*
 * Calls an external's functions for one thing, and keeps what this process has learnt from them.
 *
 * A service may show a new thing late, so "not found" proves nothing until the lag has passed. The lag is counted on this
 * process's own clock: from the end of its own `create`, or else from when it first saw the token. That is later than
 * need be after a restart or a handover, but no stored time could say when a dead process's request ended.
 */
import { messageOf, toError, UsageError } from "../../core/errors.js";
import type { ExternalCall } from "../../core/instruments.js";
import type { ExternalContext, ExternalOptions } from "../define/external.js";
import type { Knowledge } from "../reconcile/key-state.js";
import type { Session } from "../reconcile/session.js";
import { isId, labelOf, longestId, type Thing } from "./record.js";

const defaultLagMs = 30_000;
const longestPollMs = 60_000;
/** What stands for the id of a thing that `keelson plan` did not make. */
export const plannedId = "planned";

export class Service {
  readonly thing: Thing;
  readonly label: string;
  readonly known: Knowledge;
  readonly #session: Session;
  readonly #options: ExternalOptions;
  readonly #signal: AbortSignal;
  #isDeleted = false;

  constructor(session: Session, options: ExternalOptions, thing: Thing, signal: AbortSignal) {
    this.#session = session;
    this.#options = options;
    this.#signal = signal;
    this.thing = thing;
    this.label = labelOf(thing);
    const { knowledge } = session.state;
    // A plan does not sit out the lag of a thing that was made before it.
    const since = session.run.rehearsal ? -Infinity : this.#now;
    const known = knowledge.get(this.label);
    this.known = known?.token === thing.token ? known : { token: thing.token, since };
    knowledge.set(this.label, this.known);
  }

  /** Whether the thing may have been made less than the lag ago. */
  get isYoung(): boolean {
    return this.#lagLeftMs > 0 && !this.thing.adopted;
  }

  /** Whether `find` would give the thing by now, if it exists. Ask before `find`, which takes time. */
  get isPastLag(): boolean {
    return !this.isYoung || this.known.isShown === true;
  }

  async create(): Promise<string> {
    const session = this.#session;
    session.run.assertHeld();
    try {
      if (session.run.rehearsal) {
        session.run.rehearsal.external("create", this.thing);
        return (this.known.id = plannedId);
      }
      const id = await this.#call("create", async (context) =>
        this.#checked("create", await this.#options.create(session.shown, context)),
      );
      return (this.known.id = id);
    } catch (error) {
      this.known.failure = messageOf(session.run.masked(toError(error)));
      throw error;
    } finally {
      this.known.since = this.#now;
    }
  }

  async find(): Promise<string | undefined> {
    // In a plan the service still has what was deleted.
    if (this.#session.run.rehearsal && this.#isDeleted) return undefined;
    const id = await this.#call("find", async (context) => {
      const found = await this.#options.find(this.#session.shown, context);
      return found == null ? undefined : this.#checked("find", found);
    });
    if (id !== undefined) this.known.isShown = true;
    return id;
  }

  /** Whether an id may be used. One that `create` gave this process needs no asking. */
  async verify(id: string): Promise<boolean> {
    const { verify } = this.#options;
    if (!verify || id === this.known.id || id === this.known.verified) return true;
    const isOurs = await this.#call("verify", async (context) => {
      const verdict: unknown = await verify(this.#session.shown, { ...context, id });
      if (typeof verdict === "boolean") return verdict;
      throw new UsageError(`External "${this.#options.name}": verify must give true or false.`);
    });
    if (isOurs) this.known.verified = id;
    return isOurs;
  }

  async delete(id: string): Promise<void> {
    this.#session.run.assertHeld();
    this.known.deletingSince ??= this.#now;
    this.#isDeleted = true;
    const { rehearsal } = this.#session.run;
    if (rehearsal) {
      rehearsal.external("delete", { ...this.thing, id });
      return;
    }
    await this.#call("delete", async (context) => {
      await this.#options.delete(this.#session.shown, { ...context, id });
      return true;
    });
  }

  async isRetained(): Promise<boolean> {
    return Boolean(await this.#options.retain?.(this.#session.shown, this.#context));
  }

  /** The error that ends the run until it is worth asking the service again whether it has the thing. */
  waitForLag(): Error {
    const { since = 0, failure } = this.known;
    const cause = failure ? `, as its create failed: ${failure}` : "";
    const afterMs = Math.max(1, Math.min(this.#pollMs(since), this.#lagLeftMs));
    return this.#session.run.waitFor(`the service to show whether ${this.label} exists${cause}`, afterMs);
  }

  /** The same, for a thing that should be gone and is still shown. */
  waitForAbsence(): Error {
    const afterMs = this.#pollMs((this.known.deletingSince ??= this.#now));
    return this.#session.run.waitFor(`${this.label} to be gone from its service`, afterMs);
  }

  get #now(): number {
    return this.#session.run.env.clock.now();
  }

  get #lagMs(): number {
    return this.#options.lagMs ?? defaultLagMs;
  }

  get #lagLeftMs(): number {
    return this.known.since === undefined ? 0 : this.known.since + this.#lagMs - this.#now;
  }

  /** The longer a wait has lasted, the less often the service is asked. */
  #pollMs(since: number): number {
    return Math.min(longestPollMs, Math.max(50, this.#lagMs / 10, (this.#now - since) / 2));
  }

  #checked(call: string, id: unknown): string {
    if (isId(id)) return id;
    const given = typeof id === "string" ? `${id.length} characters` : `a value of type ${typeof id}`;
    throw new UsageError(
      `External "${this.#options.name}": ${call} must give the id as a string of 1 to ${longestId} characters, but gave ${given}.`,
    );
  }

  get #context(): ExternalContext {
    const { key = "", token, adopted = false } = this.thing;
    // eslint-disable-next-line no-restricted-properties -- It is only handed on to the user's code.
    const { client, log } = this.#session.run.context({});
    return { token, key, adopted, signal: this.#signal, client, log };
  }

  async #call<T>(call: ExternalCall["call"], work: (context: ExternalContext) => Promise<T>): Promise<T> {
    const { name: external, key = "" } = this.thing;
    this.#signal.throwIfAborted();
    let result: ExternalCall["result"] = "error";
    try {
      const answer = await work(this.#context);
      result = answer ? "success" : "absent";
      return answer;
    } finally {
      this.#session.run.externalCalls.push({ external, key, call, result });
    }
  }
}
