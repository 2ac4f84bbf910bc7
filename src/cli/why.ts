import { toError, UsageError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import { printable } from "../logging/terminal-format.js";
import type {
  Account,
  Clusters,
  CurrentRun,
  Explanation,
  Neighbour,
  RunView,
  Step,
  Warning,
} from "../telemetry/inspector/model.js";
import {
  clusterStateOf,
  currentRunName,
  formatAge,
  formatDuration,
  inCluster,
  resultNames,
  stateNames,
} from "../telemetry/inspector/wording.js";

export interface WhyOptions {
  /** The inspector's, such as `http://127.0.0.1:8082`. */
  readonly url: string;
  /** `KIND/NAME`. The kind may be plural, in any case, and may have its group. */
  readonly object: string;
  /** Ignored for a cluster-scoped kind. */
  readonly namespace: string;
  /** A member's name or id. Default: the object is looked for at home and in every member. */
  readonly cluster?: string | undefined;
}

const patienceMs = 10_000;

/** Asks a running inspector about one object, and returns its account as lines for a terminal. */
export async function why({ url, object, namespace, cluster }: WhyOptions): Promise<string> {
  const [, kind, name] = /^([^/]+)\/([^/]+)$/.exec(object) ?? [];
  if (!kind || !name)
    throw new UsageError(`Name the object as KIND/NAME, such as webapp/shop, not "${printable(object)}".`);
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
    throw new UsageError(`"${printable(url)}" is no inspector's URL. Give one like http://127.0.0.1:8082.`);
  }
  const query = new URLSearchParams({ kind, name, namespace, ...(cluster && { cluster }) });
  const answer = await ask(new URL(`/api/why?${query.toString()}`, url));
  const { accounts, kinds, warnings = [], unseen = { shown: [], more: 0 } } = answer;
  const elsewhere = clusterLines({
    ...unseen,
    shown: unseen.shown.filter(({ id }) => !accounts.some((account) => account.cluster === id)),
  });
  if (accounts.length === 0) {
    throw new Error(
      printable(
        `The operator reconciles no ${object} in the namespace "${namespace}"${cluster ? ` of the cluster "${cluster}"` : ""}. ` +
          `Check the name${cluster ? ", the cluster" : ""} and the namespace, and write the kind in full. ` +
          `Its controllers are for: ${kinds.join(", ") || "nothing"}.` +
          warnings.map(({ text }) => ` ${text}`).join("") +
          (elsewhere.length > 0
            ? ` It may be in a cluster that cannot be seen into: ${elsewhere.join("; ")}`
            : ""),
      ),
    );
  }
  const blocks = accounts.map(linesOf);
  if (elsewhere.length > 0 && accounts.some((account) => account.cluster))
    blocks.push([
      "It may also be in a cluster that cannot be seen into:",
      ...elsewhere.map((line) => `  ${line}`),
    ]);
  return blocks.map((lines) => `${lines.map(printable).join("\n")}\n`).join("\n");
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
  const { deletion, warnings = [], current, cluster, clusters } = account;
  const described = conditions.map(({ type, status, reason, message, isOutdated }) =>
    [`${type}=${status}`, reason, message, isOutdated && "(for an earlier spec)"].filter(Boolean).join("  "),
  );
  return [
    `${kind} ${inCluster(key, cluster)}, in the controller ${controller}`,
    "",
    ...labelled("Warning", warnings.flatMap(warningLines)),
    ...labelled("State", [
      [stateNames[state], summary].filter(Boolean).join(": "),
      ...(deletion ? [deletion] : []),
    ]),
    ...labelled("Next", [next]),
    ...labelled("Status", described),
    ...labelled("Cluster", clusters ? clusterLines(clusters) : []),
    ...labelled("Reads", reads.map(neighbourLine)),
    ...labelled("Owns", owns.map(neighbourLine)),
    ...(current ? currentRunLines(current) : []),
    ...runs.flatMap(runLines),
  ];
}

function clusterLines({ shown, more }: Clusters): string[] {
  return [
    ...shown.map((cluster) =>
      [`${cluster.id} (${clusterStateOf(cluster)})`, cluster.error].filter(Boolean).join(": "),
    ),
    ...(more > 0 ? [`and ${more} more`] : []),
  ];
}

function warningLines({ text, error }: Warning): string[] {
  return error ? [text, error] : [text];
}

function currentRunLines(run: CurrentRun): string[] {
  const heading = `${currentRunName(run)} (${formatDuration(run.forMs)} so far, run ${run.id})`;
  return ["", heading, ...labelled("Cause", run.causes.map(stepLine)).map((line) => `  ${line}`)];
}

function runLines(run: RunView): string[] {
  const { id, result, times, agoMs, durationMs, error, reasons = [], causes, reads, writes } = run;
  const behind = reasons.map(({ depth, text }) => `${"  ".repeat(depth)}└ ${text}`);
  const repeats = times > 1 ? `, ${times} times in a row` : "";
  const details = [
    ...labelled("Cause", causes.map(stepLine)),
    ...labelled("Read", reads.map(stepLine)),
    ...labelled("Wrote", writes.map(stepLine)),
    ...labelled("Error", [...(error?.split("\n") ?? []), ...behind]),
  ];
  const heading = `${resultNames[result]} ${formatAge(agoMs)}${repeats} (${formatDuration(durationMs)}, run ${id})`;
  return ["", heading, ...details.map((line) => `  ${line}`)];
}

function neighbourLine({ kind, name, cluster, note }: Neighbour): string {
  return `${kind ? `${kind}/` : ""}${inCluster(name, cluster)}${note && ` (${note})`}`;
}

function stepLine({ verb, target, note }: Step): string {
  return [verb, target, note && `(${note})`].filter(Boolean).join(" ");
}

function labelled(label: string, lines: readonly string[]): string[] {
  return lines.map((line, at) => (at === 0 ? label : "").padEnd(8) + line);
}
