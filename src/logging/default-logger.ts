import { pino } from "pino";
import type { Logger } from "../core/logger.js";
import { formatForTerminal } from "./terminal-format.js";

const levels = ["debug", "info", "warn", "error", "silent"];

/**
 * Logs to standard error: readable lines on a terminal, JSON lines otherwise.
 * KEELSON_LOG sets the level, and KEELSON_LOG_FORMAT (`text` or `json`) the form.
 */
export function defaultLogger(): Logger {
  const { KEELSON_LOG: level = "info", KEELSON_LOG_FORMAT: format } = process.env;
  const { stderr } = process;
  const readable = format ? format === "text" : stderr.isTTY;
  const colour = stderr.isTTY && stderr.hasColors();
  const logger = pino(
    {
      level: levels.includes(level) ? level : "info",
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { err: describeError },
    },
    { write: (line) => stderr.write(readable ? formatForTerminal(line, colour) : line) },
  );
  if (!levels.includes(level)) logger.warn(`KEELSON_LOG is "${level}". Use one of: ${levels.join(", ")}.`);
  return logger;
}

/** Leaves out an error's other fields: HTTP libraries hang whole requests there, credentials included. */
function describeError(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  const { type, message, stack } = pino.stdSerializers.err(error);
  return { type, message, stack };
}
