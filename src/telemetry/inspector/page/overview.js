/** @import { ControllerView, InformerView, Overview, ShardsView } from "../model.js" */
import { formatCount, formatDuration } from "../wording.js";
import { clustersView } from "./clusters.js";
import { html } from "./dom.js";
import { currentPlace, linkTo } from "./place.js";
import { plots } from "./plot.js";

/** @param {Overview} overview */
export function overviewView({ controllers, informers, fleet, leases, shards }) {
  return [
    html("h2", {}, "Controllers"),
    ...(controllers.length > 0 ? controllers.map(controllerView) : [html("p.empty", {}, "None is running.")]),
    ...(fleet ? clustersView(fleet) : []),
    fleet?.isListed === false && html("p.trouble.pending", {}, "A source has yet to list its clusters."),
    html("h2", {}, "Informers", html("span", {}, "objects")),
    html("ul.facts", {}, informers.map(informerView)),
    ...(shards ? shardsView(shards) : []),
    ...(leases.length > 0 ? leasesView(leases) : []),
  ];
}

/** @param {ControllerView} controller */
function controllerView({ name, kind, isWorking, workers, running, samples }) {
  const isChosen = currentPlace().only === name;
  return html(
    "a.controller",
    { href: linkTo({ only: isChosen ? "" : name }), "aria-current": isChosen && "true" },
    html(
      "div.heading",
      {},
      html("strong", { title: name }, name),
      html("span.kind", {}, kind),
      html("span.busy", {}, isWorking ? `${running}/${workers} busy` : "standing by"),
    ),
    plots(samples),
  );
}

/** @param {InformerView} informer */
function informerView({ kind, scope, objects, state, sinceMs, error }) {
  const mark = { watching: "ok", failing: "failing", missing: "unready" }[state] ?? "pending";
  const trouble = `${state === "missing" ? "Not served" : state} for ${formatDuration(sinceMs)}`;
  return html(
    "li",
    {},
    html(`span.mark.${mark}`, { role: "img", "aria-label": state, title: state }),
    html("span.name", { title: `${kind} ${scope}` }, kind, scope && html("small", {}, scope)),
    html("span.number", {}, formatCount(objects)),
    state !== "watching" &&
      html(`p.trouble.${mark}`, { title: error }, trouble, error && html("span", {}, error)),
  );
}

/** @param {ShardsView} shards */
function shardsView({ count, isJoined, members, unassigned }) {
  /** @type {(mark: string, name: string, held: readonly number[], note?: string) => Element} */
  const holder = (mark, name, held, note) =>
    html(
      "li",
      {},
      html(`span.mark.${mark}`),
      html("span.name", { title: name }, name),
      html("span.number", {}, formatCount(held.length)),
      html("p.held", {}, note && html("b", {}, `${note} `), held.join(" ")),
    );
  return [
    html("h2", {}, "Shards", html("span", {}, `of ${count}`)),
    !isJoined &&
      html("p.trouble.failing", {}, "This replica's membership is not renewed, so this may be old."),
    html(
      "ul.facts",
      {},
      members.map(({ identity, isSelf, leaving, shards }) =>
        holder(
          leaving ? "unready" : "ok",
          identity,
          shards,
          isSelf ? "this replica" : leaving ? "leaving" : "",
        ),
      ),
      unassigned.length > 0 && holder("unready", "Unassigned", unassigned),
    ),
  ];
}

/** @param {readonly string[]} leases */
function leasesView(leases) {
  return [html("h2", {}, "Leases held"), html("p.leases", {}, leases.join(", "))];
}
