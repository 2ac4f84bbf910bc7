import { ignore } from "../core/async.js";
import type { Logger } from "../core/logger.js";
import { unicodeEscape } from "../core/json-encoding.js";
import { loadPino } from "./load-pino.cjs";
import { formatForTerminal } from "./terminal-format.js";

const levels = ["debug", "info", "warn", "error", "silent"];
const formats = ["text", "json"];

/**
 * Logs to standard error: readable lines on a terminal, JSON lines otherwise.
 * KEELSON_LOG sets the level, and KEELSON_LOG_FORMAT (`text` or `json`) the form. The arguments are for when
 * they do not.
 */
export function defaultLogger(usualLevel = "info", isUsuallyText = process.stderr.isTTY): Logger {
  const { KEELSON_LOG: level = "", KEELSON_LOG_FORMAT: format = "" } = process.env;
  const { stderr } = process;
  const readable = formats.includes(format) ? format === "text" : isUsuallyText;
  const colour = stderr.isTTY && stderr.hasColors();
  const pino = loadPino();
  const logger = pino(
    {
      level: levels.includes(level) ? level : usualLevel,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { err: describeError },
    },
    { write: (line) => write(readable ? formatForTerminal(line, colour) : escapeForJson(line)) },
  );
  const checkSetting = (name: string, value: string, known: string[]) => {
    if (value && !known.includes(value))
      logger.warn(`${name} is "${value}". Use one of: ${known.join(", ")}.`);
  };
  checkSetting("KEELSON_LOG", level, levels);
  checkSetting("KEELSON_LOG_FORMAT", format, formats);
  return logger;
}

/** A pipe whose reader has gone must not end the process. The stream emits its error after the callback. */
function write(text: string): void {
  const { stderr } = process;
  stderr.write(text, (error) => {
    if (error && stderr.listenerCount("error") === 0) stderr.once("error", ignore);
  });
}

/** JSON leaves these control characters as they are, and JSON logs reach terminals too. */
function escapeForJson(line: string): string {
  return line.replace(/[\x7f-\x9f\u2028\u2029\p{Bidi_Control}]/gu, unicodeEscape);
}

/** Leaves out an error's other fields: HTTP libraries hang whole requests there, credentials included. */
function describeError(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  const { type, message, stack } = loadPino().stdSerializers.err(error);
  // pino appends the cause's message, which keelson's own errors quote already.
  const { cause } = error;
  const quotesCause = cause instanceof Error && error.message.endsWith(cause.message);
  return { type, message: quotesCause ? message.replace(`: ${cause.message}`, "") : message, stack };
}
