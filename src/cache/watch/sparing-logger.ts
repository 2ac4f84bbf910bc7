import type { Clock } from "../../core/clock.js";
import type { LogFields, Logger, LogMethod } from "../../core/logger.js";

const quietMs = 60_000;

/**
 * A logger for many watches that fail and recover together, as those of single objects do in an outage. It writes
 * one line of information and one warning a minute, each with the number of those that it has left out before it.
 */
export function sparingLogger(log: Logger, clock: Clock): Logger {
  const sparing = (level: "info" | "warn"): LogMethod => {
    let [loggedAt, leftOut] = [-Infinity, 0];
    return (first: LogFields | string, message = "") => {
      if (clock.now() - loggedAt < quietMs) {
        leftOut++;
        return;
      }
      const [fields, text] = typeof first === "string" ? [{}, first] : [first, String(message)];
      log[level](leftOut > 0 ? { ...fields, leftOut } : fields, text);
      [loggedAt, leftOut] = [clock.now(), 0];
    };
  };
  return {
    debug: log.debug.bind(log),
    info: sparing("info"),
    warn: sparing("warn"),
    error: log.error.bind(log),
    child: (fields) => log.child(fields),
  };
}
