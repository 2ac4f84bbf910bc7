import { styleText } from "node:util";

interface Line {
  readonly time: string;
  readonly level: keyof typeof levelColours;
  readonly msg?: string;
  readonly controller?: string;
  readonly object?: string;
  readonly err?: { readonly type?: string; readonly message?: string; readonly stack?: string };
}

const levelColours = { debug: "gray", info: "green", warn: "yellow", error: "red" } as const;

/** Errors whose stack points at a bug. For the others the message says it all. */
const bugTypes = ["TypeError", "RangeError", "ReferenceError", "SyntaxError", "UsageError"];

/** Turns one JSON log line into `12:00:00 INFO  controller object message key=value`. */
export function formatForTerminal(json: string, colour: boolean): string {
  const { time, level, msg, controller, object, err, ...fields } = JSON.parse(json) as Line;
  const paint = (style: Parameters<typeof styleText>[0], text: string) =>
    colour && text ? styleText(style, text) : text;

  const details = Object.entries(fields).map(([name, value]) => {
    const isWord = typeof value === "string" && /^\S+$/.test(value);
    return `${name}=${isWord ? value : JSON.stringify(value)}`;
  });
  const parts = [
    paint("gray", new Date(time).toTimeString().slice(0, 8)),
    paint(levelColours[level], level.toUpperCase().padEnd(5)),
    paint("cyan", printable([controller, object].filter(Boolean).join(" "))),
    printable([msg, err?.message].filter(Boolean).join(": ")),
    paint("gray", printable(details.join(" "))),
  ];
  const frames = bugTypes.includes(err?.type ?? "") ? (err?.stack?.match(/^ +at .*/gm) ?? []) : [];
  return [parts.filter(Boolean).join(" "), ...frames.map(printable), ""].join("\n");
}

/** Text from the cluster must not move the cursor or forge a line. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (character) =>
    character === "\n" ? "\\n" : `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`,
  );
}
