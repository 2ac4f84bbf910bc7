import { UsageError } from "../../core/errors.js";
import { checkFunction, checkNumber, checkOptions } from "../../core/options.js";
import { type RelayedRequest, type Verb, verbs, writeVerbs } from "./request.js";

/** Chooses requests. All the given fields must agree, so `{}` chooses every request. */
export interface RequestMatch {
  /** One verb or several. `"write"` stands for every verb but get, list and watch. */
  readonly verb?: Verb | "write" | readonly Verb[] | undefined;
  /** The API group. The core group is `""`. */
  readonly group?: string | undefined;
  /** The plural, such as `"configmaps"`. */
  readonly resource?: string | undefined;
  /** The subresource, such as `"status"`. `""` chooses the object itself and none of its subresources. */
  readonly subresource?: string | undefined;
  /** The namespace. `""` chooses requests that name none. */
  readonly namespace?: string | undefined;
  /** The object's name. `""` chooses requests that name none. */
  readonly name?: string | undefined;
  /** Chooses only the requests for which this returns true. */
  readonly when?: ((request: RelayedRequest) => boolean) | undefined;
}

/** Chooses the requests that a fault strikes. */
export interface FaultMatch extends RequestMatch {
  /** Chooses only requests that present this bearer token. */
  readonly token?: string | undefined;
  /** How many requests or watches to strike. Default: all, until the fault is lifted. */
  readonly times?: number | undefined;
}

const textFields = ["group", "resource", "subresource", "namespace", "name"] as const;

export function matches(match: RequestMatch, request: RelayedRequest): boolean {
  const wanted: readonly Verb[] = match.verb === "write" ? writeVerbs : [match.verb ?? verbs].flat();
  return (
    wanted.includes(request.verb) &&
    textFields.every((field) => match[field] === undefined || match[field] === request[field]) &&
    (!match.when || match.when(request))
  );
}

/** A match that can never hold would let a test pass without its fault, so mistakes are refused. */
export function checkMatch(where: string, match: RequestMatch, alsoKnown: readonly string[] = []): void {
  checkOptions(where, match, ["verb", ...textFields, "when", ...alsoKnown]);
  const given = match.verb === "write" ? [] : [match.verb ?? []].flat();
  for (const verb of given) {
    if (verbs.includes(verb)) continue;
    throw new UsageError(
      `${where}: unknown verb "${verb}". Use "write" alone, or any of: ${verbs.join(", ")}.`,
    );
  }
  for (const field of textFields) {
    const value: unknown = match[field];
    if (value !== undefined && typeof value !== "string")
      throw new UsageError(`${where}: ${field} must be a string.`);
  }
  if (match.resource !== undefined && !/^[a-z0-9-]*$/.test(match.resource)) {
    throw new UsageError(
      `${where}: resource is "${match.resource}", but must be a plural alone, such as "configmaps".`,
    );
  }
  if (match.when !== undefined) checkFunction(where, "when", match.when);
}

export function checkFaultMatch(where: string, match: FaultMatch): void {
  checkMatch(where, match, ["token", "times"]);
  if (match.times !== Infinity) checkNumber(where, "times", match.times, { min: 1, integer: true });
}
