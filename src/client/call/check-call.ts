import type { JsonObject } from "../../core/json.js";
import { checkBoolean, checkOptions } from "../../core/options.js";

const flags = ["metadataOnly", "bookmarks", "sendInitialEvents", "dryRun", "force", "stream", "fresh"];

/** Refuses unknown options, and flags that are not booleans: `force: "false"` would otherwise force. */
export function checkCall(where: string, options: object, known: readonly string[]): void {
  checkOptions(where, options, known);
  for (const name of flags) checkBoolean(where, name, (options as JsonObject)[name]);
}
