// The options by which a controller reaches other clusters: `fleet`, `runsIn` and `home`.
import { UsageError } from "../../core/errors.js";
import { checkOptions } from "../../core/options.js";
import { checkPermissions, type Permission } from "../../core/permissions.js";
import { type Declaration, declareAll, type Entries, hasSelectors } from "./declaration.js";

type Away = Pick<Entries, "owns" | "reads"> & { readonly permissions?: readonly Permission[] | undefined };

export interface AwayOptions {
  readonly fleet?: Away | undefined;
  readonly home?: Away | undefined;
}

interface Settings {
  readonly name: string;
  readonly runsIn?: unknown;
  readonly sources?: readonly unknown[] | undefined;
  readonly serviceAccount?: unknown;
}

/** Whether these entries give a controller children in other clusters. */
export function ownsAny(away: readonly Declaration[]): boolean {
  return away.some(({ relation }) => relation === "owns");
}

export function declareAway(settings: Settings, subject: Declaration, { fleet, home }: AwayOptions) {
  const { name, runsIn = "home", sources = [], serviceAccount } = settings;
  const refuse = (problem: string) => new UsageError(`Controller "${name}": ${problem}`);
  if (runsIn !== "home" && runsIn !== "fleet") throw refuse('runsIn must be "home" or "fleet".');
  if (runsIn === "home" && home) throw refuse('home is for runsIn: "fleet". Without that, use reads.');
  if (runsIn === "fleet") {
    if (fleet)
      throw refuse(
        'with runsIn: "fleet", owns and reads are in each cluster already. Move the entries of fleet there.',
      );
    if (sources.length > 0)
      throw refuse(
        'a source cannot say which cluster it means, so runsIn: "fleet" takes none. Use requeueAfter.',
      );
    if (serviceAccount)
      throw refuse('with runsIn: "fleet", each cluster\'s kubeconfig says who it is. Remove serviceAccount.');
  }

  const where = `Controller "${name}", ${fleet ? "fleet" : "home"}`;
  const options = fleet ?? home ?? {};
  checkOptions(where, options, [...(fleet ? ["owns"] : []), "reads", "permissions"]);
  const { permissions: awayPermissions = [], ...entries } = options;
  checkPermissions(where, awayPermissions);
  const away = declareAll(name, entries);
  if (hasSelectors(subject) && ownsAny(away)) {
    throw refuse(
      'children in other clusters need a finalizer, which an object that left the labels or fields of "for" would keep ' +
        "for ever. Remove those selectors, and choose objects in reconcile.",
    );
  }
  return { away, awayPermissions };
}
