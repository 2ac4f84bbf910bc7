// The list of objects: which row is chosen, how the arrow keys move that, and keeping it in view.

/** @import { Listing, Row } from "../model.js" */
import { byId, render } from "./dom.js";
import { isChosen, rowsOf, rowsView } from "./objects.js";
import { currentPlace, moveTo } from "./place.js";

const [list, scroller] = [byId("objects"), byId("scroll")];
/** @type {readonly Row[]} */
let rows = [];
/** The filters that `rows` answers, and the choice that was last brought into view. */
let [shownFilters, shownChoice] = ["", ""];
/** Where the chosen row was last seen, so that the arrows go on from there after its object has gone. */
let lastAt = 0;
/**
 * The arrow keys that were pressed after the filters changed and before their rows came.
 * @type {number[]}
 */
let earlySteps = [];

function currentFilters() {
  const { search, state, only } = currentPlace();
  return JSON.stringify([search, state, only]);
}

/** @param {number} by 1 for down, or -1 for up */
export function step(by) {
  if (shownFilters !== currentFilters()) {
    earlySteps.push(by);
    return;
  }
  const at = rows.findIndex(isChosen);
  choose(at >= 0 ? at + by : lastAt + Math.min(0, by));
}

/** Called on typing, as those keys were meant for another list. */
export function dropEarlySteps() {
  earlySteps = [];
}

/** @param {Listing} listing */
export function showRows(listing) {
  const { controller, cluster, key } = currentPlace();
  const topBefore = chosenElement()?.getBoundingClientRect().top;
  const isNewList = shownFilters !== currentFilters();
  [rows, shownFilters] = [rowsOf(listing), currentFilters()];
  render(list, rowsView(listing));

  const element = chosenElement();
  const choice = JSON.stringify([controller, cluster, key]);
  if (isNewList) lastAt = scroller.scrollTop = 0;
  if (element) {
    lastAt = rows.findIndex(isChosen);
    list.setAttribute("aria-activedescendant", element.id);
  } else {
    list.removeAttribute("aria-activedescendant");
  }
  // Otherwise the list stays where the reader has scrolled it.
  if (element && (isNewList || choice !== shownChoice)) {
    // Far down, the rows are those around the chosen one, so each choice shifts them.
    if (!isNewList && topBefore !== undefined)
      scroller.scrollTop += element.getBoundingClientRect().top - topBefore;
    reveal(element, isNewList || topBefore === undefined);
    shownChoice = choice;
  }

  // With nothing chosen, the first press lands on the first match, which is also opened without any.
  const steps = earlySteps.splice(0);
  if (!key || steps.length > 0) choose(steps.reduce((at, by) => Math.max(0, at + by), element ? lastAt : -1));
}

/** @param {number} wanted */
function choose(wanted) {
  const row = rows[Math.max(0, Math.min(wanted, rows.length - 1))];
  if (!row) return;
  moveTo({ controller: row.controller, cluster: row.cluster, key: row.key });
  const element = chosenElement();
  if (element) reveal(element, false);
}

function chosenElement() {
  return document.getElementById(`row-${rows.findIndex(isChosen)}`);
}

/**
 * Scrolls the list alone. `scrollIntoView` would move a narrow page too, away from the object's account.
 * @param {Element} element
 * @param {boolean} isJump Whether a row that is out of view goes to the middle, and not just to the edge.
 */
function reveal(element, isJump) {
  const [row, view] = [element.getBoundingClientRect(), scroller.getBoundingClientRect()];
  const beyond = Math.min(0, row.top - view.top) + Math.max(0, row.bottom - view.bottom);
  if (beyond === 0) return;
  const margin = isJump ? (view.height - row.height) / 2 : 1;
  scroller.scrollTop += beyond + Math.sign(beyond) * margin;
}
