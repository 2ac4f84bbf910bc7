import type { Relation } from "../../core/cause.js";
import { UsageError } from "../../core/errors.js";
import { checkKind, describeKind, type Kind } from "../../core/kind.js";
import type { DeclaredKind } from "./declared-kind.js";

export function isSameKind(one: Kind, other: Kind): boolean {
  return one.kind === other.kind && one.apiVersion === other.apiVersion;
}

/** The kinds that a controller may touch, and which entry answers for each. */
export class KindAccess {
  readonly subject: DeclaredKind;
  readonly #controller: string;
  readonly #entries = new Set<DeclaredKind>();

  constructor(controller: string, subject: DeclaredKind) {
    this.#controller = controller;
    this.subject = subject;
    this.#entries.add(subject);
  }

  get all(): DeclaredKind[] {
    return [...this.#entries];
  }

  get owned(): DeclaredKind[] {
    return this.all.filter(({ declaration }) => declaration.relation === "owns");
  }

  add(entry: DeclaredKind): void {
    this.#entries.add(entry);
  }

  delete(entry: DeclaredKind): void {
    this.#entries.delete(entry);
  }

  /** Of several entries for a kind, one without selectors comes first, then one that holds whole objects. */
  readable(kind: Kind): DeclaredKind[] {
    const rank = ({ informer: { selection } }: DeclaredKind) =>
      Number(selection.hasSelectors) * 2 + Number(selection.isPartial);
    return this.#find(kind, ["reads", "watches", "owns", "for"], "read").sort((a, b) => rank(a) - rank(b));
  }

  writable(kind: Kind): DeclaredKind[] {
    return this.#find(kind, ["owns", "for"], "write");
  }

  children(kind: Kind): DeclaredKind[] {
    return this.#find(kind, ["owns"], "have children of");
  }

  #find(kind: Kind, relations: readonly Relation[], action: string): DeclaredKind[] {
    checkKind(`Controller "${this.#controller}"`, kind);
    const candidates = this.all.filter((entry) => isSameKind(entry.kind, kind));
    const found = relations.flatMap((relation) =>
      candidates.filter((each) => each.declaration.relation === relation),
    );
    if (found.length > 0) return found;
    throw new UsageError(
      `Controller "${this.#controller}" cannot ${action} ${describeKind(kind)}, which it does not declare for that. ` +
        `Add ${kind.kind} to "${relations[0] ?? ""}", or go through ctx.client.`,
    );
  }
}
