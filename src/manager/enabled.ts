import type { Controller } from "../controller/define/definition.js";
import { UsageError } from "../core/errors.js";

/** The first entry that names a controller decides, wherever `*` stands. */
export function isEnabled({ name, definition }: Controller, enabled: readonly string[] = ["*"]): boolean {
  const naming = enabled.find((entry) => entry === name || entry === `-${name}`);
  if (naming !== undefined) return naming === name;
  return enabled.includes("*") && (definition.enabledByDefault ?? true);
}

/** A misspelt `-name` would leave running the very controller that was to be off. */
export function checkEnabled(names: readonly string[], enabled: readonly string[] = []): void {
  const unknown = enabled.find((entry) => entry !== "*" && !names.includes(entry.replace(/^-/, "")));
  if (unknown === undefined) return;
  throw new UsageError(
    `enabled: "${unknown}" names no controller. The controllers are: ${names.join(", ") || "none"}.`,
  );
}
