// Checks a build's resources against a cluster: the CRD beside the installed one, and the live objects beside the schema.
import { statusOf } from "../../controller/reconcile/status-draft.js";
import { problemsOf } from "../../controller/view/schema-check.js";
import { conditionOf } from "../../core/conditions.js";
import { messageOf, toError } from "../../core/errors.js";
import { problemOfCut } from "../../core/json-depth.js";
import { groupOf } from "../../core/kind.js";
import type { KubeObject } from "../../core/object.js";
import { CustomResourceDefinition } from "../../kinds/index.js";
import type { AnyResource } from "../../resource/resource.js";
import { anywhere } from "../operator/operator.js";
import { compareCrds } from "./crd-changes.js";
import type { Finding } from "./findings.js";
import type { Survey } from "./survey.js";

export async function checkResource(survey: Survey, resource: AnyResource): Promise<Finding[]> {
  const next = resource.crd(anywhere);
  const { name } = next.metadata;
  const installed = await survey.client.get(CustomResourceDefinition, name);
  const object = {
    apiVersion: next.apiVersion,
    kind: next.kind,
    name,
    ...(survey.cluster && { cluster: survey.cluster }),
  };
  if (!installed) return [{ type: "crd", object, sentence: `The CRD ${name} is new.` }];

  const findings = compareCrds(installed, next).map(({ version, breaking, message }): Finding => {
    const where = version ? `The CRD ${name}, in ${version}` : `The CRD ${name}`;
    return { type: "crd", classes: breaking ? ["breaking"] : [], object, sentence: `${where}: ${message}` };
  });
  // The build's version may be one that the cluster has yet to get.
  const served = installed.spec.versions.filter((each) => each.served);
  const version =
    served.find((each) => resource.apiVersion.endsWith(`/${each.name}`)) ??
    served.find((each) => each.storage) ??
    served[0];
  if (!version) return findings;
  const kind = { apiVersion: `${groupOf(resource)}/${version.name}`, kind: installed.spec.names.kind };
  for await (const live of survey.objects(kind)) {
    const problems = await problemsUnder(resource, live);
    if (problems.length === 0 || isKnown(live, problems)) continue;
    findings.push({
      type: "schema",
      classes: ["breaking"],
      object: survey.refOf(live),
      sentence: "{objects} {breaks|break} the new schema.",
      shape: [...new Set(problems.map((problem) => problem.replace(/:.*|\d+/gs, "")))].join(),
      message: problems.join("; "),
    });
  }
  return findings;
}

async function problemsUnder(
  { schema, convert, apiVersion }: AnyResource,
  live: KubeObject,
): Promise<readonly string[]> {
  if (!schema || problemOfCut(live)) return [];
  let object = live;
  try {
    if (convert && live.apiVersion !== apiVersion)
      object = { ...live, ...(await convert({ ...live }, apiVersion)) };
  } catch (error) {
    return [`its conversion fails: ${messageOf(toError(error))}`];
  }
  return problemsOf(schema, schema.withDefaults(object));
}

/** Whether the running build has said the same of the object already. */
function isKnown(live: KubeObject, problems: readonly string[]): boolean {
  const message = conditionOf(statusOf(live).conditions, "Stalled")?.message;
  return typeof message === "string" && problems.every((problem) => message.includes(problem));
}
