/** A logger that keeps its lines. `text()` joins them, error messages included, for matching. */
export function recordingLogger(lines = [], bound = {}) {
  const at = (level) => (first, second) => {
    const [fields, message] = typeof first === "string" ? [{}, first] : [first, second];
    lines.push({ level, message, ...bound, ...fields });
  };
  return {
    lines,
    debug: at("debug"),
    info: at("info"),
    warn: at("warn"),
    error: at("error"),
    child: (fields) => recordingLogger(lines, { ...bound, ...fields }),
    text: (...levels) =>
      lines
        .filter((line) => levels.length === 0 || levels.includes(line.level))
        .map(({ level, message, err, ...fields }) =>
          [level, message, err?.message, JSON.stringify(fields)].filter(Boolean).join(" "),
        )
        .join("\n"),
  };
}
