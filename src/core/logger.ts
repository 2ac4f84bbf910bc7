import { ignore } from "./async.js";

/** The fields of a log line, by name. */
export type LogFields = Readonly<Record<string, unknown>>;

/** A function that takes `(message)` or `(fields, message)`. An error goes in the field `err`. */
export interface LogMethod {
  (message: string): void;
  /** An error goes in the field `err`. */
  (fields: LogFields, message: string): void;
}

/** Where keelson writes its log. A pino logger fits as it is. */
export interface Logger {
  /** Logs a detail that is usually hidden. */
  readonly debug: LogMethod;
  /** Logs an ordinary event. */
  readonly info: LogMethod;
  /** Logs something that may need attention. */
  readonly warn: LogMethod;
  /** Logs a failure. */
  readonly error: LogMethod;
  /** Gives a logger that adds these fields to each line. */
  child(fields: LogFields): Logger;
}

export const silence: Logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: ignore,
  child: () => silence,
};
