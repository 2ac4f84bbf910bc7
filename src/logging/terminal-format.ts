import { styleText } from "node:util";
import { isRecord, type JsonObject } from "../core/json.js";
import { unicodeEscape } from "../core/json-encoding.js";

type Style = Parameters<typeof styleText>[0];

const levelColours: Partial<Record<string, Style>> = {
  debug: "gray",
  info: "green",
  warn: "yellow",
  error: "red",
};

/** Errors whose stack points at a bug. For the others the message says it all. */
const bugTypes: unknown[] = ["TypeError", "RangeError", "ReferenceError", "SyntaxError", "UsageError"];

/** Turns one JSON log line into `12:00:00 INFO  controller object message key=value`. */
export function formatForTerminal(json: string, colour: boolean): string {
  // Users' fields may have any name and type. Those named like these two come later in the line.
  const [head = "", level = "", time = ""] = /^\{"level":"(\w+)","time":"([^"]+)",?/.exec(json) ?? [];
  const { msg, controller, object, err, ...fields } = JSON.parse(`{${json.slice(head.length)}`) as JsonObject;
  const paint = (style: Style, text: string) =>
    colour && text ? styleText(style, text, { validateStream: false }) : text;

  const details = Object.entries(fields).map(([name, value]) => {
    const isWord = typeof value === "string" && /^\S+$/.test(value);
    return `${name}=${isWord ? value : JSON.stringify(value)}`;
  });
  const parts = [
    paint("gray", new Date(time).toTimeString().slice(0, 8)),
    paint(levelColours[level] ?? "red", level.toUpperCase().padEnd(5)),
    paint("cyan", joined([controller, object], " ")),
    joined([msg, isRecord(err) ? (err.message ?? err) : err], ": "),
    paint("gray", printable(details.join(" "))),
  ];
  return [parts.filter(Boolean).join(" "), ...framesOf(err).map(printable), ""].join("\n");
}

function joined(values: readonly unknown[], separator: string): string {
  const texts = values
    .filter(Boolean)
    .map((each) => (typeof each === "string" ? each : JSON.stringify(each)));
  return printable(texts.join(separator));
}

/** Far more than a real stack has. Each line costs a search of the message, which may itself be made of such lines. */
const mostFrames = 200;

function framesOf(err: unknown): string[] {
  if (!isRecord(err) || !bugTypes.includes(err.type) || typeof err.stack !== "string") return [];
  // The stack repeats the messages of the error and its causes, whose lines must not pass for frames.
  const message = typeof err.message === "string" ? err.message : "";
  const lines = (err.stack.match(/^ +at .*/gm) ?? []).slice(-mostFrames);
  return lines.filter((line) => !message.includes(line));
}

/** Text from the cluster must not move the cursor, forge a line or reorder one. */
export function printable(text: string): string {
  return text
    .replace(/\p{Cc}/gu, (character) =>
      character === "\n" ? "\\n" : `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`,
    )
    .replace(/[\u2028\u2029\p{Bidi_Control}]/gu, unicodeEscape);
}
