import { toError, UsageError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import { printable } from "../logging/terminal-format.js";
import type { Account, Explanation, Neighbour, RunView, Step } from "../telemetry/inspector/model.js";
import { formatAge, formatDuration, resultNames, stateNames } from "../telemetry/inspector/wording.js";

export interface WhyOptions {
  /** The inspector's, such as `http://127.0.0.1:8082`. */
  readonly url: string;
  /** `KIND/NAME`. The kind may be plural, in any case, and may have its group. */
  readonly object: string;
  /** Ignored for a cluster-scoped kind. */
  readonly namespace: string;
}

const patienceMs = 10_000;

/** Asks a running inspector about one object, and returns its account as lines for a terminal. */
export async function why({ url, object, namespace }: WhyOptions): Promise<string> {
  const [, kind, name] = /^([^/]+)\/([^/]+)$/.exec(object) ?? [];
  if (!kind || !name)
    throw new UsageError(`Name the object as KIND/NAME, such as webapp/shop, not "${printable(object)}".`);
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
    throw new UsageError(`"${printable(url)}" is no inspector's URL. Give one like http://127.0.0.1:8082.`);
  }
  const question = new URL(`/api/why?${new URLSearchParams({ kind, name, namespace }).toString()}`, url);
  const { accounts, kinds } = await ask(question);
  if (accounts.length === 0) {
    throw new Error(
      printable(
        `The operator reconciles no ${object} in the namespace "${namespace}". ` +
          "Check the name and the namespace, and write the kind in full. " +
          `Its controllers are for: ${kinds.join(", ") || "nothing"}.`,
      ),
    );
  }
  return accounts.map((account) => `${linesOf(account).map(printable).join("\n")}\n`).join("\n");
}

async function ask(question: URL): Promise<Explanation> {
  try {
    const response = await fetch(question, { signal: AbortSignal.timeout(patienceMs), redirect: "error" });
    const answer: unknown = await response.json().catch(() => undefined);
    if (isExplanation(answer)) return answer;
    throw new Error(`it answered ${response.status}, and not as an inspector does`);
  } catch (cause) {
    const error = toError(cause);
    const reason = (error.cause instanceof Error && error.cause.message) || error.message;
    throw new Error(
      `Cannot ask the inspector at ${question.origin}: ${printable(reason)}. ` +
        "Start the operator with its inspector on, and reach a Pod's through kubectl port-forward.",
      { cause },
    );
  }
}

function isExplanation(answer: unknown): answer is Explanation {
  return isRecord(answer) && Array.isArray(answer.accounts) && Array.isArray(answer.kinds);
}

function linesOf(account: Account): string[] {
  const { kind, key, controller, state, summary, next, conditions, reads, owns, runs } = account;
  const described = conditions.map(({ type, status, reason, message, isOutdated }) =>
    [`${type}=${status}`, reason, message, isOutdated && "(for an earlier spec)"].filter(Boolean).join("  "),
  );
  return [
    `${kind} ${key}, in the controller ${controller}`,
    "",
    ...labelled("State", [[stateNames[state], summary].filter(Boolean).join(": ")]),
    ...labelled("Next", [next]),
    ...labelled("Status", described),
    ...labelled("Reads", reads.map(neighbourLine)),
    ...labelled("Owns", owns.map(neighbourLine)),
    ...runs.flatMap(runLines),
  ];
}

function runLines({ id, result, times, agoMs, durationMs, error, causes, reads, writes }: RunView): string[] {
  const repeats = times > 1 ? `, ${times} times in a row` : "";
  const details = [
    ...labelled("Cause", causes.map(stepLine)),
    ...labelled("Read", reads.map(stepLine)),
    ...labelled("Wrote", writes.map(stepLine)),
    ...labelled("Error", error?.split("\n") ?? []),
  ];
  const heading = `${resultNames[result]} ${formatAge(agoMs)}${repeats} (${formatDuration(durationMs)}, run ${id})`;
  return ["", heading, ...details.map((line) => `  ${line}`)];
}

function neighbourLine({ kind, name, note }: Neighbour): string {
  return `${kind ? `${kind}/` : ""}${name}${note && ` (${note})`}`;
}

function stepLine({ verb, target, note }: Step): string {
  return [verb, target, note && `(${note})`].filter(Boolean).join(" ");
}

function labelled(label: string, lines: readonly string[]): string[] {
  return lines.map((line, at) => (at === 0 ? label : "").padEnd(8) + line);
}
