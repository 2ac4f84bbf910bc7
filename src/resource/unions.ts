// A CRD gives each field one shape, and allows only checks of values inside anyOf and oneOf. So a union
// becomes one shape that holds the fields of all its members, and beside it each member's checks.
import { jsonEqual, ownField, type JsonObject } from "../core/json.js";
import { fieldError } from "./field-error.js";
import { intOrString, pick, preserveUnknown, type Structural } from "./keywords.js";
import { patternOfChoices } from "./pattern.js";

export interface Member {
  readonly schema: Structural;
  /** Refuses the fields that it does not name. */
  readonly closed: boolean;
}

const valueChecks = (
  "enum format pattern minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf " +
  "minItems maxItems minProperties maxProperties required allOf anyOf oneOf not"
).split(" ");

/** The server applies these to a field whichever member an object is. */
const unconditional = [
  "default",
  "x-kubernetes-validations",
  "x-kubernetes-list-type",
  "x-kubernetes-list-map-keys",
  "x-kubernetes-map-type",
  "x-kubernetes-embedded-resource",
] as const;

export function mergeUnion(
  members: readonly Member[],
  path: string,
  { exclusive, notes }: { exclusive: boolean; notes: JsonObject },
): Structural {
  const schemas = members.map(({ schema }) => schema);
  const isMixed = new Set(schemas.map(({ type }) => type)).size > 1;
  if (isMixed && notes[preserveUnknown] === true) return {};
  const shape = commonShape(notes[intOrString] === true ? schemas.map(asInteger) : schemas, path);
  if (shape[intOrString]) return { ...shape, ...intOrStringChecks(schemas, path) };

  const checks = members.map(({ schema, closed }) => {
    const foreign = Object.keys(shape.properties ?? {}).filter((name) => !ownField(schema.properties, name));
    const refusal = { not: { anyOf: foreign.map((name) => ({ required: [name] })) } };
    return { ...checksOf(schema), ...(closed && foreign.length > 0 && refusal) };
  });
  const isOnlyEnum = checks.every((check) => Object.keys(check).join() === "enum");
  if (isOnlyEnum || checks.some((check) => Object.keys(check).length === 0)) return shape;
  // Members that differ only in types have equal checks, and oneOf would refuse them all.
  const areDistinct = new Set(checks.map((check) => JSON.stringify(check))).size === checks.length;
  return { ...shape, [exclusive && areDistinct ? "oneOf" : "anyOf"]: checks };
}

function asInteger(schema: Structural): Structural {
  return schema.type === "number" ? { ...schema, type: "integer" } : schema;
}

/** What holds for all the members. */
function commonShape(members: readonly Structural[], path: string): Structural {
  const [first = {}] = members;
  if (members.length === 1) return first;
  const agree = (key: string) =>
    members.every((member) => jsonEqual(pick(member, [key]), pick(first, [key])));
  const differing = unconditional.find((key) => !agree(key));
  if (differing) throw notInAllMembers(path, differing);

  // An exclusive flag and its bound mean nothing apart.
  const bounds = [
    ["minimum", "exclusiveMinimum"],
    ["maximum", "exclusiveMaximum"],
  ];
  const split = bounds.filter((pair) => !pair.every(agree)).flat();
  const shared = valueChecks.filter((key) => agree(key) && !split.includes(key));
  const shape: Structural = { ...commonType(members, path), ...pick(first, [...shared, ...unconditional]) };
  const description = members.find((member) => member.description)?.description;
  if (description && shape.type !== "object") shape.description = description;
  if (members.some((member) => member.nullable)) shape.nullable = true;
  if (members.some((member) => member[preserveUnknown])) shape[preserveUnknown] = true;
  if (members.every((member) => member.enum))
    shape.enum = [...new Set(members.flatMap((member) => member.enum))];
  if (shape.type === "array")
    shape.items = commonShape(
      members.flatMap(({ items }) => items ?? []),
      `${path}[*]`,
    );
  return shape.type === "object" ? { ...shape, ...commonFields(members, path) } : shape;
}

function commonType(members: readonly Structural[], path: string): Structural {
  const types = new Set(
    members.flatMap((member) => (member[intOrString] ? ["integer", "string"] : [member.type])),
  );
  const listed = [...types].sort().join(" or ");
  if (types.has(undefined)) return { [preserveUnknown]: true };
  if (types.size === 1) return { type: listed };
  if (listed === "integer or number") return { type: "number" };
  if (listed === "integer or string") return { [intOrString]: true };
  throw fieldError(
    path,
    `may be ${listed}, but the only types that a CRD can mix are integer and string. Choose one type, or give ` +
      `the union the metadata "${preserveUnknown}": true, and it is checked only when it is read.`,
  );
}

function commonFields(members: readonly Structural[], path: string): Structural {
  const values = members.flatMap(({ additionalProperties }) => additionalProperties ?? []);
  const names = new Set(members.flatMap(({ properties }) => Object.keys(properties ?? {})));
  if (values.length > 0) {
    if (names.size > 0)
      throw fieldError(path, "may be a record or have named fields, and a CRD takes only one.");
    return { additionalProperties: commonShape(values, `${path}[*]`) };
  }
  const fields = [...names].map((name) => {
    const versions = members.flatMap(({ properties }) => ownField(properties, name) ?? []);
    const field = commonShape(versions, `${path}.${name}`);
    if ("default" in field && versions.length < members.length)
      throw notInAllMembers(`${path}.${name}`, "default");
    return [name, field] as const;
  });
  const required = [...names].filter((name) => members.every((member) => member.required?.includes(name)));
  return { properties: Object.fromEntries(fields), ...(required.length > 0 && { required }) };
}

function notInAllMembers(path: string, keyword: string): Error {
  return fieldError(
    path,
    `has a "${keyword}" that not all members of its union share, but the server would apply it to all. ` +
      "Give it to all of them, or move the field into an object that only one member has.",
  );
}

/** Checks of numbers pass every string and the other way round, so they can stand side by side. */
function intOrStringChecks(members: readonly Structural[], path: string): Structural {
  if (members.every((member) => member.enum)) return {};
  const side = (isString: boolean): Structural => {
    const checks = members
      .filter(({ type }) => type === undefined || (type === "string") === isString)
      .map((member) => withoutEnum(checksOf(member), path));
    return checks.length > 1 ? { allOf: [{ anyOf: checks }] } : (checks[0] ?? {});
  };
  const [numbers, strings] = [side(false), side(true)];
  const allOf = [...(numbers.allOf ?? []), ...(strings.allOf ?? [])];
  return { ...numbers, ...strings, ...(allOf.length > 0 && { allOf }) };
}

/** An enum or a format would refuse values of the other type. */
function withoutEnum({ enum: values, format, ...checks }: Structural, path: string): Structural {
  if (!values) return checks;
  if (values.every((value) => typeof value === "string")) return { pattern: patternOfChoices(values) };
  if (values.every((value) => typeof value === "number")) {
    return { allOf: [{ anyOf: values.map((value) => ({ minimum: value, maximum: value })) }] };
  }
  throw fieldError(
    path,
    "mixes listed values with open types in a way that a CRD cannot. Simplify the union.",
  );
}

/** All that may stand inside anyOf. Checks of a record's values may not, and are made when reading. */
function checksOf(schema: Structural): Structural {
  const checks = pick(schema, valueChecks);
  const isUseful = (child: Structural) => Object.keys(child).length > 0;
  const items = schema.items && checksOf(schema.items);
  if (items && isUseful(items)) checks.items = items;
  const fields = Object.entries(schema.properties ?? {})
    .map(([name, field]) => [name, checksOf(field)] as const)
    .filter(([, field]) => isUseful(field));
  if (fields.length > 0) checks.properties = Object.fromEntries(fields);
  return checks;
}
