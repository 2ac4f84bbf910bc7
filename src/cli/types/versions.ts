const pattern = /^v(\d+)(?:(alpha|beta)(\d+))?$/;

/** Kubernetes' own order of preference: stable before beta before alpha, then newer first, then the rest by name. */
export function byPreference(a: string, b: string): number {
  const [left, right] = [rank(a), rank(b)];
  const difference = left.map((part, at) => (right[at] ?? 0) - part).find((part) => part !== 0);
  return difference ?? Number(a > b) - Number(a < b);
}

function rank(version: string): number[] {
  const match = pattern.exec(version);
  if (!match) return [0, 0, 0];
  const [, major, stage, minor = "0"] = match;
  return [stage === "alpha" ? 1 : stage === "beta" ? 2 : 3, Number(major), Number(minor)];
}
