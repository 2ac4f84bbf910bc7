import { isRecord, ownField } from "../core/json.js";
import { ConfigError } from "./config.js";

/** Finds `file:line:column` for a member of a parsed map or list. */
export type Locate = (parent: object, key: string | number) => string | undefined;

const base64 = /^[A-Za-z0-9+/]*={0,2}$/;

/**
 * A value from outside that knows where it was written. Its readers check types as Go's decoder does:
 * `null` is absent, keys are case-sensitive, and nothing is coerced. No error quotes the value.
 */
export class Field {
  readonly value: unknown;
  readonly place: string;
  readonly #path: string;
  readonly #locate: Locate | undefined;

  constructor(value: unknown, place: string, locate?: Locate, path = "") {
    this.value = value ?? undefined;
    this.place = place;
    this.#locate = locate;
    this.#path = path;
  }

  /** The place and the path, to begin a sentence with. */
  get label(): string {
    return `${this.place}: ${this.#path || "the top level"}`;
  }

  fail(problem: string): never {
    throw new ConfigError(`${this.label} ${problem}`);
  }

  /** Puts this field's place in front of a failure to use its value. */
  async blame<T>(use: () => T | Promise<T>): Promise<T> {
    try {
      return await use();
    } catch (error) {
      if (error instanceof ConfigError) this.fail(`cannot be used. ${error.message}`);
      throw error;
    }
  }

  get(key: string): Field {
    return this.#member(key, ownField(this.#map(), key), this.#path ? `${this.#path}.${key}` : key);
  }

  entries(): [string, Field][] {
    return Object.keys(this.#map() ?? {}).map((key) => [key, this.get(key)]);
  }

  items(): Field[] {
    if (this.value === undefined) return [];
    if (!Array.isArray(this.value)) this.#mistyped("a list", 'Begin each item with "- ".');
    return this.value.map((item, at) => this.#member(at, item, `${this.#path}[${at}]`));
  }

  /** Empty text is absent too. */
  text(): string | undefined {
    if (this.value === undefined || typeof this.value === "string") return this.value || undefined;
    return this.#mistyped("text", "Put the value in quotes.");
  }

  texts(): string[] {
    return this.items().map((item) => item.text() ?? "");
  }

  flag(): true | undefined {
    if (this.value === undefined || typeof this.value === "boolean") return this.value || undefined;
    return this.#mistyped("true or false", "Write one of them, without quotes.");
  }

  /** Decodes base64, which may be broken into lines. */
  data(): string | undefined {
    const text = this.text()?.replace(/[\r\n]/g, "");
    if (!text) return undefined;
    if (text.length % 4 === 0 && base64.test(text)) return Buffer.from(text, "base64").toString();
    return this.fail("is not base64. Encode the whole file on one line, as `base64 -w0 FILE` does.");
  }

  #map(): Record<string, unknown> | undefined {
    if (this.value === undefined || isRecord(this.value)) return this.value;
    return this.#mistyped("a map", 'Write "key: value" lines, and check their indentation.');
  }

  #member(key: string | number, value: unknown, path: string): Field {
    const place = typeof this.value === "object" && this.value ? this.#locate?.(this.value, key) : undefined;
    return new Field(value, place ?? this.place, this.#locate, path);
  }

  #mistyped(expected: string, remedy: string): never {
    const names: Partial<Record<string, string>> = { string: "text", object: "a map" };
    const type = typeof this.value;
    const actual = Array.isArray(this.value) ? "a list" : (names[type] ?? `a ${type}`);
    return this.fail(`must be ${expected}, but is ${actual}. ${remedy}`);
  }
}
