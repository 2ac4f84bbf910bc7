const [width, labelWidth, rowHeight] = [860, 400, 22];
const [lowest, highest] = [1 / 64, 4];
const series = [
  { field: "toClientNode", name: "@kubernetes/client-node", colour: "#d9822b" },
  { field: "toGo", name: "controller-runtime", colour: "#2b7bd9" },
];

/** keelson's cost as a multiple of each peer's, on a log scale. Left of 1× is cheaper. */
export function plot(allRows) {
  const rows = allRows.filter((row) => series.some(({ field }) => row[field]));
  const x = (ratio) =>
    Math.round(
      labelWidth +
        (Math.log(Math.max(ratio, lowest) / lowest) / Math.log(highest / lowest)) * (width - labelWidth - 30),
    );
  const y = (row) => 70 + row * rowHeight;
  const text = (left, top, content, more = "") => `<text x="${left}" y="${top}" ${more}>${content}</text>`;
  const height = y(rows.length) + 20;

  const grid = [1 / 64, 1 / 16, 1 / 4, 1, 4].flatMap((ratio) => [
    `<path d="M${x(ratio)} 55V${height - 30}" stroke="${ratio === 1 ? "#333" : "#ddd"}"/>`,
    text(x(ratio), height - 12, ratio < 1 ? `1/${1 / ratio}` : `${ratio}×`, 'text-anchor="middle"'),
  ]);
  const legend = series.map(({ name, colour }, at) =>
    text(labelWidth + at * 220, 42, `● ${name}`, `fill="${colour}"`),
  );
  const marks = rows.flatMap((row, at) => [
    text(12, y(at) + 4, `${row.work}: ${row.higherIsBetter ? "CPU an event" : row.measure.split(",")[0]}`),
    `<path d="M${labelWidth} ${y(at)}H${x(highest)}" stroke="#f0f0f0"/>`,
    ...series
      .filter(({ field }) => row[field])
      .map(
        ({ field, colour }) =>
          `<circle cx="${x(row.higherIsBetter ? 1 / row[field] : row[field])}" cy="${y(at)}" r="5" fill="${colour}"/>`,
      ),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="13" fill="#222">`,
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    text(12, 22, "keelson's cost as a multiple of each peer's (left is better)", 'font-weight="bold"'),
    ...legend,
    ...grid,
    ...marks,
    "</svg>\n",
  ].join("\n");
}
