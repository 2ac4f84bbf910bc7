import { ownField } from "../../core/json.js";
import { holds, type Requirement, type Selector } from "../../core/labels.js";
import { MultiMap } from "../../core/multimap.js";
import type { KubeObject } from "../../core/object.js";

/**
 * So many label keys are indexed one by one, as lists ask for them. Each takes a pass over the objects, so after
 * that all the others are indexed in one.
 */
const mostSingleKeys = 8;

/** The objects of one label key, by its value. */
class Column {
  readonly byValue = new MultiMap<string | undefined, KubeObject>();
  /** Whether the objects without the label are here too, under `undefined`. */
  readonly isWhole: boolean;
  size = 0;

  constructor(isWhole: boolean) {
    this.isWhole = isWhole;
  }

  file(change: "add" | "delete", value: string | undefined, object: KubeObject): void {
    this.byValue[change](value, object);
    this.size += change === "add" ? 1 : -1;
  }

  /** At most how many objects meet a requirement. */
  count({ operator, values }: Requirement): number {
    const named = values.reduce((sum, value) => sum + this.byValue.get(value).size, 0);
    const lacking = this.byValue.get(undefined).size;
    if (operator === "In") return named;
    if (operator !== "NotIn" && operator !== "DoesNotExist") return this.size - lacking;
    if (!this.isWhole) return Infinity;
    return operator === "NotIn" ? this.size - named : lacking;
  }

  find(requirement: Requirement): KubeObject[] {
    const { operator, values } = requirement;
    const tried =
      operator === "In" ? values : operator === "DoesNotExist" ? [undefined] : this.byValue.keys();
    return tried.flatMap((value) => (holds(requirement, value) ? [...this.byValue.get(value)] : []));
  }
}

/** Narrows some objects to those that meet a selector's most telling requirement, whatever its operator. */
export class LabelIndex {
  readonly #all: () => Iterable<KubeObject>;
  readonly #single = new Map<string, Column>();
  #others: Map<string, Column> | undefined;

  constructor(all: () => Iterable<KubeObject>) {
    this.#all = all;
  }

  /** Called for each object that comes or goes, and twice for one that is replaced. */
  file(change: "add" | "delete", object: KubeObject): void {
    for (const [key, column] of this.#single)
      column.file(change, ownField(object.metadata.labels, key), object);
    if (this.#others) this.#fileOthers(this.#others, change, object);
  }

  candidates(selector: Selector): KubeObject[] {
    let fewest: { count: number; column: Column; requirement: Requirement } | undefined;
    for (const requirement of selector) {
      const column = this.#column(requirement.key);
      const count = column.count(requirement);
      if (count < (fewest?.count ?? Infinity)) fewest = { count, column, requirement };
    }
    return fewest ? fewest.column.find(fewest.requirement) : [...this.#all()];
  }

  #column(key: string): Column {
    let column = this.#single.get(key);
    if (column) return column;
    if (this.#single.size < mostSingleKeys) {
      this.#single.set(key, (column = new Column(true)));
      for (const object of this.#all()) column.file("add", ownField(object.metadata.labels, key), object);
      return column;
    }
    if (!this.#others) {
      this.#others = new Map();
      for (const object of this.#all()) this.#fileOthers(this.#others, "add", object);
    }
    return this.#others.get(key) ?? new Column(false);
  }

  #fileOthers(columns: Map<string, Column>, change: "add" | "delete", object: KubeObject): void {
    for (const [key, value] of Object.entries(object.metadata.labels ?? {})) {
      if (this.#single.has(key)) continue;
      const column = columns.get(key) ?? new Column(false);
      column.file(change, value, object);
      if (column.size > 0) columns.set(key, column);
      else columns.delete(key);
    }
  }
}
