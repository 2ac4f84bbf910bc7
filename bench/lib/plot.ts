import { times } from "./results.js";

const [width, labelWidth, rowHeight, top] = [900, 500, 18, 76];
/** The axis reaches as far on the costly side as on the cheap one. A ratio beyond it is drawn at its end. */
const reach = 16;
const [axisLeft, axisRight] = [labelWidth + 20, width - 60];
const colours = { cheaper: "#2b7bd9", costlier: "#d1352b", clientNode: "#777" };

/** keelson's cost as a multiple of controller-runtime's, as bars on a log scale, with a ring for client-node's. */
export function plot(allRows) {
  const rows = allRows.filter(({ toGo, toClientNode }) => (toGo ?? toClientNode) !== undefined);
  const x = (ratio) => {
    const reached = Math.max(-1, Math.min(1, Math.log(ratio) / Math.log(reach)));
    return Math.round(axisLeft + ((reached + 1) / 2) * (axisRight - axisLeft));
  };
  const text = (left, y, content, more = "") => `<text x="${left}" y="${y}" ${more}>${content}</text>`;
  const height = top + rows.length * rowHeight + 24;

  const grid = [1 / 16, 1 / 4, 1, 4, 16].flatMap((ratio) => [
    `<path d="M${x(ratio)} ${top - 10}V${height - 30}" stroke="${ratio === 1 ? "#333" : "#ddd"}"/>`,
    ...[top - 15, height - 14].map((y) =>
      text(x(ratio), y, ratio < 1 ? `1/${1 / ratio}` : `${ratio}×`, 'text-anchor="middle"'),
    ),
  ]);

  const bar = (cost, y) => {
    const [end, isCostlier] = [x(cost), cost > 1];
    const colour = isCostlier ? colours.costlier : colours.cheaper;
    return [
      `<path d="M${x(1)} ${y}H${end}" stroke="${colour}" stroke-width="10"/>`,
      // The figures have a column of their own, where no mark covers them.
      text(width - 8, y + 4, times(cost), `fill="${colour}" text-anchor="end"`),
    ];
  };
  const ring = (cost, y) =>
    `<circle cx="${x(cost)}" cy="${y}" r="4" fill="#fff" stroke="${colours.clientNode}" stroke-width="2"/>`;

  const marks = rows.flatMap(({ work, measure, higherIsBetter, toGo, toClientNode }, at) => {
    const y = top + at * rowHeight;
    const cost = (ratio) => (higherIsBetter ? 1 / ratio : ratio);
    const heading = [
      `<path d="M12 ${y - rowHeight / 2}H${width - 8}" stroke="#e4e4e4"/>`,
      text(12, y + 4, work),
    ];
    return [
      ...(work === rows[at - 1]?.work ? [] : heading),
      text(labelWidth, y + 4, higherIsBetter ? "CPU an event" : measure.split(",")[0], 'text-anchor="end"'),
      ...(toGo === undefined ? [] : bar(cost(toGo), y)),
      ...(toClientNode === undefined ? [] : [ring(cost(toClientNode), y)]),
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12" fill="#222">`,
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    text(12, 20, "keelson's cost as a multiple of each peer's (left is better)", 'font-weight="bold"'),
    text(12, 40, "■ less than controller-runtime", `fill="${colours.cheaper}"`),
    text(230, 40, "■ more than controller-runtime", `fill="${colours.costlier}"`),
    text(460, 40, "○ beside @kubernetes/client-node", `fill="${colours.clientNode}"`),
    ...grid,
    ...marks,
    "</svg>\n",
  ].join("\n");
}
