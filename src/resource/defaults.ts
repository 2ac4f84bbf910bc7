/*
 * Fills in the declared defaults that a stored object lacks. The server normally does that, but not if the
 * installed CRD is older than the code, not for a default of null, not after converting between versions, and not
 * for a default that a CRD has no place for.
 *
 * The defaults are read from JSON Schemas, and not from the result of validating. So an object that breaks its
 * schema gets them too. The only other change is to a quantity of a built-in type: its type says string, so one that
 * is stored as a number is read as text, as it would be from a built-in kind.
 */
import { draft, isRecord, jsonEqual, type JsonObject, ownField } from "../core/json.js";
import { quantityMark } from "./keywords.js";
import { typeOfValue, typesOf, unionOf } from "./validator.js";

/** A field's name, or `undefined` for every item of a list or value of a record. */
type Step = string | undefined;

const asText = Symbol("asText");

interface Default {
  readonly path: readonly Step[];
  /** Frozen, with the defaults inside it filled in. It is `asText` where numbers were turned into text. */
  readonly value: unknown;
  /** Whether a server with the code's own CRD would have filled it in. */
  readonly isInCrd: boolean;
}

/** Gives a value with its defaults, or the very same value if it lacks none. It adds those that it used to `used`. */
type Filler = (value: unknown, used: Set<Default>) => unknown;

interface Place {
  readonly path: readonly Step[];
  readonly isInCrd: boolean;
}

/** The defaults of one version's spec. */
export class Defaults {
  readonly #fill: Filler | undefined;
  /** The results for cached objects, so that each state is copied once and keeps one identity. */
  readonly #filled = new WeakMap<object, object>();
  /** The object that each of those results was made from. */
  readonly #stored = new WeakMap<object, object>();

  /** `inCrd` is the spec's schema as the CRD has it, and `declared` are the validator's own forms of it. */
  constructor(inCrd: object, declared: readonly JsonObject[]) {
    const of = (spec: object, isInCrd: boolean) => fillerOf({ properties: { spec } }, { path: [], isInCrd });
    this.#fill = inTurn([of(inCrd, true), ...declared.map((spec) => of(spec, false))]);
  }

  fill<T extends object>(object: T): T {
    if (!this.#fill) return object;
    const filled = (this.#filled.get(object) ?? this.#fill(object, new Set())) as T;
    if (filled === object || !Object.isFrozen(object)) return filled;
    this.#filled.set(object, filled);
    this.#stored.set(filled, object);
    return filled;
  }

  /** The fields of a stored object that the code's own CRD would have filled in, as in `spec.ports[*].protocol`. */
  missedByServer(stored: object): string[] {
    const nameOf = ({ path }: Default) => path.map((step) => (step === undefined ? "[*]" : `.${step}`));
    return this.#usedFor(stored)
      .filter(({ isInCrd }) => isInCrd)
      .map((each) => nameOf(each).join("").slice(1));
  }

  /** Takes the defaults that an object was given back out of an edited copy of it, or of a merge patch to it. */
  strip<T extends object>(edited: T, object: object): T {
    const stored = this.#stored.get(object) ?? object;
    // The last default may lie inside an earlier one, which is recognised only once the last is out.
    return this.#usedFor(stored).reduceRight<unknown>(
      (rest, { path, value }) =>
        value === asText ? withNumbers(rest, stored, path) : without(rest, stored, path, value),
      edited,
    ) as T;
  }

  #usedFor(stored: object): Default[] {
    const used = new Set<Default>();
    this.#fill?.(stored, used);
    return [...used];
  }
}

/** The result is `undefined` for a schema with no default below it, so that such parts are never visited. */
function fillerOf(schema: JsonObject, place: Place): Filler | undefined {
  if (schema[quantityMark]) return quantityFiller(place);
  const parts = Array.isArray(schema.allOf) ? schema.allOf.filter(isRecord) : [];
  return inTurn([
    childrenFiller(schema, place),
    ...parts.map((part) => fillerOf(part, place)),
    unionFiller(unionOf(schema) ?? [], place),
  ]);
}

function quantityFiller({ path }: Place): Filler {
  const own: Default = { path, value: asText, isInCrd: false };
  return (value, used) => {
    if (!isNumeric(value)) return value;
    used.add(own);
    return String(value);
  };
}

/** A webhook gets an integer past 2^53 as a bigint. */
function isNumeric(value: unknown): value is number | bigint {
  return typeof value === "number" || typeof value === "bigint";
}

function inTurn(given: readonly (Filler | undefined)[]): Filler | undefined {
  const fillers = given.filter((each) => each !== undefined);
  if (fillers.length <= 1) return fillers[0];
  return (value, used) => fillers.reduce((result, fill) => fill(result, used), value);
}

function childrenFiller(schema: JsonObject, place: Place): Filler | undefined {
  const below = (child: unknown, step: Step) =>
    isRecord(child) ? slotFiller(child, { ...place, path: [...place.path, step] }) : undefined;
  const properties = isRecord(schema.properties) ? schema.properties : {};
  const fields = Object.entries(properties).flatMap(([name, field]) => {
    const fill = below(field, name);
    return fill ? [[name, fill] as const] : [];
  });
  const fillItem = below(schema.items, undefined);
  const fillOther = below(schema.additionalProperties, undefined);
  if (fields.length === 0 && !fillItem && !fillOther) return undefined;

  return (value, used) => {
    if (Array.isArray(value)) {
      const items: unknown[] = fillItem ? value.map((item) => fillItem(item, used)) : value;
      return items.every((item, at) => item === value[at]) ? (value as unknown[]) : Object.freeze(items);
    }
    if (!isRecord(value)) return value;
    const changes: [string, unknown][] = [];
    const visit = (name: string, fill: Filler) => {
      const before = ownField(value, name);
      const after = fill(before, used);
      if (after !== before) changes.push([name, after]);
    };
    for (const [name, fill] of fields) visit(name, fill);
    if (fillOther)
      for (const name of Object.keys(value)) if (!Object.hasOwn(properties, name)) visit(name, fillOther);
    return changes.length === 0 ? value : Object.freeze({ ...value, ...Object.fromEntries(changes) });
  };
}

/** Fills one field or item, which may be absent itself. */
function slotFiller(schema: JsonObject, place: Place): Filler | undefined {
  const fillInside = fillerOf(schema, place);
  const declared = defaultOf(schema);
  if (declared === undefined) return fillInside;
  const given = frozen(draft(declared));
  const value = fillInside ? fillInside(given, new Set()) : given;
  // To the server, a default of null is no default.
  const own: Default = { path: place.path, value, isInCrd: place.isInCrd && value !== null };
  // The server also takes a null for an absent value, where null is not allowed.
  const replacesNull = own.isInCrd && schema.nullable !== true;
  return (present, used) => {
    if (present !== undefined && !(present === null && replacesNull))
      return fillInside ? fillInside(present, used) : present;
    used.add(own);
    return value;
  };
}

function defaultOf(schema: JsonObject): unknown {
  if (schema.default !== undefined) return schema.default;
  const parts = [schema.allOf, unionOf(schema)].flat().filter(isRecord);
  return parts.map(defaultOf).find((value) => value !== undefined);
}

/** A value gets the defaults of the first member that it looks like, as validators take the first that fits. */
function unionFiller(members: readonly JsonObject[], place: Place): Filler | undefined {
  const fillers = members.map((member) => fillerOf(member, place));
  if (!fillers.some(Boolean)) return undefined;
  return (value, used) => {
    const fill = fillers[members.findIndex((member) => looksLike(member, value))];
    return fill ? fill(value, used) : value;
  };
}

/** Checks only what tells the members of a union apart: the type, the literal fields and which fields there are. */
function looksLike(member: JsonObject, value: unknown): boolean {
  const nested = unionOf(member);
  if (nested) return nested.some((each) => looksLike(each, value));
  const types = typesOf(member);
  if (types.length > 0 && !types.includes(typeOfValue(value))) return false;
  if (!isRecord(value)) return true;
  const properties = isRecord(member.properties) ? member.properties : {};
  const required: unknown[] = Array.isArray(member.required) ? member.required : [];
  const isForeign = (name: string) => !Object.hasOwn(properties, name);
  if (member.additionalProperties === false && Object.keys(value).some(isForeign)) return false;
  return Object.entries(properties).every(([name, field]) => {
    if (!isRecord(field)) return true;
    const present = ownField(value, name);
    if (present === undefined) return !required.includes(name) || defaultOf(field) !== undefined;
    const choices = "const" in field ? [field.const] : field.enum;
    return !Array.isArray(choices) || choices.some((choice) => jsonEqual(choice, present));
  });
}

/** A copy of `edited` without each field at `path` that holds `value` and that `stored` lacks. */
function without(edited: unknown, stored: unknown, path: readonly Step[], value: unknown): unknown {
  const [step, ...rest] = path;
  if (Array.isArray(edited)) {
    if (step !== undefined || rest.length === 0) return edited;
    return edited.map((item, at) =>
      without(item, Array.isArray(stored) ? stored[at] : undefined, rest, value),
    );
  }
  if (!isRecord(edited)) return edited;
  const fields = Object.entries(edited).flatMap(([name, field]): [string, unknown][] => {
    if (step !== undefined && step !== name) return [[name, field]];
    const before = isRecord(stored) ? ownField(stored, name) : undefined;
    if (rest.length > 0) return [[name, without(field, before, rest, value)]];
    return before === undefined && step !== undefined && jsonEqual(field, value) ? [] : [[name, field]];
  });
  return Object.fromEntries(fields);
}

/** A copy of `edited` in which each quantity at `path` that still spells the number in `stored` is that number. */
function withNumbers(edited: unknown, stored: unknown, path: readonly Step[]): unknown {
  if (path.length === 0) return isNumeric(stored) && edited === String(stored) ? stored : edited;
  const [step, ...rest] = path;
  if (Array.isArray(edited) && Array.isArray(stored))
    return edited.map((item, at) => withNumbers(item, stored[at], rest));
  if (!isRecord(edited) || !isRecord(stored)) return edited;
  const fields = Object.entries(edited).map(([name, field]) => [
    name,
    step === undefined || step === name ? withNumbers(field, ownField(stored, name), rest) : field,
  ]);
  return Object.fromEntries(fields);
}

function frozen(value: unknown): unknown {
  if (typeof value === "object" && value !== null) Object.values(value).forEach(frozen);
  return Object.freeze(value);
}
