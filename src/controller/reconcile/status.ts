/*
 * Writing the status of the object being reconciled. What a run reports is often the only record of what it did
 * outside the cluster, so it must not be lost to this race:
 *
 * 1. The run reads the object at version 10, makes something outside, and sets its id in the status.
 * 2. Somebody adds a label, which makes version 11.
 * 3. The status write names version 10, and is refused.
 *
 * Running again would make the outside thing twice. So the object is read again, and the run's changes are sent on
 * top of version 11. They are given up only if the object has been replaced by a namesake, or if somebody changed
 * one of the very fields or conditions that the run set. Version 11 still wakes the key.
 */
import { ignore } from "../../core/async.js";
import { conditionChange, conditionOf, withCondition } from "../../core/conditions.js";
import { ApiError, ConflictError, InvalidError, UsageError } from "../../core/errors.js";
import { isRecord, jsonEqual, type JsonObject, ownField } from "../../core/json.js";
import { asJson } from "../../core/json-encoding.js";
import type { KubeObject } from "../../core/object.js";
import type { CallOptions } from "../../core/options.js";
import { observedGenerationFor } from "./observed-generation.js";
import type { Session } from "./session.js";
import { StatusDraft, statusOf, withoutTimes } from "./status-draft.js";
import { changesBetween, pathOf, refusedFields, statusPatch, unknownFields } from "./status-patch.js";
import { ownMessage, showsFailure, troubleChanges, troubleTypes, type Verdict } from "./trouble.js";

/** How a run ended. */
export interface Ending {
  readonly verdict: Verdict;
  /** Whether the run has dealt with its generation, for better or worse. */
  readonly isFinal: boolean;
}

/** One write of the status. */
interface Submission extends CallOptions {
  readonly draft: StatusDraft;
  /** Absent for `ctx.saveStatus`, after which the run goes on. */
  readonly ending?: Ending;
}

/** How often the changes are sent on top of a newer version before the run counts as a conflict. */
const mostAttempts = 8;
/** How long fields that an outdated CRD dropped are not sent again. By then it may have been upgraded. */
const outdatedCrdMs = 10 * 60_000;

/** Collects what a run says about its object's status, and writes it. */
export class StatusWriter {
  readonly #session: Session;
  /** The generation that the run was given. */
  readonly #generation: number | undefined;
  readonly #draft = new StatusDraft();
  /** What the run has set, whether or not that is stored yet. */
  readonly #said = { fields: new Set<string>(), hasFields: false, hasConditions: false };
  /** The status as the run knows it after a save, whose reply it is not shown. That holds until it is shown another object. */
  #known: { readonly shown: KubeObject; readonly status: JsonObject } | undefined;
  #lastWrite: Promise<unknown> = Promise.resolve();

  constructor(session: Session) {
    this.#session = session;
    this.#generation = session.owner.metadata.generation;
  }

  setFields(fields: unknown): void {
    this.#session.run.assertOpen();
    if (!isRecord(fields)) throw new UsageError("setStatus takes an object of status fields.");
    // The values go through JSON, so that they compare with what the server holds.
    const plain = asJson("set the status", fields);
    for (const condition of Array.isArray(plain.conditions) ? (plain.conditions as unknown[]) : []) {
      if (isRecord(condition) && "message" in condition)
        condition.message = this.#session.run.maskedText(condition.message);
    }
    this.#said.hasFields = true;
    for (const name of Object.keys(fields)) {
      this.#draft.fields.set(name, ownField(plain, name));
      this.#said.fields.add(name);
    }
  }

  setCondition(...condition: Parameters<typeof conditionChange>): void {
    this.#session.run.assertOpen();
    const [type, status, reason, message] = condition;
    const change = conditionChange(type, status, reason, this.#session.run.maskedText(message));
    this.#draft.conditions.set(change.type, change);
    this.#said.hasConditions = true;
  }

  /** `ctx.saveStatus`. Saves take turns, as each names the version that the one before it left. */
  save({ signal }: CallOptions): Promise<void> {
    const saving = this.#lastWrite.then(async () => {
      if (!(await this.#hasStatus())) {
        throw new UsageError(
          `ctx.saveStatus: ${this.#session.owner.kind} has no status subresource, so nothing can be saved. ` +
            `Give the resource a status, and install its CRD.`,
        );
      }
      await this.#write({ draft: new StatusDraft(this.#draft), signal });
    });
    this.#lastWrite = saving.catch(ignore);
    return saving;
  }

  /** Writes what is left to say when the run has ended, with keelson's own conditions. */
  async finish(ending: Ending): Promise<void> {
    const session = this.#session;
    if (!this.#hasSpoken && !this.#isOwnKind) return;
    if (await this.#hasStatus()) await this.#write({ draft: new StatusDraft(this.#draft), ending });
    else if (this.#hasSpoken)
      session.warnOnce(`${session.owner.kind} has no status subresource, so its status is not written`);
  }

  /** After `finish` has failed, stores the fields that the server did not object to, or else the failure alone. */
  async salvage(failure: unknown, verdict: Verdict): Promise<void> {
    const refused = failure instanceof ApiError ? refusedFields(failure) : [];
    const ending = { verdict, isFinal: false };
    if (refused.length > 0) {
      const draft = new StatusDraft(this.#draft);
      for (const name of refused) draft.fields.delete(name);
      const isStored = await this.#write({ draft, ending }).then(
        () => true,
        () => false,
      );
      if (isStored) return;
    }
    await this.#write({ draft: new StatusDraft(), ending });
  }

  get #hasSpoken(): boolean {
    return this.#said.hasFields || this.#said.hasConditions;
  }

  /** Whether the kind is from `defineResource`, and so has a place for conditions and `observedGeneration`. */
  get #isOwnKind(): boolean {
    return this.#session.view.subject.entry.kind.schema?.hasStatus ?? false;
  }

  async #hasStatus(): Promise<boolean> {
    const { view } = this.#session;
    return view.subject.entry.kind.schema?.hasStatus !== false && view.servesStatus();
  }

  async #write(submission: Submission): Promise<void> {
    const session = this.#session;
    const { view, owner, shown } = session;
    const { draft } = submission;
    const known = this.#known?.shown === shown ? this.#known.status : undefined;
    const seen = known ?? statusOf(shown);

    let current = view.subject.entry.isPartial ? await this.#fetch(submission) : owner;
    // The run's copy of a status may be trimmed by a transform, so what it is compared with must be too.
    const asShown = () => statusOf(current === owner ? owner : view.asCached(view.subject, current));
    for (let attempt = 1; ; attempt++) {
      const contested = current === shown && !known ? undefined : draft.contested(seen, asShown());
      if (contested)
        throw view.outdated(
          view.subject,
          `Somebody changed ${contested} of ${view.subject.id} during the run`,
        );
      try {
        await this.#send(current, submission);
        break;
      } catch (error) {
        // A JSON Patch that no longer fits the object is refused as invalid before its version is looked at.
        if (!(error instanceof ConflictError || error instanceof InvalidError) || attempt === mostAttempts)
          throw error;
        const tried = current.metadata.resourceVersion;
        current = await this.#fetch(submission);
        if (current.metadata.resourceVersion === tried) throw error;
      }
    }
    this.#draft.subtract(draft);
    if (submission.ending) return;
    // The server may have added defaults to what was saved, or dropped some of it. That is nobody's edit.
    const stored = session.owner === owner ? asShown() : statusOf(session.owner);
    this.#known = { shown, status: draft.copied(stored, seen) };
  }

  async #fetch(options: CallOptions): Promise<KubeObject> {
    const { view, owner } = this.#session;
    const live = await view.lookUp(view.subject, "whole", options);
    if (live?.metadata.uid === owner.metadata.uid) return live;
    throw view.outdated(view.subject, `${view.subject.id} was deleted during the run`);
  }

  /** Sends the changes on top of one version of the object, unless they would leave it as it is. */
  async #send(current: KubeObject, { draft, ending, signal }: Submission): Promise<void> {
    const session = this.#session;
    const { view, state, run } = session;
    const { subject: target } = view;
    const existing = statusOf(current);
    const desired = draft.over(existing, this.#stamp(), this.#isOwnKind);
    const isRewrite = ending && this.#isOwnKind && this.#addTrouble(desired, existing, ending.verdict);
    if (ending?.isFinal && !this.#said.fields.has("observedGeneration")) {
      const observed = await observedGenerationFor(session, {
        current,
        generation: this.#generation,
        hasSetFields: this.#said.hasFields,
        hasSpoken:
          this.#hasSpoken || ending.verdict.type === "stalled" || showsFailure(existing, run.controller),
        isChanging: () => this.#changes(existing, desired) !== undefined,
      });
      if (observed !== undefined) desired.observedGeneration = observed;
    }

    const changes = this.#changes(existing, desired);
    if (!changes) {
      if (this.#hasSpoken || ending?.isFinal) view.skip("patch", target, { subresource: "status" });
      return;
    }

    const patch = statusPatch(existing, changes, current.metadata.resourceVersion);
    const operation = { verb: "patch", target, patch, subresource: "status", signal } as const;
    let until = Infinity;
    // Another party's schema may have no place for observedGeneration.
    const reply = await session
      .save({ ...operation, fieldValidation: this.#isOwnKind ? "Strict" : "Warn" })
      .catch((error: unknown) => {
        const unknown = error instanceof ApiError ? unknownFields(error) : [];
        if (
          unknown.length === 0 ||
          !unknown.every((field) => target.entry.kind.schema?.declares(pathOf(field)))
        )
          throw error;
        view.reportOutdatedCrd(unknown);
        until = run.env.clock.now() + outdatedCrdMs;
        return session.save({ ...operation, fieldValidation: "Ignore" });
      });
    if (isRewrite) state.streak?.rewritten(run);
    const stored = statusOf(reply.whole);
    const again = draft.over(stored, this.#stamp(), this.#isOwnKind);
    if (ending && this.#isOwnKind) {
      this.#addTrouble(again, stored, ending.verdict);
      again.observedGeneration = desired.observedGeneration;
    }
    state.lastStatus = changesBetween(stored, again, this.#isOwnKind) && {
      desired: withoutTimes(again),
      stored,
      until,
    };
  }

  /** The fields worth sending. The server drops some values, such as a zero count, which would differ in every run. */
  #changes(existing: JsonObject, desired: JsonObject): JsonObject | undefined {
    const { state, run } = this.#session;
    const { lastStatus: last } = state;
    const isRepeat =
      last &&
      run.env.clock.now() < last.until &&
      jsonEqual([last.desired, last.stored], [withoutTimes(desired), existing]);
    return isRepeat ? undefined : changesBetween(existing, desired, this.#isOwnKind);
  }

  /** Puts keelson's own conditions into a status. Returns whether that only gives a failure another message. */
  #addTrouble(status: JsonObject, existing: JsonObject, verdict: Verdict): boolean {
    const { run, view, state } = this.#session;
    // A run that sets the whole list of conditions knows nothing of these, which would be made anew each time.
    for (const type of troubleTypes) {
      if (ownMessage(existing, type, run.controller) !== undefined && !conditionOf(status.conditions, type))
        status.conditions = [status.conditions ?? [], conditionOf(existing.conditions, type)].flat();
    }
    const situation = { run, generation: this.#generation, streak: state.streak };
    const { set, remove, isRewrite, isBlocked } = troubleChanges(status, verdict, situation);
    // The key must run again when the other condition goes, whatever its filter says.
    if (isBlocked) view.dependOn(view.subject);
    if (set) status.conditions = withCondition(status.conditions, set, this.#stamp());
    if (remove.length > 0 && Array.isArray(status.conditions)) {
      const rest = status.conditions.filter(
        (each) => !remove.some((type) => isRecord(each) && each.type === type),
      );
      status.conditions = rest.length > 0 ? rest : undefined;
    }
    return isRewrite;
  }

  #stamp() {
    return { generation: this.#generation, now: this.#session.run.env.clock.date() };
  }
}
