/** @import { Account, Listing, Overview } from "../model.js" */
import { formatDuration } from "../wording.js";
import { accountView } from "./account.js";
import { byId, html, render } from "./dom.js";
import { countsView, isChosen, moreView, rowsView } from "./objects.js";
import { overviewView } from "./overview.js";
import { currentPlace, moveTo } from "./place.js";

const refreshMs = 1000;
const patienceMs = 10_000;
const [firstRows, mostRows] = [100, 1000];

const search = /** @type {HTMLInputElement} */ (byId("search"));
const list = byId("objects");
/** @type {Listing["rows"]} */
let rows = [];
let limit = firstRows;
let isPaused = false;
/** Counts refreshes, so that a slow answer cannot replace a newer one. */
let turn = 0;
let timer = 0;

/** @type {(path: string, query?: Record<string, string>) => Promise<unknown>} */
async function ask(path, query) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
    signal: AbortSignal.timeout(patienceMs),
  });
  if (!response.ok) throw new Error(`The inspector answered ${response.status}`);
  return response.json();
}

async function refresh() {
  const [mine, hash, place, beganAt] = [++turn, location.hash, currentPlace(), performance.now()];
  clearTimeout(timer);
  const answers = await Promise.all([
    ask("overview"),
    ask("objects", { search: place.search, controller: place.only, limit: String(limit) }),
    place.key ? ask("object", { controller: place.controller, key: place.key }) : null,
  ]).catch(() => undefined);
  // A new fragment brings a refresh of its own, though its event may not have come yet.
  if (mine !== turn || hash !== location.hash) return;

  // A busy operator is asked less often.
  if (!isPaused) timer = setTimeout(refreshIfSeen, Math.max(refreshMs, 5 * (performance.now() - beganAt)));
  const [mark, word] = !answers
    ? ["failing", "No answer"]
    : isPaused
      ? ["pending", "Paused"]
      : ["ok", "Live"];
  render(byId("connection"), html(`span.mark.${mark}`), word);
  document.body.classList.toggle("stale", !answers);
  if (answers) show(.../** @type {[Overview, Listing, Account | null]} */ (answers));
}

function refreshIfSeen() {
  if (!document.hidden && !isPaused) void refresh();
}

/** @type {(overview: Overview, listing: Listing, account: Account | null) => void} */
function show(overview, listing, account) {
  const { key } = currentPlace();
  ({ rows } = listing);
  if (!key) choose(0);
  const { phase, uptimeMs } = overview;
  render(
    byId("uptime"),
    phase === "started" ? `up ${formatDuration(Math.floor(uptimeMs / 1000) * 1000)}` : phase,
  );
  render(byId("overview"), overviewView(overview));
  render(byId("counts"), countsView(listing));
  render(list, rowsView(listing));
  render(byId("more"), moreView(listing, limit < mostRows));
  render(byId("account"), accountView(account, key));
  const at = rows.findIndex(isChosen);
  if (at < 0) list.removeAttribute("aria-activedescendant");
  else list.setAttribute("aria-activedescendant", `row-${at}`);
}

/** @param {number} at */
function choose(at) {
  const row = rows[at];
  if (!row) return;
  moveTo({ controller: row.controller, key: row.key });
  list.children[at]?.scrollIntoView({ block: "nearest" });
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isTyping = event.target === search;
  const step = { ArrowDown: 1, ArrowUp: -1, ...(!isTyping && { j: 1, k: -1 }) }[event.key];
  // Arrows scroll the account while it has the focus.
  if (step && !byId("account").contains(document.activeElement))
    choose(Math.max(0, rows.findIndex(isChosen) + step));
  else if (event.key === "/" && !isTyping) search.select();
  else if (event.key === "Escape") moveTo({ search: "", only: "" });
  else if (event.key === "Enter" && isTyping) list.focus();
  else return;
  event.preventDefault();
}

function follow() {
  const wanted = currentPlace().search;
  if (search.value !== wanted) search.value = wanted;
  void refresh();
}

// A new search shows its first match.
search.addEventListener("input", () => moveTo({ search: search.value, controller: "", key: "" }));
byId("more").addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  limit = Math.min(mostRows, limit * 3);
  void refresh();
});
byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  render(byId("pause"), isPaused ? "Resume" : "Pause");
  void refresh();
});
document.addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", refreshIfSeen);
addEventListener("hashchange", follow);
follow();
