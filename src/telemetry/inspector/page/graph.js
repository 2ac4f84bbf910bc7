/** @import { Account, Neighbour } from "../model.js" */
import { shorten } from "../wording.js";
import { svg } from "./dom.js";
import { linkTo } from "./place.js";

const [width, nodeWidth, nodeHeight, pitch, top] = [680, 184, 44, 54, 24];
const columns = { reads: 1, subject: (width - nodeWidth) / 2, owns: width - nodeWidth - 1 };

/**
 * What an object reads flows in from the left, and what it owns flows out to the right.
 * @param {Account} account
 */
export function graphView({ kind, key, state, reads, owns }) {
  const rows = Math.max(1, reads.length, owns.length);
  /** @type {(at: number, count: number) => number} */
  const yOf = (at, count) => top + ((rows - count) / 2 + at) * pitch;
  const middle = yOf(0, 1);
  /** @type {(side: "reads" | "owns", neighbours: readonly Neighbour[]) => Element[]} */
  const column = (side, neighbours) => {
    const x = columns[side];
    const centre = x + nodeWidth / 2;
    const drawn = neighbours.flatMap((neighbour, at) => {
      const y = yOf(at, neighbours.length);
      const line =
        side === "reads"
          ? edge(x + nodeWidth, y, columns.subject, middle, neighbour.tone)
          : edge(columns.subject + nodeWidth, middle, x, y, neighbour.tone);
      return [line, node(x, y, neighbour, neighbour.tone)];
    });
    const heading = svg("text.column", { x: centre, y: 12 }, side === "reads" ? "Reads" : "Owns");
    return [
      heading,
      ...(drawn.length > 0 ? drawn : [svg("text.nothing", { x: centre, y: middle + 26 }, "nothing")]),
    ];
  };
  const subject = { kind, name: key.slice(key.indexOf("/") + 1), note: "" };
  return svg(
    "svg.graph",
    {
      viewBox: `0 0 ${width} ${top + rows * pitch - 8}`,
      role: "group",
      "aria-label": "What it reads and owns",
    },
    column("reads", reads),
    node(columns.subject, middle, subject, `subject.${state}`),
    column("owns", owns),
  );
}

/** @type {(fromX: number, fromY: number, toX: number, toY: number, tone: string) => Element} */
function edge(fromX, fromY, toX, toY, tone) {
  const [start, end, bend] = [fromY + nodeHeight / 2, toY + nodeHeight / 2, (fromX + toX) / 2];
  return svg(
    `g.edge.${tone}`,
    {},
    svg("path.line", { d: `M${fromX} ${start}C${bend} ${start} ${bend - 6} ${end} ${toX - 7} ${end}` }),
    svg("path.head", { d: `M${toX - 1} ${end}l-7 -3.5v7z` }),
  );
}

/** @type {(x: number, y: number, neighbour: Omit<Neighbour, "tone">, classes: string) => Element} */
function node(x, y, { kind, name, note, link }, classes) {
  const shortNote = shorten(note.split(" by ")[0] ?? "", 14);
  return svg(
    `${link ? "a" : "g"}.node.${classes}`,
    { href: link && linkTo(link), transform: `translate(${x} ${y})` },
    svg("title", {}, [kind, name, note].filter(Boolean).join(" ")),
    svg("rect", { width: nodeWidth, height: nodeHeight, rx: 7 }),
    svg("text.kind", { x: 11, y: 17 }, shorten(kind, 26 - shortNote.length)),
    svg("text.note", { x: nodeWidth - 11, y: 17 }, shortNote),
    svg("text.name", { x: 11, y: kind ? 34 : 26 }, shorten(name, 22)),
  );
}
