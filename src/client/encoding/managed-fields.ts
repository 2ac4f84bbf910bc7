import { isRecord, type JsonObject } from "../../core/json.js";
import { parseObject } from "./body.js";

/**
 * The field as the server writes it. Its value holds no other list, so it ends at the first bare `]`. A bare backslash
 * ends the attempt too, or broken JSON could make every attempt run to the end of the text.
 */
const fieldPattern = /"managedFields":\[(?:[^"[\]\\]|"[^"\\]*(?:\\.[^"\\]*)*")*\]/g;

/**
 * Parses a page or a watch event without its objects' `managedFields`, which would take near half the time.
 * Each cut leaves a mark. Unless every mark turns up in an object's own metadata, some cut hit a user's data,
 * and the text is parsed whole instead. So the result may still have managedFields, but never lacks anything else.
 */
export function parseWithoutManagedFields(text: string): JsonObject | undefined {
  const { shortened, cuts } = cut(text);
  const parsed = parseObject(shortened);
  const objects: unknown[] = Array.isArray(parsed?.items) ? parsed.items : [parsed?.object];
  let marks = 0;
  for (const object of objects) {
    if (!isRecord(object) || !isRecord(object.metadata) || object.metadata.managedFields !== 0) continue;
    const { managedFields, ...metadata } = object.metadata;
    object.metadata = metadata;
    marks++;
  }
  return marks === cuts ? parsed : parseObject(text);
}

function cut(text: string): { shortened: string; cuts: number } {
  let cuts = 0;
  try {
    const shortened = text.replace(fieldPattern, () => {
      cuts++;
      return '"managedFields":0';
    });
    return { shortened, cuts };
  } catch {
    // Megabytes of them can overflow the matcher's stack.
    return { shortened: text, cuts: 0 };
  }
}
