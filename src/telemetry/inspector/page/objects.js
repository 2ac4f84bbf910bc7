/** @import { Listing, Row } from "../model.js" */
import { states } from "../model.js";
import { formatAge, formatCount, stateNames } from "../wording.js";
import { html } from "./dom.js";
import { currentPlace, linkTo } from "./place.js";

/** @param {Row} row */
export function isChosen(row) {
  const { controller, key } = currentPlace();
  return row.controller === controller && row.key === key;
}

/** @param {Listing} listing */
export function countsView({ counts }) {
  const { only, search } = currentPlace();
  const chips = states.map((state) => {
    const count = counts[state];
    if (!count) return undefined;
    const word = stateNames[state].toLowerCase();
    const href = linkTo({ search: search === word ? "" : word });
    return html(
      "a.chip",
      { href },
      html(`span.mark.${state}`),
      html("b", {}, formatCount(count)),
      ` ${word}`,
    );
  });
  return [only && html("a.chip.only", { href: linkTo({ only: "" }) }, `Only ${only} ✕`), ...chips];
}

/** @param {Listing} listing */
export function rowsView({ rows }) {
  return rows.map((row, at) => {
    const { controller, key, state, summary, ranAgoMs } = row;
    return html(
      "a.row",
      {
        id: `row-${at}`,
        role: "option",
        tabindex: -1,
        href: linkTo({ controller, key }),
        "aria-selected": String(isChosen(row)),
      },
      html(`span.mark.${state}`, { role: "img", "aria-label": stateNames[state] }),
      html("span.key", { title: key }, keyView(key), html("small", {}, controller)),
      html("span.age", {}, ranAgoMs !== undefined && formatAge(ranAgoMs)),
      summary && html("span.summary", {}, html(`b.${state}`, {}, stateNames[state]), ` ${summary}`),
    );
  });
}

/**
 * @param {Listing} listing
 * @param {boolean} canShowMore
 */
export function moreView({ rows, matches }, canShowMore) {
  if (matches === 0)
    return html("p.empty", {}, currentPlace().search ? "Nothing matches." : "No objects yet.");
  if (rows.length === matches) return undefined;
  const rest = canShowMore ? html("button", { type: "button" }, "Show more") : "Search for the rest.";
  return html("p.empty", {}, `${formatCount(rows.length)} of ${formatCount(matches)}. `, rest);
}

/** @param {string} key */
export function keyView(key) {
  const cut = key.indexOf("/") + 1;
  return [html("span.namespace", {}, key.slice(0, cut)), key.slice(cut)];
}
