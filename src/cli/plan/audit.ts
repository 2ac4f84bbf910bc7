// The checks that need no run, made in the home cluster and in each member: CRDs, live objects, and what is abandoned.
import type { Member } from "../../cluster/member.js";
import type { Definition } from "../../controller/define/definition.js";
import { abortable } from "../../core/async.js";
import { KindNotServedError, toError } from "../../core/errors.js";
import { groupKindOf, type Kind } from "../../core/kind.js";
import { objectRefOf } from "../../core/refs.js";
import { CustomResourceDefinition } from "../../kinds/index.js";
import type { Manager } from "../../manager/manager.js";
import type { ManagerOptions } from "../../manager/options.js";
import { maskKubeconfigs } from "../../telemetry/mask-secrets.js";
import { counted } from "../counted.js";
import type { Operator } from "../operator/operator.js";
import { Abandonment } from "./abandoned.js";
import { isDenied } from "./denials.js";
import type { Finding } from "./findings.js";
import { unchecked, unreachable } from "./obstacles.js";
import { checkResource } from "./resources.js";
import { Survey } from "./survey.js";

interface Subject {
  readonly operator: Operator;
  readonly manager: Manager;
  readonly options: ManagerOptions;
  readonly definitions: readonly Definition[];
  readonly written: ReadonlySet<string>;
}

/** How many kinds are listed at once in a cluster, and how many members are looked into at once. */
const atOnce = 8;
const nameLabel = "app.kubernetes.io/name";

export async function audit(subject: Subject, signal: AbortSignal): Promise<Finding[]> {
  const { manager, options } = subject;
  const { fleet } = manager;
  const homeName = await fleet?.homeName(signal).catch(() => undefined);
  const home = await Survey.open(manager.cache, undefined, options.namespace).catch(toError);
  if (home instanceof Error) return [unchecked("The watched namespaces could not be found out.", home)];
  const dropped = await droppedKinds(home, subject.operator);
  const ownKinds = [...subject.operator.resources, ...dropped.kinds];
  const abandonment = new Abandonment({ ...subject, ownKinds, homeName });
  const inMember = async (member: Member): Promise<Finding[]> => {
    let release: (() => Promise<void>) | undefined;
    try {
      const connection = member.connect({});
      ({ release } = connection);
      const { cache, usable } = connection.link;
      const survey = await abortable(Survey.open(cache, member.id, options.fleet?.namespace), usable);
      return await abortable(auditCluster(survey, subject, abandonment, []), usable);
    } catch (error) {
      return [unreachable(member.id, toError(error))];
    } finally {
      await release?.();
    }
  };
  const inMembers = await inBatches(fleet?.members ?? [], inMember);
  return [
    ...(await home.absentNamespaces()).map((name) => unchecked(`The namespace ${name} does not exist.`)),
    ...dropped.findings,
    ...inMembers,
    ...(await auditCluster(home, subject, abandonment, dropped.kinds)),
  ];
}

/** A failed connection quotes its address, which comes from a Secret. */
export function withoutKubeconfigs({ fleet }: Manager, finding: Finding): Finding {
  const { message } = finding;
  return message && fleet ? { ...finding, message: maskKubeconfigs(fleet.members, message) } : finding;
}

async function auditCluster(
  survey: Survey,
  { operator, definitions }: Subject,
  abandonment: Abandonment,
  dropped: readonly Kind[],
) {
  const isMember = survey.cluster !== undefined;
  const where = isMember ? ` in the cluster ${survey.cluster}` : "";
  const usedIn = (inMembers: boolean) =>
    definitions.flatMap(({ runsIn, subject, related, away }) =>
      (runsIn === "fleet") === inMembers ? [subject, ...related] : away,
    );
  const isUsed = (kind: Kind, inMembers: boolean) =>
    usedIn(inMembers).some((entry) => groupKindOf(entry.kind) === groupKindOf(kind));
  const resources = operator.resources.filter(
    (each) => isUsed(each, isMember) || (!isMember && !isUsed(each, true)),
  );
  const subjects = definitions
    .filter(({ runsIn }) => (runsIn === "fleet") === isMember)
    .map(({ subject }) => subject.kind);
  const served = onePerKind((await survey.client.discovery.all()).resources);
  const asServed = (kinds: readonly Kind[]) =>
    served.filter((each) => kinds.some((kind) => groupKindOf(kind) === groupKindOf(each)));

  // A member's account may be older than this build, or made by hand.
  const attempt = (what: string, work: Promise<Finding[]>) =>
    work.catch((error: unknown): Finding[] => {
      const finding = unchecked(`${what}${where} could not be checked.`, toError(error), survey.cluster);
      return [isMember && isDenied(error) ? { ...finding, type: "unforeseen" } : finding];
    });
  const denied: string[] = [];
  const childrenOf = (kind: Kind) =>
    abandonment.children(survey, kind).catch((error: unknown) => {
      if (!isDenied(error) && !(error instanceof KindNotServedError)) throw error;
      if (isDenied(error)) denied.push(groupKindOf(kind));
      return [];
    });
  const mayBeChildren = served.filter(
    ({ verbs, kind }) => verbs.includes("list") && verbs.includes("patch") && kind !== "Event",
  );
  const findings = [
    ...(await inBatches(resources, (each) =>
      attempt(`The CRD and the objects of ${groupKindOf(each)}`, checkResource(survey, each)),
    )),
    ...(await inBatches(mayBeChildren, (kind) =>
      attempt(`The children of the kind ${groupKindOf(kind)}`, childrenOf(kind)),
    )),
    ...(await inBatches(asServed([...subjects, ...resources, ...dropped]), (kind) =>
      attempt(`The finalizers of the kind ${groupKindOf(kind)}`, abandonment.finalizers(survey, kind)),
    )),
  ];
  // A member's account is meant to list only the kinds that the operator uses, and it made no children of any other.
  if (denied.length === 0 || isMember) return findings;
  const sentence = `${counted(denied.length, "kind")} may not be listed, so abandoned children of those are not found.`;
  return [...findings, { type: "unforeseen", sentence, message: denied.sort().join(", ") } as const];
}

/** The CRDs that this operator's manifests installed, and that this build lacks. */
async function droppedKinds({ client }: Survey, { name, resources }: Operator) {
  const labelled = await client
    .list(CustomResourceDefinition, { labels: nameLabel, managedFields: false })
    .catch((error: unknown) => {
      // The check of each resource reports that.
      if (isDenied(error)) return [];
      throw error;
    });
  const kindOf = ({ spec }: (typeof labelled)[number]) => ({
    apiVersion: `${spec.group}/${spec.versions[0]?.name ?? ""}`,
    kind: spec.names.kind,
  });
  const isExported = (kind: Kind) => resources.some((each) => groupKindOf(each) === groupKindOf(kind));
  // A Helm release has a name of its own, which the CRDs that stay show.
  const names = [
    name,
    ...labelled.filter((crd) => isExported(kindOf(crd))).map(({ metadata }) => metadata.labels?.[nameLabel]),
  ];
  const crds = labelled
    .filter((crd) => names.includes(crd.metadata.labels?.[nameLabel]) && !isExported(kindOf(crd)))
    .map((crd) => ({ object: objectRefOf(crd), kind: kindOf(crd) }));
  const findings = crds.map(({ object }): Finding => ({
    type: "abandoned",
    classes: ["breaking"],
    object,
    sentence: `The CRD ${object.name} is installed for this operator, and this build does not export its resource.`,
  }));
  return { kinds: crds.map(({ kind }) => kind), findings };
}

function onePerKind<T extends Kind>(kinds: readonly T[]): T[] {
  return [...new Map(kinds.toReversed().map((kind) => [groupKindOf(kind), kind])).values()];
}

async function inBatches<T>(items: readonly T[], work: (item: T) => Promise<Finding[]>): Promise<Finding[]> {
  const left = [...items];
  const results: Finding[][] = [];
  const worker = async () => {
    for (let item; (item = left.shift());) results.push(await work(item));
  };
  await Promise.all(Array.from({ length: atOnce }, worker));
  return results.flat();
}
