/**
 * How two values of a field are merged. Without a rule, objects are merged field by field and all else is replaced.
 * Where a rule is expected, a string names that of a part.
 */
export interface MergeRule {
  /** The object is replaced whole. */
  readonly atomic?: true;
  readonly fields?: Readonly<Record<string, MergeRule | string>>;
  /** The fields of which the object may have only one. */
  readonly oneOf?: readonly string[];
  /** The fields that identify a list's item, each with its default. A set has none, as each item is its own key. */
  readonly keys?: Readonly<Record<string, string | null>>;
  readonly items?: string;
}
