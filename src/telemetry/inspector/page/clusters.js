/** @import { Clusters, ClusterView } from "../model.js" */
import { clusterStateOf, formatCount } from "../wording.js";
import { html } from "./dom.js";

/** @type {Record<ClusterView["state"], string>} */
const marks = {
  unreachable: "failing",
  misconfigured: "failing",
  degraded: "unready",
  left: "unready",
  unlisted: "pending",
  connecting: "pending",
  idle: "pending",
  healthy: "ok",
};

/** @param {Clusters} clusters */
export function clustersView({ shown, more }) {
  return [
    html("h2", {}, "Clusters", html("span", {}, "cached objects")),
    html("ul.facts", { "aria-label": "Clusters" }, shown.map(clusterView)),
    more > 0 && html("p.leases", {}, `and ${formatCount(more)} more, none of them worse`),
  ];
}

/** @param {ClusterView} cluster */
function clusterView(cluster) {
  const { id, state, objects, error } = cluster;
  const mark = marks[state];
  return html(
    "li",
    {},
    html(`span.mark.${mark}`, { role: "img", "aria-label": state, title: state }),
    html("span.name", { title: id }, id),
    html("span.number", {}, formatCount(objects)),
    state !== "healthy" &&
      html(`p.trouble.${mark}`, {}, clusterStateOf(cluster), error && html("span", {}, error)),
  );
}
