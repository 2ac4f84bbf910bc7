/*
 * A selector tree finds the selectors that match an object's labels without trying each of them. A selector is a
 * path from the root with one requirement on each step, and selectors share the steps that they have in common.
 *
 * A step that needs a label is found from the object's labels by a lookup, so those steps come first. An exclusion
 * cannot be found that way, and each one at a node is tried. Those that most selectors have come first, so that one
 * which fails rules out many selectors at once. An exclusion that holds mostly leads to a match, which is work anyway.
 */
import { ownField } from "../../core/json.js";
import { formatLabels, holds, type Requirement, type Selector } from "../../core/labels.js";
import { MultiMap } from "../../core/multimap.js";
import type { StringMap } from "../../core/object.js";

interface Node<T> {
  /** How many selectors end here or pass through. */
  uses: number;
  values?: Set<{ readonly value: T }>;
  steps?: Map<string, Step<T>>;
  /** The same steps, under each of their `signs`. */
  bySign?: MultiMap<string, Step<T>>;
}

interface Step<T> extends Node<T> {
  readonly id: string;
  readonly requirement: Requirement;
}

const exclusion = "!";

export class SelectorTree<T> {
  readonly #root: Node<T> = { uses: 0 };
  /** How many selectors have each exclusion. */
  readonly #popularity = new Map<string, number>();

  get size(): number {
    return this.#root.uses;
  }

  /** Files a value under a selector. The function returned removes it. */
  add(selector: Selector, value: T): () => void {
    const entry = { value };
    const path: Step<T>[] = [];
    let node = this.#root;
    node.uses++;
    for (const { id, requirement } of this.#order(selector)) {
      let step = node.steps?.get(id);
      if (!step) {
        (node.steps ??= new Map()).set(id, (step = { id, requirement, uses: 0 }));
        for (const sign of signs(requirement)) (node.bySign ??= new MultiMap()).add(sign, step);
      }
      step.uses++;
      this.#count(step, 1);
      path.push(step);
      node = step;
    }
    (node.values ??= new Set()).add(entry);
    return () => {
      if (node.values?.delete(entry)) this.#leave(path);
    };
  }

  matching(labels: StringMap | undefined): T[] {
    const shown = [
      exclusion,
      ...Object.entries(labels ?? {}).flatMap(([key, value]) => [key, `${key}=${value}`]),
    ];
    const found: T[] = [];
    const reached = [this.#root];
    for (const { values = [], bySign } of reached) {
      for (const { value } of values) found.push(value);
      if (!bySign) continue;
      for (const sign of shown) {
        for (const step of bySign.get(sign)) {
          if (holds(step.requirement, ownField(labels, step.requirement.key))) reached.push(step);
        }
      }
    }
    return found;
  }

  /** A selector's steps. Each value that it excludes is a step of its own, as others may share only that one. */
  #order(selector: Selector) {
    const rank = ({ id, requirement }: { id: string; requirement: Requirement }) =>
      isExclusion(requirement)
        ? Number.MAX_SAFE_INTEGER - (this.#popularity.get(id) ?? 0)
        : requirement.operator === "In"
          ? requirement.values.length
          : 2 ** 32;
    return selector
      .flatMap((each) =>
        each.operator === "NotIn" ? each.values.map((one) => ({ ...each, values: [one] })) : each,
      )
      .map((requirement) => ({ id: formatLabels([requirement]), requirement }))
      .sort((a, b) => rank(a) - rank(b));
  }

  #leave(path: readonly Step<T>[]): void {
    let parent = this.#root;
    parent.uses--;
    for (const step of path) {
      this.#count(step, -1);
      if (--step.uses === 0) {
        parent.steps?.delete(step.id);
        for (const sign of signs(step.requirement)) parent.bySign?.delete(sign, step);
      }
      parent = step;
    }
  }

  #count({ id, requirement }: Step<T>, change: number): void {
    if (!isExclusion(requirement)) return;
    const count = (this.#popularity.get(id) ?? 0) + change;
    if (count > 0) this.#popularity.set(id, count);
    else this.#popularity.delete(id);
  }
}

function isExclusion({ operator }: Requirement): boolean {
  return operator === "NotIn" || operator === "DoesNotExist";
}

/** What an object must show, one of them at least, for a requirement to be worth trying on it. */
function signs(requirement: Requirement): string[] {
  const { key, operator, values } = requirement;
  if (isExclusion(requirement)) return [exclusion];
  return operator === "In" ? values.map((value) => `${key}=${value}`) : [key];
}
