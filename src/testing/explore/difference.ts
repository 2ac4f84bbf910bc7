import type { JsonObject } from "../../core/json.js";
import { maskerFor } from "../../core/secrets.js";
import { type EndState, type Picture, pictureOf, type PictureOptions } from "./end-state.js";

/** Without a path, the whole object is missing on one side. */
export interface Difference {
  readonly object: string;
  readonly path?: string | undefined;
  readonly expected: unknown;
  readonly actual: unknown;
}

const mostShown = 12;
const longestValue = 120;
const hidden = "<hidden>";

export function differences(expected: Picture, actual: Picture): Difference[] {
  return [...new Set([...expected.keys(), ...actual.keys()])].sort().flatMap((object): Difference[] => {
    const [before, after] = [expected.get(object), actual.get(object)];
    if (!before || !after) return [{ object, expected: before, actual: after }];
    return [...new Set([...before.keys(), ...after.keys()])]
      .filter((path) => !Object.is(before.get(path), after.get(path)))
      .map((path) => ({ object, path, expected: before.get(path), actual: after.get(path) }));
  });
}

/** The end state to expect. A value that differs between two clean runs, such as a password, is not compared. */
export class Baseline {
  /** How the clean runs differ in more than values. Nothing can be judged while there is any. */
  readonly unsteady: readonly Difference[];
  readonly #ignored: ReadonlySet<string>;
  readonly #picture: Picture;
  readonly #options: PictureOptions;

  constructor(first: EndState, second: EndState, normalize: ((object: JsonObject) => unknown) | undefined) {
    const names = [first, second].map((state) => [...pictureOf(state, { normalize }).keys()]);
    const [firstNames = [], secondNames = []] = names;
    const steady = new Set(firstNames.filter((name) => secondNames.includes(name)));
    const kindOf = (name: string) => name.split(" ")[0];
    const kindsWithHashes = new Set(firstNames.filter((name) => !steady.has(name)).map(kindOf));
    this.#options = {
      normalize,
      isGenerated: (name) => kindsWithHashes.has(kindOf(name)) && !steady.has(name),
    };

    this.#picture = pictureOf(first, this.#options);
    const found = differences(this.#picture, pictureOf(second, this.#options));
    this.unsteady = found.filter((difference) => !isOfValues(difference));
    this.#ignored = new Set(found.filter(isOfValues).map(placeOf));
  }

  get ignored(): string[] {
    return [...this.#ignored];
  }

  compare(state: EndState): Difference[] {
    return differences(this.#picture, pictureOf(state, this.#options)).filter(
      (difference) => !(isOfValues(difference) && this.#ignored.has(placeOf(difference))),
    );
  }
}

function isOfValues({ path, expected, actual }: Difference): boolean {
  return path !== undefined && expected !== undefined && actual !== undefined;
}

function placeOf({ object, path }: Difference): string {
  return path ? `${object}: ${path}` : object;
}

const wordings = {
  fault: { extra: "should not exist", lacking: "is missing", instead: "but should be" },
  change: { extra: "has appeared", lacking: "has gone", instead: "and was" },
};

export function describeDifferences(
  found: readonly Difference[],
  secrets: ReadonlySet<string>,
  as: keyof typeof wordings = "fault",
): string {
  const { extra, lacking, instead } = wordings[as];
  const lines = found.slice(0, mostShown).map((difference) => {
    const { object, path, expected, actual } = difference;
    const place = hideSecrets(placeOf(difference), secrets);
    if (path === undefined) return `${place} ${actual ? extra : lacking}`;
    // An annotation may hold a whole Secret, as kubectl's does.
    const isSecret = object.startsWith("Secret ") && /^(data|stringData|metadata\.annotations)\b/.test(path);
    const show = (value: unknown) =>
      value === undefined ? "absent" : isSecret ? hidden : quote(value, secrets);
    return `${place} is ${show(actual)}, ${instead} ${show(expected)}`;
  });
  if (found.length > mostShown) lines.push(`and ${found.length - mostShown} more`);
  return lines.map((line) => `\n  - ${line}`).join("");
}

function quote(value: unknown, secrets: ReadonlySet<string>): string {
  if (typeof value !== "string") return hideSecrets(String(value), secrets);
  const text = hideSecrets(value, secrets);
  return JSON.stringify(text.length > longestValue ? `${text.slice(0, longestValue)}…` : text);
}

/** Hides the values in every spelling. Never apply it to a report's fixed words, where a gap would tell the value. */
export function hideSecrets(text: string, secrets: ReadonlySet<string>): string {
  return maskerFor(secrets, hidden)(text);
}
