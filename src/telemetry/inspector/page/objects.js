/** @import { Listing, Row } from "../model.js" */
import { states } from "../model.js";
import { formatAge, formatCount, inCluster, stateNames } from "../wording.js";
import { html } from "./dom.js";
import { currentPlace, linkTo } from "./place.js";

/** @param {Row} row */
export function isChosen(row) {
  const { controller, cluster, key } = currentPlace();
  return row.controller === controller && (row.cluster ?? "") === cluster && row.key === key;
}

/** @param {Listing} listing */
export function countsView({ counts }) {
  const { only, state: wanted } = currentPlace();
  const chips = states.map((state) => {
    const count = counts[state] ?? 0;
    const isOn = state === wanted;
    if (count === 0 && !isOn) return undefined;
    const word = stateNames[state].toLowerCase();
    const href = linkTo(isOn ? { state: "" } : { state, controller: "", key: "" });
    return html(
      "a.chip",
      { href, "aria-current": isOn && "true" },
      html(`span.mark.${state}`),
      html("b", {}, formatCount(count)),
      ` ${word}`,
    );
  });
  return [only && html("a.chip.only", { href: linkTo({ only: "" }) }, `Only ${only} ✕`), ...chips];
}

/**
 * The first rows, and then those around the chosen one.
 * @param {Listing} listing
 */
export function rowsOf({ rows, nearby }) {
  return [...rows, ...(nearby?.rows ?? [])];
}

/** @param {Listing} listing */
export function rowsView(listing) {
  const views = rowsOf(listing).map(rowView);
  const skipped = listing.nearby?.skipped;
  if (!skipped) return views;
  const gap = html("p.gap", { role: "none" }, `${formatCount(skipped)} more`);
  return views.toSpliced(listing.rows.length, 0, gap);
}

/** @type {(row: Row, at: number) => Element} */
function rowView(row, at) {
  const { controller, cluster, key, state, summary, ranAgoMs } = row;
  const isTold = summary !== "" || state === "paused";
  return html(
    "a.row",
    {
      id: `row-${at}`,
      role: "option",
      tabindex: -1,
      href: linkTo({ controller, cluster, key }),
      "aria-selected": String(isChosen(row)),
    },
    html(`span.mark.${state}`, { role: "img", "aria-label": stateNames[state] }),
    html(
      "span.key",
      { title: inCluster(key, cluster) },
      keyView(key),
      html("small", {}, cluster ? `@ ${cluster} · ${controller}` : controller),
    ),
    html("span.age", {}, ranAgoMs !== undefined && formatAge(ranAgoMs)),
    isTold && html("span.summary", {}, html(`b.${state}`, {}, stateNames[state]), ` ${summary}`),
  );
}

/**
 * @param {Listing} listing
 * @param {boolean} canShowMore
 */
export function moreView(listing, canShowMore) {
  const [rows, { matches }, { search, state }] = [rowsOf(listing), listing, currentPlace()];
  if (matches === 0) return html("p.empty", {}, search || state ? "Nothing matches." : "No objects yet.");
  if (rows.length === matches) return undefined;
  const rest = canShowMore ? html("button", { type: "button" }, "Show more") : "Search for the rest.";
  return html("p.empty", {}, `${formatCount(rows.length)} of ${formatCount(matches)}. `, rest);
}

/** @param {string} key */
export function keyView(key) {
  const cut = key.indexOf("/") + 1;
  return [html("span.namespace", {}, key.slice(0, cut)), key.slice(cut)];
}
