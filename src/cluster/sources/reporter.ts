import { jsonEqual } from "../../core/json.js";
import { keyOf } from "../../core/refs.js";
import type { Listed, SourceContext } from "./source.js";

/** A context's name may hold a slash, so `keyOf` alone could confuse two clusters. */
export function idOf({ namespace, name }: Pick<Listed, "namespace" | "name">): string {
  return keyOf({ namespace: namespace ?? ".", name });
}

/** Passes on a source's listings, unless nothing has changed. A cluster that is as it was keeps its values. */
export class Reporter {
  readonly #context: SourceContext;
  #last: ReadonlyMap<string, Listed> | undefined;
  #unlisted: readonly string[] = [];

  constructor(context: SourceContext) {
    this.#context = context;
  }

  /** The clusters of the last report, by `idOf`. */
  get last(): ReadonlyMap<string, Listed> {
    return this.#last ?? new Map();
  }

  /** `unlisted` are the namespaces whose clusters are not known. */
  report(clusters: readonly Listed[], unlisted: readonly string[] = []): void {
    const { signal, report, reportPart, env } = this.#context;
    const last = this.#last;
    if (signal.aborted || (unlisted.length > 0 && !reportPart && !last)) return;
    const listed = clusters.map((cluster) => reusing(last?.get(idOf(cluster)), cluster));
    const isSame = listed.length === last?.size && listed.every((one) => last.get(idOf(one)) === one);
    if (isSame && jsonEqual(unlisted, this.#unlisted)) return;
    this.#last = new Map(listed.map((cluster) => [idOf(cluster), cluster]));
    this.#unlisted = unlisted;
    try {
      if (unlisted.length > 0 && reportPart) reportPart(listed, unlisted);
      else report(listed);
    } catch (err) {
      env.logger.error({ err }, "The fleet could not take a list of clusters");
    }
  }
}

function reusing(old: Listed | undefined, fresh: Listed): Listed {
  if (!old || !isSameConfig(old.config, fresh.config)) return fresh;
  return jsonEqual(old.labels, fresh.labels) ? old : { ...fresh, config: old.config };
}

function isSameConfig(one: Listed["config"], other: Listed["config"]): boolean {
  if (one instanceof Error && other instanceof Error) return one.message === other.message;
  return !(one instanceof Error || other instanceof Error) && jsonEqual(one, other);
}
