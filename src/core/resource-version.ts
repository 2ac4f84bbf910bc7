/**
 * Orders two versions of one resource. They are decimals of unbounded length, so `Number` would round them.
 * The empty string is older than every version.
 */
export function isOlder(version: string, than: string): boolean {
  return version.length === than.length ? version < than : version.length < than.length;
}

/** Aggregated API servers may hand out versions that have no order. */
export function isOrdered(version: string): boolean {
  return /^[1-9]\d*$/.test(version);
}
