/** @import { Account, RunView, Step } from "../model.js" */
import { formatAge, formatCount, formatDuration, resultNames, stateNames } from "../wording.js";
import { html } from "./dom.js";
import { graphView } from "./graph.js";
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
  const { kind, controller, state, summary, next, conditions, runs } = account;
  const longestMs = Math.max(1, ...runs.map(({ durationMs }) => durationMs));
  return [
    html("p.over", {}, `${kind} · controller ${controller}`),
    html("h2.title", {}, keyView(account.key)),
    html(
      `div.verdict.${state}`,
      {},
      html(
        "p",
        {},
        html(`span.mark.${state}`),
        html(`b.${state}`, {}, stateNames[state]),
        html("span", {}, summary),
      ),
      html("p.next", {}, next),
    ),
    conditions.length > 0 &&
      html("ul.conditions", { "aria-label": "Conditions" }, conditions.map(conditionView)),
    graphView(account),
    html("h2", {}, "Runs", html("span", {}, "newest first")),
    runs.length > 0
      ? html(
          "ol.timeline",
          {},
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

/**
 * @param {RunView} run
 * @param {number} longestMs
 */
function runView({ id, result, times, agoMs, durationMs, error, causes, reads, writes }, longestMs) {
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
      html("code", { title: "The run's id in logs and traces" }, id),
      html("progress", { max: longestMs, value: durationMs, "aria-hidden": "true" }),
      html("span.took", {}, formatDuration(durationMs)),
    ),
    html(
      "dl",
      {},
      stepsView("Cause", causes),
      stepsView("Read", reads),
      stepsView("Wrote", writes),
      error ? [html("dt", {}, "Error"), html("dd", {}, html(`pre.${marks[result]}`, {}, error))] : [],
    ),
  );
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
