// Builds zod schemas from the table of parts. None checks more than the server does, because keelson validates a
// spec when it reads it, and must not refuse what the server has accepted.
import * as z from "zod";
import { UsageError } from "../core/errors.js";
import { quantityMark } from "../resource/keywords.js";
import type { Field } from "../schemas/field.js";
import { type PartName, parts } from "../schemas/parts.generated.js";

type Exactly<T> = z.ZodType<T, T>;

type ShapeOf<T> = {
  [Name in keyof T]-?: undefined extends T[Name]
    ? z.ZodOptional<Exactly<Exclude<T[Name], undefined>>>
    : Exactly<T[Name]>;
};

/** The schema of a part of a built-in kind. It has exactly the part's type, and can be cut and extended. */
export interface PartSchema<T>
  extends z.ZodType<T, T>, Pick<z.ZodObject<ShapeOf<T>>, "shape" | "pick" | "omit" | "extend" | "partial"> {}

const built = new Map<string, z.ZodType>();

export function part(name: PartName): z.ZodType {
  if (built.size === 0) checkVersion();
  const schema = built.get(name) ?? schemaOf(parts[name]);
  built.set(name, schema);
  return schema;
}

/** package.json accepts any zod, so that npm installs keelson beside an older one that the project uses elsewhere. */
function checkVersion(): void {
  if ("jsonSchema" in ((z.string() as Partial<z.ZodType>)["~standard"] ?? {})) return;
  throw new UsageError("keelson/zod needs zod 4.2 or later. Run: npm install zod@4");
}

function schemaOf({ $ref, nullable, default: usual, ...field }: Field): z.ZodType {
  const isPlainReference = $ref !== undefined && Object.keys(field).length === 0;
  let schema = isPlainReference
    ? part($ref as PartName)
    : described({ ...($ref && parts[$ref as PartName]), ...field });
  if (nullable) schema = schema.nullable();
  return usual === undefined ? schema : schema.default(usual);
}

/** Passes on to the CRD, as metadata, what zod has no words for. */
function described(field: Field): z.ZodType {
  const notes = Object.entries(field).filter(
    ([keyword, value]) => keyword.startsWith("x-") || keyword === "format" || value === "integer",
  );
  const schema = bare(field);
  return notes.length > 0 ? schema.register(z.globalRegistry, Object.fromEntries(notes)) : schema;
}

function bare(field: Field): z.ZodType {
  switch (field.type) {
    case "object":
      return field.additionalProperties
        ? z.record(z.string(), schemaOf(field.additionalProperties))
        : lazyObject(field);
    case "array":
      return z.array(schemaOf(field.items ?? {}));
    case "string":
      if (field.enum) return z.enum(field.enum);
      return field.pattern ? z.string().regex(new RegExp(field.pattern), notQuantity) : z.string();
    case "integer":
      return z.number().refine(isWhole, "Invalid input: expected a whole number");
    case "number":
      return z.number();
    case "boolean":
      return z.boolean();
    default:
      if (!field.anyOf) return z.unknown();
      return field[quantityMark]
        ? z.union(field.anyOf.map(schemaOf), notQuantity).overwrite(asText)
        : z.union(field.anyOf.map(schemaOf));
  }
}

const notQuantity = "Invalid input: expected a quantity, such as 250m or 2Gi";
const asText = (value: unknown) => (typeof value === "number" ? String(value) : value);

/** `z.int()` refuses an int64 past 2^53. The server takes that, and also a number within a rounding error of a whole one. */
function isWhole(value: number): boolean {
  return Math.abs(value - Math.round(value)) <= Math.abs(value) * 1e-8;
}

/** An object whose fields are built when it is first used, so that importing one part does not build them all. */
function lazyObject(field: Field): z.ZodType {
  let shape: Record<string, z.ZodType> | undefined;
  const member = ([name, each]: [string, Field]) => {
    const isOptional = !field.required?.includes(name) && each.default === undefined;
    return [name, isOptional ? schemaOf(each).optional() : schemaOf(each)] as const;
  };
  return new z.ZodObject({
    type: "object",
    get shape() {
      return (shape ??= Object.fromEntries(Object.entries(field.properties ?? {}).map(member)));
    },
  });
}
