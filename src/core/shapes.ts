type Primitive = string | number | boolean | bigint | null | undefined;

// Each of these leaves `unknown` alone: mapping over it would give `{}`.

export type DeepReadonly<T> = unknown extends T
  ? T
  : T extends Primitive
    ? T
    : { readonly [Field in keyof T]: DeepReadonly<T[Field]> };

/**
 * `T` with every field writable, at any depth.
 * @shown { -readonly [Field in keyof T]: Draft<T[Field]> }
 */
export type Draft<T> = unknown extends T
  ? T
  : T extends Primitive
    ? T
    : { -readonly [Field in keyof T]: Draft<T[Field]> };

/** `T` with every field optional, at any depth. */
export type DeepPartial<T> = unknown extends T
  ? T
  : T extends Primitive
    ? T
    : T extends readonly (infer Item)[]
      ? readonly DeepPartial<Item>[]
      : { readonly [Field in keyof T]?: DeepPartial<T[Field]> | undefined };

/** A JSON merge patch for `T`: `null` removes a field, and a list is replaced whole. */
export type MergePatch<T> = unknown extends T
  ? T
  : T extends Primitive | readonly unknown[]
    ? DeepReadonly<T>
    : { readonly [Field in keyof T]?: MergePatch<T[Field]> | null | undefined };
