/** @import { Account, Neighbour } from "../model.js" */
import { inCluster } from "../wording.js";
import { html, svg } from "./dom.js";
import { linkTo } from "./place.js";

/** In pixels, as graph.css has them. Only the edges are drawn, so that text keeps its size in any window. */
const [edgeWidth, pitch] = [48, 54];

/**
 * What an object reads flows in from the left, and what it owns flows out to the right.
 * @param {Account} account
 */
export function graphView({ kind, key, state, reads, owns }) {
  const height = Math.max(1, reads.length, owns.length) * pitch;
  const subject = { kind, name: key.slice(key.indexOf("/") + 1), note: "" };
  return html(
    "div.graph",
    { role: "group", "aria-label": "What it reads and owns" },
    html("h3.reads", {}, "Reads"),
    column("reads", reads),
    edges("reads", reads, height),
    node(subject, `subject.${state}`),
    edges("owns", owns, height),
    html("h3.owns", {}, "Owns"),
    column("owns", owns),
  );
}

/** @type {(side: "reads" | "owns", neighbours: readonly Neighbour[]) => Element} */
function column(side, neighbours) {
  const nodes = neighbours.map((neighbour) => node(neighbour, neighbour.tone));
  return html(`div.column.${side}`, {}, nodes.length > 0 ? nodes : html("p.nothing", {}, "nothing"));
}

/** @type {(side: "reads" | "owns", neighbours: readonly Neighbour[], height: number) => Element} */
function edges(side, neighbours, height) {
  const [middle, bend] = [height / 2, edgeWidth / 2];
  const drawn = neighbours.map(({ tone }, at) => {
    const y = middle + (at - (neighbours.length - 1) / 2) * pitch;
    const [start, end] = side === "reads" ? [y, middle] : [middle, y];
    return svg(
      `g.edge.${tone}`,
      {},
      svg("path.line", { d: `M0 ${start}C${bend} ${start} ${bend - 6} ${end} ${edgeWidth - 7} ${end}` }),
      svg("path.head", { d: `M${edgeWidth - 1} ${end}l-7 -3.5v7z` }),
    );
  });
  return svg(`svg.${side}`, { width: edgeWidth, height, "aria-hidden": "true" }, drawn);
}

/** @type {(neighbour: Omit<Neighbour, "tone">, classes: string) => Element} */
function node({ kind, name, cluster, note, link }, classes) {
  return html(
    `${link ? "a" : "div"}.node.${classes}`,
    { href: link && linkTo(link), title: [kind, inCluster(name, cluster), note].filter(Boolean).join(" ") },
    kind && html("span.kind", {}, inCluster(kind, cluster)),
    note && html("span.note", {}, note.split(" by ")[0]),
    html("span.name", {}, name),
  );
}
