import type { LogFields, Logger, LogMethod } from "./logger.js";
import { type Masker, maskFields } from "./secrets.js";

/**
 * A logger that masks its messages and fields, whenever there is a masker at the time of the call. It inherits from
 * the given one, so that a user's own logger keeps its other members.
 */
export function maskedLogger(logger: Logger, currentMasker: () => Masker | undefined): Logger {
  const masked = (values: unknown[]) => {
    const mask = currentMasker();
    return mask ? values.map((value) => maskFields(mask, value)) : values;
  };
  const method =
    (level: Exclude<keyof Logger, "child">): LogMethod =>
    (...values: unknown[]) =>
      void Reflect.apply(logger[level], logger, masked(values));
  const own: Logger = {
    debug: method("debug"),
    info: method("info"),
    warn: method("warn"),
    error: method("error"),
    child: (...values: unknown[]) =>
      maskedLogger(logger.child(...(masked(values) as [LogFields])), currentMasker),
  };
  return Object.setPrototypeOf(own, logger) as Logger;
}
