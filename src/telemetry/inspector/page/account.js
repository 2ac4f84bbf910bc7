/** @import { Account, CurrentRun, Reason, RunView, Step } from "../model.js" */
import {
  currentRunName,
  formatAge,
  formatCount,
  formatDuration,
  inCluster,
  resultNames,
  stateNames,
} from "../wording.js";
import { clustersView } from "./clusters.js";
import { html } from "./dom.js";
import { graphView } from "./graph.js";
import { warningView } from "./header.js";
import { keyView } from "./objects.js";

/** @type {Record<RunView["result"], string>} */
const marks = {
  success: "ok",
  requeue_after: "ok",
  conflict: "pending",
  aborted: "pending",
  error: "failing",
  timeout: "failing",
  terminal: "terminal",
};

/**
 * @param {Account | null} account
 * @param {string} key
 */
export function accountView(account, key) {
  if (!account)
    return [html("p.empty", {}, key ? `${key} is gone, or not watched here.` : "Choose an object.")];
  const {
    kind,
    controller,
    state,
    summary,
    next,
    deletion,
    warnings = [],
    clusters,
    conditions,
    current,
    runs,
  } = account;
  const longestMs = Math.max(1, ...runs.map(({ durationMs }) => durationMs));
  return [
    html("p.over", {}, `${inCluster(kind, account.cluster)} · controller ${controller}`),
    html("h2.title", {}, keyView(account.key)),
    html(
      `div.verdict.${state}`,
      {},
      html(
        "p",
        {},
        html(`span.mark.${state}`),
        html(`b.${state}`, {}, stateNames[state]),
        summary && html("span.why", {}, summary),
      ),
      deletion && html("p.next", {}, deletion),
      html("p.next", {}, next),
    ),
    warnings.length > 0 &&
      html(
        "ul.warnings",
        {},
        warnings.map((warning) => warningView({ ...warning, error: undefined })),
      ),
    conditions.length > 0 &&
      html("ul.conditions", { "aria-label": "Conditions" }, conditions.map(conditionView)),
    graphView(account),
    ...(clusters ? clustersView(clusters) : []),
    html("h2", {}, "Runs", html("span", {}, "newest first")),
    runs.length > 0 || current
      ? html(
          "ol.timeline",
          {},
          current && currentRunView(current),
          runs.map((run) => runView(run, longestMs)),
        )
      : html("p.empty", {}, "None is on record."),
  ];
}

/** @param {Account["conditions"][number]} condition */
function conditionView({ type, status, reason, message, isOutdated }) {
  return html(
    "li",
    {},
    html("code", {}, `${type}=${status}`),
    ` ${[reason, message].filter(Boolean).join(": ")}`,
    isOutdated && html("i", {}, " for an earlier spec"),
  );
}

/** @param {CurrentRun} run */
function currentRunView(run) {
  return html(
    "li.run",
    {},
    html(`span.mark.${run.isOverdue ? "failing" : "pending"}`),
    html(
      "div.heading",
      {},
      html("strong", {}, currentRunName(run)),
      html("span.when", {}, `${formatDuration(run.forMs)} so far`),
      html("span.measure", {}, idView(run.id)),
    ),
    html("dl", {}, stepsView("Cause", run.causes)),
  );
}

/** @param {string} id */
function idView(id) {
  return html("code", { title: "The run's id in logs and traces" }, id);
}

/**
 * @param {RunView} run
 * @param {number} longestMs
 */
function runView(
  { id, result, times, agoMs, durationMs, error, reasons = [], causes, reads, writes },
  longestMs,
) {
  return html(
    "li.run",
    {},
    html(`span.mark.${marks[result]}`),
    html(
      "div.heading",
      {},
      html("strong", {}, resultNames[result]),
      times > 1 &&
        html("span.times", { title: "Runs in a row that went the same way" }, `×${formatCount(times)}`),
      html("span.when", {}, formatAge(agoMs)),
      html(
        "span.measure",
        {},
        idView(id),
        html("progress", { max: longestMs, value: durationMs, "aria-hidden": "true" }),
        html("span.took", {}, formatDuration(durationMs)),
      ),
    ),
    html(
      "dl",
      {},
      stepsView("Cause", causes),
      stepsView("Read", reads),
      stepsView("Wrote", writes),
      error
        ? [
            html("dt", {}, "Error"),
            html(`dd.${marks[result]}`, {}, html("pre", {}, error), reasonsView(reasons)),
          ]
        : [],
    ),
  );
}

/**
 * Nests each reason under the one that wraps it.
 * @param {readonly Reason[]} reasons
 * @returns {Element | undefined}
 */
function reasonsView(reasons) {
  const starts = reasons.flatMap(({ depth }, at) => (depth === reasons[0]?.depth ? [at] : []));
  const items = starts.map((start, at) =>
    html(
      "li",
      {},
      html("pre", {}, reasons[start]?.text),
      reasonsView(reasons.slice(start + 1, starts[at + 1])),
    ),
  );
  return items.length > 0 ? html("ul.reasons", { "aria-label": "Because of" }, items) : undefined;
}

/**
 * @param {string} label
 * @param {readonly Step[]} steps
 */
function stepsView(label, steps) {
  const lines = steps.map(({ verb, target, note, tone }) =>
    html(
      `dd.step.${tone}`,
      {},
      html("span.verb", {}, `${verb} `),
      html("span", {}, target && html("code", {}, `${target} `), html("span.note", {}, note)),
    ),
  );
  return lines.length > 0 ? [html("dt", {}, label), ...lines] : [];
}
