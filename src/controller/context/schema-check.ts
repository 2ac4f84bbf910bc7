import { TerminalError, toError } from "../../core/errors.js";
import type { KindSchema } from "../../core/kind.js";
import { keyOf, type KubeObject } from "../../core/object.js";
import type { DeclaredKind } from "../triggers/declared-kind.js";

/** Checks objects against what a CRD cannot express, or what a laxer CRD let in. Each state is checked once. */
export class SchemaCheck {
  readonly #verdicts = new WeakMap<KubeObject, TerminalError | undefined>();
  readonly #reported = new WeakSet<KubeObject>();

  async errorFor({ kind, informer }: DeclaredKind, object: KubeObject): Promise<TerminalError | undefined> {
    if (!kind.schema || informer.selection.isPartial) return undefined;
    if (!this.#verdicts.has(object)) {
      const problems = await problemsOf(kind.schema, object);
      const message = `${kind.kind} ${keyOf(object.metadata)} does not fit its schema: ${problems.join("; ")}`;
      this.#verdicts.set(object, problems.length > 0 ? new TerminalError(message) : undefined);
    }
    return this.#verdicts.get(object);
  }

  /** Leaves bad objects out, so that one of them cannot stop every run that lists its kind. */
  async valid(
    entry: DeclaredKind,
    objects: KubeObject[],
    report: (error: Error) => void,
  ): Promise<KubeObject[]> {
    if (!entry.kind.schema) return objects;
    const valid: KubeObject[] = [];
    for (const object of objects) {
      const error = await this.errorFor(entry, object);
      if (!error) valid.push(object);
      else if (!this.#reported.has(object)) report(error);
      if (error) this.#reported.add(object);
    }
    return valid;
  }
}

/** A refinement such as `new URL(text)` throws for a bad value. Its message may quote that, so it is left out. */
async function problemsOf(schema: KindSchema, object: KubeObject): Promise<readonly string[]> {
  try {
    return await schema.problems(object);
  } catch (error) {
    return [`one of the schema's checks threw (${toError(error).name})`];
  }
}
