// A Kustomize base. The user's kustomization.yaml is written once, and builds on a generated one.
import { join } from "node:path";
import type { Manifest } from "../../manager/rbac.js";
import { forShell, say } from "../exit.js";
import { Folder, readText } from "./folder.js";
import { printDocument, printYaml } from "./yaml.js";

const subfolder = "generated";
const own = "kustomization.yaml";
const buildsOnGenerated = new RegExp(`^ *- +(\\./)?${subfolder}/? *(#.*)?$`, "m");
const header = { apiVersion: "kustomize.config.k8s.io/v1beta1", kind: "Kustomization" };

/** Kustomize follows a renamed Service into webhook configurations by itself, but not into a CRD. */
const references = {
  nameReference: [
    {
      kind: "Service",
      version: "v1",
      fieldSpecs: [
        {
          kind: "CustomResourceDefinition",
          group: "apiextensions.k8s.io",
          path: "spec/conversion/webhook/clientConfig/service/name",
        },
      ],
    },
  ],
};

export async function writeBase(out: string, owner: string, objects: readonly Manifest[]): Promise<void> {
  const resources = [...new Set(objects.map(fileOf))];
  const files: (readonly [string, string])[] = [
    ...resources.map((file) => [file, printYaml(objects.filter((each) => fileOf(each) === file))] as const),
    ["references.yaml", printDocument(references)],
    [own, printDocument({ ...header, resources, configurations: ["references.yaml"] })],
  ];
  const generated = new Map(files.map(([file, text]) => [`${subfolder}/${file}`, text]));
  const theirs = await readText(join(out, own));
  // One that builds on the generated folder belongs here, even if that folder was deleted or never committed.
  const editable = buildsOnGenerated.test(theirs ?? "") ? [] : [own];
  const folder = await Folder.open(out, { owner, subfolder, generated, editable });
  const first =
    "# This file is yours, and keelson leaves it alone. Add namespace, namePrefix, images or patches here.\n" +
    printDocument({ ...header, resources: [subfolder] });
  await folder.write(new Map(theirs === undefined ? [[own, first]] : []));
  say(`Wrote the base to ${out}. Install it with:\n\n  kubectl apply --server-side -k ${forShell(out)}`);
}

function fileOf({ kind }: Manifest): string {
  if (kind === "CustomResourceDefinition") return "crds.yaml";
  if (kind === "Namespace" || kind === "Deployment") return `${kind.toLowerCase()}.yaml`;
  return /Role|ServiceAccount/.test(kind) ? "rbac.yaml" : "webhooks.yaml";
}
