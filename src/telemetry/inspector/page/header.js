/** @import { Overview, Warning } from "../model.js" */
import { formatAge, formatDuration } from "../wording.js";
import { html } from "./dom.js";

/** @type {Record<Warning["type"], [mark: string, word: string]>} */
const troubles = {
  stale: ["failing", "Out of date"],
  unlisted: ["failing", "Incomplete"],
  missing: ["unready", "Incomplete"],
  syncing: ["pending", "Syncing"],
};

/**
 * Says how far the page can be trusted. It is "Live" only if the operator answers and all of its watches work.
 * @param {{ overview: Overview | undefined, ageMs: number, isSilent: boolean, isPaused: boolean }} status
 */
export function connectionView({ overview, ageMs, isSilent, isPaused }) {
  /** @type {(mark: string, word: string, detail?: string | false) => (Element | false | undefined)[]} */
  const view = (mark, word, detail) => [
    html(`span.mark.${mark}`),
    // Only the word is announced, as the age changes every second.
    html("span", { role: "status" }, word),
    !!detail && html("span.age", {}, detail),
  ];
  const age = overview !== undefined && `updated ${formatAge(ageMs)}`;
  const [worst] = overview?.warnings ?? [];
  if (isSilent) return view("failing", "No answer", age);
  if (isPaused) return view("pending", "Paused", age);
  if (!overview) return view("pending", "Connecting");
  if (!worst) return view("ok", "Live");
  return view(...troubles[worst.type]);
}

/** @param {Overview} overview */
export function uptimeView({ phase, uptimeMs }) {
  return phase === "started" ? `up ${formatDuration(Math.floor(uptimeMs / 1000) * 1000)}` : phase;
}

/** @param {Warning} warning */
export function warningView({ type, text, error }) {
  const [mark] = troubles[type];
  return html(
    `li.${mark}`,
    {},
    html(`span.mark.${mark}`),
    html("span", {}, text, error && html("small", {}, error)),
  );
}
