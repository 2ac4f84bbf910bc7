import type { Logger } from "../../core/logger.js";

const remembered = 1000;
const warningPattern = /(?:^|,)\s*299 \S+ "((?:[^"\\]|\\.)*)"/g;

/** Logs each of the server's warnings once. */
export class Warnings {
  readonly #logger: Logger;
  readonly #seen = new Set<string>();

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  report(header: string, request: string, redact: (text: string) => string): void {
    for (const [, quoted = ""] of header.matchAll(warningPattern)) {
      // Node reads headers as Latin-1, and the server writes UTF-8.
      const text = redact(Buffer.from(quoted.replace(/\\(.)/g, "$1"), "latin1").toString());
      if (!this.#seen.delete(text)) this.#logger.warn({ request }, `The API server warns: ${text}`);
      this.#seen.add(text);
      for (const oldest of this.#seen) {
        if (this.#seen.size <= remembered) break;
        this.#seen.delete(oldest);
      }
    }
  }
}
