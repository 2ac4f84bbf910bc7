// What must be in place before an operator's manifests are applied, and is not among them.
import type { Definition } from "../../controller/define/definition.js";
import type { Manifest } from "../../manager/rbac.js";
import { say } from "../exit.js";
import { worksInMembers } from "../operator/needs.js";

/** Names the namespaces that objects go into, other than the installation's own. One that is absent fails the install. */
export function sayNamespaces(objects: readonly Manifest[], own: string): void {
  const names = new Set(objects.flatMap(({ metadata }) => metadata.namespace ?? []));
  names.delete(own);
  const others = [...names].filter((name) => name !== "default" && name !== "kube-system").sort();
  if (others.length > 0) say(`note: these namespaces must exist first: ${others.join(", ")}.`);
}

/** A member's rights follow from the code, and nothing that is installed at home updates them. */
export function sayMembers(definitions: readonly Definition[]): void {
  if (!definitions.some(worksInMembers)) return;
  say(
    'note: before each install or upgrade, apply this build\'s "keelson manifests --member" in every member cluster.',
  );
}
