/** @import { Account, Listing, Overview } from "../model.js" */
import { accountView } from "./account.js";
import { byId, render } from "./dom.js";
import { connectionView, uptimeView, warningView } from "./header.js";
import { dropEarlySteps, showRows, step } from "./list.js";
import { countsView, moreView } from "./objects.js";
import { overviewView } from "./overview.js";
import { currentPlace, moveTo } from "./place.js";

/** A busy operator is asked less often. One slow answer may be a mere stall, so the wait has a low ceiling. */
const refreshMs = { least: 1000, most: 3000 };
/** How long an answer may take before the page says that there is none, and before it asks again. */
const patienceMs = { shown: 3000, given: 10_000 };
const [firstRows, mostRows] = [100, 1000];

const search = /** @type {HTMLInputElement} */ (byId("search"));
let limit = firstRows;
let isPaused = false;
let isSilent = false;
/** @type {{ overview: Overview, at: number } | undefined} */
let latest;
/** Belongs to the newest refresh, so that a slow answer cannot replace a newer one. */
let asking = new AbortController();
let timer = 0;

/** @type {(signal: AbortSignal) => Promise<[Overview, Listing, Account | null]>} */
async function askAll(signal) {
  /** @type {(path: string, query?: Record<string, string>) => Promise<unknown>} */
  const ask = async (path, query) => {
    const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal });
    if (!response.ok) throw new Error(`The inspector answered ${response.status}`);
    return response.json();
  };
  const { search, state, only, controller, cluster, key } = currentPlace();
  const chosen = { chosenController: controller, chosenCluster: cluster, chosenKey: key };
  const answers = await Promise.all([
    ask("overview"),
    ask("objects", { search, state, controller: only, limit: String(limit), ...chosen }),
    key ? ask("object", { controller, cluster, key }) : null,
  ]);
  return /** @type {[Overview, Listing, Account | null]} */ (answers);
}

async function refresh() {
  clearTimeout(timer);
  asking.abort();
  const [mine, hash, beganAt] = [(asking = new AbortController()), location.hash, performance.now()];
  const deadlines = [
    setTimeout(() => showConnection({ isSilent: true }), patienceMs.shown),
    setTimeout(() => mine.abort(), patienceMs.given),
  ];
  const answers = await askAll(mine.signal).catch(() => undefined);
  for (const deadline of deadlines) clearTimeout(deadline);
  // A new fragment brings a refresh of its own, though its event may not have come yet.
  if (mine !== asking || hash !== location.hash) return;

  const waitMs = answers ? Math.min(refreshMs.most, 5 * (performance.now() - beganAt)) : 0;
  if (!isPaused) timer = setTimeout(refreshIfSeen, Math.max(refreshMs.least, waitMs));
  if (answers) latest = { overview: answers[0], at: performance.now() };
  showConnection({ isSilent: !answers });
  if (answers) show(...answers);
}

function refreshIfSeen() {
  if (!document.hidden && !isPaused) void refresh();
}

function showConnection(news = { isSilent }) {
  ({ isSilent } = news);
  const ageMs = performance.now() - (latest?.at ?? 0);
  render(byId("connection"), connectionView({ overview: latest?.overview, ageMs, isSilent, isPaused }));
  document.body.classList.toggle("stale", isSilent);
}

/** @type {(overview: Overview, listing: Listing, account: Account | null) => void} */
function show(overview, listing, account) {
  const { controller, key } = currentPlace();
  render(byId("uptime"), uptimeView(overview));
  render(byId("warnings"), overview.warnings.map(warningView));
  render(byId("overview"), overviewView(overview));
  render(byId("counts"), countsView(listing));
  render(byId("more"), moreView(listing, limit < mostRows));
  render(byId("account"), accountView(account, key));
  showRows(listing);
  // A link that someone has typed may name the key alone.
  if (account && !controller) moveTo({ controller: account.controller });
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isTyping = event.target === search;
  const by = { ArrowDown: 1, ArrowUp: -1, ...(!isTyping && { j: 1, k: -1 }) }[event.key];
  // Arrows scroll the account while it has the focus.
  if (by && !byId("account").contains(document.activeElement)) step(by);
  else if (event.key === "/" && !isTyping) search.select();
  else if (event.key === "Escape") moveTo({ search: "", state: "", only: "" });
  else if (event.key === "Enter" && isTyping) byId("objects").focus();
  else return;
  event.preventDefault();
}

function follow() {
  const wanted = currentPlace().search;
  if (search.value !== wanted) search.value = wanted;
  void refresh();
}

search.addEventListener("input", () => {
  dropEarlySteps();
  // A new search shows its first match.
  moveTo({ search: search.value, controller: "", key: "" });
});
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
// While no answers come, the age of the last one still grows.
setInterval(() => showConnection(), 1000);
showConnection();
follow();
