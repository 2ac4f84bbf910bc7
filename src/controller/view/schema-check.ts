import { TerminalError, toError } from "../../core/errors.js";
import { firstLevels, problemOfCut } from "../../core/json-depth.js";
import type { KindSchema } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import { keyOf } from "../../core/refs.js";
import type { KindFacts } from "./view.js";

/** How much a schema is shown of an object that is nested too deeply. A CRD cannot be recursive, so the rest has no type. */
const checkedLevels = 256;

/** Checks objects against what a CRD cannot express, or what a laxer CRD let in. Each state is checked once. */
export class SchemaCheck {
  readonly #verdicts = new WeakMap<KubeObject, TerminalError | undefined>();
  readonly #reported = new WeakSet<KubeObject>();

  /** The error for an object that breaks its schema, or that is past the limit on nesting. */
  errorFor(entry: KindFacts, object: KubeObject): Promise<TerminalError | undefined> {
    const problem = problemOfCut(object);
    return problem ? Promise.resolve(new TerminalError(problem)) : this.#misfitOf(entry, object);
  }

  async #misfitOf({ kind, isPartial }: KindFacts, object: KubeObject): Promise<TerminalError | undefined> {
    if (!kind.schema || isPartial) return undefined;
    if (!this.#verdicts.has(object)) {
      const checked = problemOfCut(object) ? firstLevels(object, checkedLevels) : object;
      const problems = await problemsOf(kind.schema, checked);
      const message = `${kind.kind} ${keyOf(object.metadata)} does not fit its schema: ${problems.join("; ")}`;
      this.#verdicts.set(object, problems.length > 0 ? new TerminalError(message) : undefined);
    }
    return this.#verdicts.get(object);
  }

  /**
   * Leaves out the objects that break their schema, so that one of them cannot stop every run that lists its kind.
   * One that is only nested too deeply stays, since its fields have their types and a run would take it for deleted.
   */
  async valid(
    entry: KindFacts,
    objects: KubeObject[],
    report: (error: Error) => void,
  ): Promise<KubeObject[]> {
    if (!entry.kind.schema) return objects;
    const valid: KubeObject[] = [];
    for (const object of objects) {
      const error = await this.#misfitOf(entry, object);
      if (!error) valid.push(object);
      else if (!this.#reported.has(object)) report(error);
      if (error) this.#reported.add(object);
    }
    return valid;
  }
}

/** A refinement such as `new URL(text)` throws for a bad value. Its message may quote that, so it is left out. */
export async function problemsOf(schema: KindSchema, object: KubeObject): Promise<readonly string[]> {
  try {
    return await schema.problems(object);
  } catch (error) {
    return [`one of the schema's checks threw (${toError(error).name})`];
  }
}
