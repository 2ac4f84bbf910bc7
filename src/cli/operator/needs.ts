import type { Definition } from "../../controller/define/definition.js";
import { UsageError } from "../../core/errors.js";
import { groupKindOf } from "../../core/kind.js";
import type { Account, Needs } from "../../manager/grants.js";
import { declaredNeeds } from "../../manager/needs.js";
import type { ManagerOptions } from "../../manager/options.js";
import { isResource } from "../../resource/define-resource.js";
import { say } from "../exit.js";
import { addTo, type Operator } from "./operator.js";

/** What an operator's module declares. It warns of a resource whose CRD would be missing. */
export async function needsOf(operator: Operator, options: ManagerOptions, account: Account): Promise<Needs> {
  const { permissions } = operator;
  const { controllers, ...needs } = await declaredNeeds({ account, options, permissions }, (manager) =>
    addTo(manager, operator),
  );
  const abroad = needs.definitions.find(worksInMembers);
  if (abroad && !options.fleet) {
    throw new UsageError(
      `Controller "${abroad.name}" works in other clusters, but the module names none. ` +
        'Write "export const managerOptions = { fleet: { secrets: { labels } } }", or give it another source.',
    );
  }
  for (const { kind } of controllers.map(({ definition }) => definition.subject)) {
    if (isResource(kind) && !operator.resources.some((each) => groupKindOf(each) === groupKindOf(kind)))
      say(`warning: the module does not export ${kind.kind}, so its CRD is left out.`);
  }
  return needs;
}

export function worksInMembers({ runsIn, away }: Definition): boolean {
  return runsIn === "fleet" || away.length > 0;
}
