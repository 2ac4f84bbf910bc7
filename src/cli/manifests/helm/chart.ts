// `keelson manifests --format helm`. The chart is made of the same installation as the plain YAML, with stand-ins for
// the release's name and namespace.
import { join } from "node:path";
import { toError } from "../../../core/errors.js";
import { declaredNeeds } from "../../../manager/needs.js";
import { rbacObjects } from "../../../manager/rbac.js";
import { forShell, say } from "../../exit.js";
import { addTo, type Operator } from "../../operator/operator.js";
import { ownNamespace } from "../certificates.js";
import { type Files, Folder, readText } from "../folder.js";
import { hasLease, type InstallationFlags, installationOf, tagOf } from "../installation.js";
import { sayMembers, sayNamespaces } from "../prerequisites.js";
import { crdTemplate, webhookTemplates } from "./callers.js";
import { certManagerObjects } from "./cert-manager.js";
import { commonRefusals, helpers, noLeaseRefusal } from "./helpers.js";
import { metricsObjects } from "./metrics.js";
import { is, type Source } from "./parts.js";
import { operatorRbac, userRoles } from "./rbac.js";
import { settingsOf } from "./settings.js";
import { checkSize } from "./size.js";
import { Printer, release } from "./template.js";
import { defaultsIn, dependencyKeys, Editable, schemaOf, updateChart, updateValues } from "./values.js";
import { deployment, disruptionBudget, networkPolicy } from "./workload.js";

interface ChartFlags extends InstallationFlags {
  /** `false` leaves them out. */
  readonly crds?: boolean | undefined;
}

const schemaFile = "values.schema.json";

export async function writeChart(out: string, operator: Operator, flags: ChartFlags): Promise<void> {
  const { name } = operator;
  const { templates, chosen, workload } = await templatesFor(operator, flags);
  const editable = async (file: string) => new Editable(join(out, file), await readText(join(out, file)));
  const [chart, values] = [await editable("Chart.yaml"), await editable("values.yaml")];
  const earlier = defaultsIn(await readText(join(out, schemaFile)));
  const textOr = (value: unknown, otherwise: string) => (typeof value === "string" ? value : otherwise);
  // Without --image, the chart keeps the one that it was last given.
  const { repository, tag } = flags.image
    ? partsOf(flags.image)
    : { repository: textOr(earlier("image.repository"), name), tag: textOr(earlier("image.tag"), "") };
  const [version, lastVersion, lastTag] = [tagOf(operator), chart.get("appVersion"), values.get("image.tag")];
  const settings = settingsOf({
    workload: { ...workload, webhookPort: flags.webhookPort },
    // An empty tag stands for the appVersion, and so moves with it.
    image: { repository, tag: tag === (flags.image ? version : lastVersion) ? "" : tag },
    isNamespaced: isNamespaced(flags),
    isSecure: flags.metricsSecure ?? false,
  });

  const schema = schemaOf(settings, [...values.keys, ...dependencyKeys(chart)]);
  const generated = new Map([...templates, [schemaFile, schema]]);
  const files = new Map([
    ["Chart.yaml", chart],
    ["values.yaml", values],
  ]);
  const folder = await Folder.open(out, {
    owner: name,
    subfolder: "templates",
    generated,
    editable: [...files.keys()],
  });
  checkSize(generated);
  updateChart(chart, name, version);
  const overruled = updateValues(values, settings, earlier);
  await folder.write(
    new Map([...files].filter(([, file]) => file.isChanged).map(([path, file]) => [path, String(file)])),
  );

  for (const { path, default: value } of overruled) {
    say(`warning: values.yaml keeps your ${path}, though its default is now ${JSON.stringify(value)}.`);
  }
  if (lastTag && lastVersion !== version && values.get("image.tag") === lastTag) {
    say(
      `warning: appVersion is now ${version}, but image.tag is still ${JSON.stringify(lastTag)}, so the old image would ` +
        "run with the new CRDs and RBAC. Give --image, or change image.tag in values.yaml.",
    );
  }
  sayNamespaces(rbacObjects(chosen.needs.account, chosen.grants), release.namespace);
  sayMembers(chosen.needs.definitions);
  const namespace = flags.namespace ?? ownNamespace(name);
  say(
    `Wrote the chart to ${out}. Install it with:\n\n` +
      `  helm upgrade --install ${name} ${forShell(out)} --namespace ${namespace} --create-namespace`,
  );
}

/** A release's namespace is Helm's to choose, so all that is left of `-n` is whether it is the only one watched. */
function isNamespaced({ namespace, watch, allNamespaces }: ChartFlags): boolean {
  return namespace !== undefined && !watch && !allNamespaces;
}

/** Splits a reference such as `registry.example:5000/operator:1.0@sha256:…` after the repository. */
function partsOf(image: string): { repository: string; tag: string } {
  const [, repository = image, tag = ""] = /^([^@]*?)[:@]([^/]*)$/.exec(image) ?? [];
  return { repository, tag };
}

async function templatesFor(operator: Operator, given: ChartFlags) {
  const { name: chart } = operator;
  const flags = { ...given, namespace: undefined, metricsSecure: undefined, webhookPort: undefined };
  const wide = await installationOf(operator, flags, release);
  const refusals: (readonly [string, string])[] = [...commonRefusals];
  if (!hasLease(wide.needs.options)) refusals.push(noLeaseRefusal);

  const scope = { namespace: release.namespace, watch: undefined, allNamespaces: undefined };
  // The first pass has given the warnings.
  const narrow = await installationOf(operator, { ...flags, ...scope }, release, (_, options, account) =>
    declaredNeeds({ account, options, permissions: operator.permissions }, (manager) =>
      addTo(manager, operator),
    ),
  ).catch((error: unknown) => {
    if (isNamespaced(given)) throw error;
    // A kind whose scope is unknown is no obstacle until someone asks for one namespace.
    refusals.push([is.narrow, `This chart cannot have rbac.namespaced. ${toError(error).message}`]);
    return wide;
  });

  const printer = new Printer(chart);
  const source: Source = { chart, expressions: printer.expressions, wide, narrow };
  const objects = new Map<string, readonly unknown[]>([
    // Helm limits the size of a file, so each CRD has its own.
    ...(given.crds === false ? [] : wide.crds).map(
      (crd) => [`crd-${crd.metadata.name}`, [crdTemplate(crd)]] as const,
    ),
    ["rbac", operatorRbac(source)],
    ["user-roles", userRoles(wide.crds)],
    ["deployment", [deployment(source)]],
    ["disruption-budget", [disruptionBudget()]],
    ["network-policy", [networkPolicy(source)]],
    ["metrics", metricsObjects(source)],
    ["cert-manager", certManagerObjects(source)],
    ["webhooks", wide.webhooks && narrow.webhooks ? webhookTemplates(wide.webhooks, narrow.webhooks) : []],
  ]);
  const templates: Files = new Map([
    ["templates/_keelson.tpl", helpers(chart, refusals)],
    ["templates/check.yaml", `{{- include "${chart}.check" . }}\n`],
    ...[...objects]
      .filter(([, list]) => list.length > 0)
      .map(([file, list]) => [`templates/${file}.yaml`, printer.print(list)] as const),
  ]);
  return { templates, chosen: isNamespaced(given) ? narrow : wide, workload: wide.workload };
}
