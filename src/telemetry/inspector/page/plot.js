import { formatCount, formatDuration } from "../wording.js";
import { html, svg } from "./dom.js";

const [width, height] = [150, 22];
const shortestSpan = 30;
/** A rate is the mean of so many seconds, or single runs would make it jump. */
const meanOver = 5;

/**
 * Plots a controller's queue, runs and errors over the same seconds.
 * @param {readonly import("../model.js").Sample[]} samples
 */
export function plots(samples) {
  const span = Math.max(shortestSpan, samples.length);
  const [depths, runs, errors] = [
    samples.map((s) => s[0]),
    samples.map((s) => s[1]),
    samples.map((s) => s[2]),
  ];
  return html(
    "div.plots",
    {},
    plot("Queue", "depth", depths, span),
    plot("Runs/s", "runs", smoothed(runs), span),
    plot("Errors/s", "errors", smoothed(errors), span),
    html("div.axis", {}, html("span", {}, `${formatDuration(span * 1000)} ago`), html("span", {}, "now")),
  );
}

/**
 * @param {string} label
 * @param {string} series
 * @param {number[]} values
 * @param {number} span
 */
function plot(label, series, values, span) {
  const [peak, latest] = [Math.max(0, ...values), values.at(-1) ?? 0];
  const xOf = (/** @type {number} */ at) => (((span - values.length + at) / (span - 1)) * width).toFixed(1);
  const yOf = (/** @type {number} */ value) =>
    (height - 1 - (value / Math.max(peak, 1)) * (height - 3)).toFixed(1);
  const line = values.map((value, at) => `${xOf(at)},${yOf(value)}`).join(" ");
  const summary = `${label}: ${formatValue(latest)} now, ${formatValue(peak)} at most`;
  return [
    html("span.label", {}, label),
    svg(
      `svg.${series}`,
      { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": summary },
      svg("title", {}, summary),
      svg("path.base", { d: `M0 ${yOf(0)}H${width}` }),
      peak > 0 && [
        svg("polygon", { points: `${xOf(0)},${yOf(0)} ${line} ${width},${yOf(0)}` }),
        svg("polyline", { points: line }),
      ],
    ),
    html(
      `span.value.${latest > 0 ? series : "zero"}`,
      {},
      formatValue(latest),
      peak > latest && html("small", {}, `max ${formatValue(peak)}`),
    ),
  ];
}

/** @param {number[]} values */
function smoothed(values) {
  return values.map((_, at) => {
    const recent = values.slice(Math.max(0, at + 1 - meanOver), at + 1);
    return recent.reduce((sum, value) => sum + value) / recent.length;
  });
}

/** @param {number} value */
function formatValue(value) {
  return formatCount(value < 10 ? Number(value.toFixed(1)) : Math.round(value));
}
