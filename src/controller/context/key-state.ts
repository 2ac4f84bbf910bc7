import { checkFunction } from "../../core/options.js";
import type { DeclaredKind } from "../triggers/declared-kind.js";
import { type Question, questionId } from "../triggers/dependents.js";
import type { AppliedMemo } from "./applied-memo.js";

const idleRunsPerMemo = 50;

/** What a controller remembers about one object between runs. It goes with the object's UID. */
export class KeyState {
  readonly uid: string;
  /** By child. */
  readonly applied = new Map<string, AppliedMemo>();
  /** The last status patch, and the status that it left. Sending it again would change nothing. */
  lastStatus: { readonly patch: unknown; readonly stored: unknown } | undefined;
  runs = 0;
  readonly #key: string;
  /** Weak, so that a function made anew in each run leaks nothing. */
  #remembered: WeakMap<object, unknown> | undefined;
  readonly #dependencies = new Map<
    DeclaredKind,
    Map<string, { readonly remove: () => void; askedIn: number }>
  >();

  constructor(key: string, uid: string) {
    this.#key = key;
    this.uid = uid;
  }

  remember(create: () => unknown): unknown {
    checkFunction("ctx.remember", "its argument", create);
    this.#remembered ??= new WeakMap();
    if (!this.#remembered.has(create)) this.#remembered.set(create, create());
    return this.#remembered.get(create);
  }

  /** Called before the read is awaited, so that a change in between wakes the key. */
  dependOn(entry: DeclaredKind, question: Question): void {
    const asked = this.#dependencies.get(entry) ?? new Map<string, { remove: () => void; askedIn: number }>();
    this.#dependencies.set(entry, asked);
    const id = questionId(question);
    const known = asked.get(id);
    if (known) known.askedIn = this.runs;
    else asked.set(id, { remove: entry.dependents.add(this.#key, question), askedIn: this.runs });
  }

  /** Only after a success: a run that failed may not have got as far as reading all that it needs. */
  dropUnasked(): void {
    this.#drop((askedIn) => askedIn !== this.runs);
  }

  /** A run that returns early applies nothing, so a memo outlives some runs that do not use it. */
  dropUnusedMemos(): void {
    for (const [id, { usedIn }] of this.applied)
      if (this.runs - usedIn > idleRunsPerMemo) this.applied.delete(id);
  }

  release(): void {
    this.#drop(() => true);
  }

  #drop(isUnwanted: (askedIn: number) => boolean): void {
    for (const [entry, asked] of this.#dependencies) {
      for (const [id, { remove, askedIn }] of asked) {
        if (!isUnwanted(askedIn)) continue;
        remove();
        asked.delete(id);
      }
      if (asked.size === 0) this.#dependencies.delete(entry);
    }
  }
}
