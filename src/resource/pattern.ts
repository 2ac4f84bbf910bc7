/** The server's own grammar of quantities, such as `250m` or `1.5Gi`. */
export const quantityPattern = String.raw`^[+-]?(\d+(\.\d*)?|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$`;

/** One escape, a group's opening, a repeat count, or any other character. */
const token = /\\p\{[^}]*\}|\\u[\da-f]{4}|\\u\{[\da-f]+\}|\\.|\(\?<?[=!]|\[\^?\]|\{\d+(?:,\d*)?\}|./gis;

const maxRepeat = 1000;

/** A JavaScript pattern as the server's RE2 reads it, or what RE2 lacks for that. */
export function toRe2(source: string): { pattern: string } | { lacks: string } {
  let pattern = "";
  let inClass = false;
  for (const [text] of source.matchAll(token)) {
    if (/^\\[1-9k]$/.test(text)) return { lacks: "back references" };
    if (text === "\\c" || (inClass && text === "\\b")) return { lacks: `the escape ${text}` };
    // RE2 has scripts and short category names. It lacks long names, and properties such as Emoji.
    if (/^\\p\{(?!(Script|sc)=|Any\}|((General_Category|gc)=)?\w\w?\})/i.test(text))
      return { lacks: `the class ${text}` };
    if (inClass) {
      inClass = text.startsWith("\\") || !text.endsWith("]");
    } else {
      if (text.startsWith("(?")) return { lacks: "lookahead and lookbehind" };
      if (text === "[]") return { lacks: "empty classes" };
      const counts = text.startsWith("{") ? (text.match(/\d+/g) ?? []) : [];
      if (counts.some((count) => Number(count) > maxRepeat))
        return { lacks: `repeat counts over ${maxRepeat}` };
      inClass = text === "[";
      if (text === "[^]") {
        pattern += String.raw`[\s\S]`;
        continue;
      }
    }
    pattern += text.replace(/^\\u\{?([\da-fA-F]+)\}?$/, "\\x{$1}");
  }
  return { pattern: pattern.replace(/(\\[pP]\{)(?:Script|sc|General_Category|gc)=/g, "$1") };
}

export function patternOfChoices(choices: readonly string[]): string {
  return `^(${choices.map((choice) => choice.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})$`;
}
