// Says how a CRD differs from the installed one, and which differences can break stored objects or their clients.
import { ownField } from "../../core/json.js";
import type {
  CustomResourceDefinition as Crd,
  CustomResourceDefinitionNames as Names,
  CustomResourceDefinitionVersion as Version,
} from "../../kinds/apiextensions.js";
import { compareSchemas } from "./crd-fields.js";
import { breaks, type Finding, harmless, lacking, listed, shown, unrecognised } from "./crd-findings.js";
import { rootSchemaOf, withoutEmpty } from "./crd-schema.js";
import { compareVersion } from "./crd-versions.js";

export interface CrdChange {
  /** Absent if the change is to the CRD as a whole. */
  readonly version?: string;
  /** The field, as in `spec.ports[*].name`. Absent if the change is not to one field. */
  readonly path?: string;
  readonly breaking: boolean;
  /** Full sentences, after the path if there is one. Those about a version's contents do not name the version. */
  readonly message: string;
}

/**
 * `installed` is a CRD as the server returns it. What the server and the installation add to it is no change: defaults,
 * labels, annotations, and where the conversion webhook is reached.
 */
export function compareCrds(installed: Crd, next: Crd): CrdChange[] {
  const known = ["group", "scope", "names", "versions", "conversion", "preserveUnknownFields"];
  const ofWhole = [
    ...compareIdentity(installed, next),
    ...compareAliases(installed.spec.names, next.spec.names),
    ...compareConversion(installed, next),
    ...comparePruning(installed, next),
    ...compareMetadata(installed, next),
    ...unrecognised(withoutEmpty(installed.spec), withoutEmpty(next.spec), known),
  ];
  const names = new Set([...installed.spec.versions, ...next.spec.versions].map(({ name }) => name));
  return [
    ...ofWhole.map((finding) => changeOf(finding)),
    ...[...names].flatMap((name) => versionChanges(installed, next, name)),
    ...storageChanges(installed, next),
  ];
}

function changeOf({ breaking, text }: Finding, version?: string, path?: string): CrdChange {
  const message = path ? `${path}: ${text}` : text.charAt(0).toUpperCase() + text.slice(1);
  return { ...(version && { version }), ...(path && { path }), breaking, message };
}

function compareIdentity(installed: Crd, next: Crd): Finding[] {
  const identityOf = ({ spec: { group, scope, names } }: Crd) => ({
    group,
    scope,
    kind: names.kind,
    plural: names.plural,
    singular: names.singular ?? names.kind.toLowerCase(),
    "list kind": names.listKind ?? `${names.kind}List`,
  });
  const [from, to] = [identityOf(installed), identityOf(next)];
  const followsKind = (key: string) => from.kind !== to.kind && ["singular", "list kind"].includes(key);
  return (Object.keys(from) as (keyof typeof from)[])
    .filter((key) => from[key] !== to[key] && !followsKind(key))
    .map((key) => {
      const isFixed = key === "scope" || key === "kind";
      const refusal = isFixed ? ", which the server refuses for an installed CRD" : "";
      return breaks(`the ${key} changes from ${from[key]} to ${to[key]}${refusal}.`);
    });
}

function compareAliases(from: Names, to: Names): Finding[] {
  const compare = (key: "shortNames" | "categories", noun: string) => [
    ...lacking(from[key], to[key]).map((name) => breaks(`the ${noun} ${shown(name)} is removed.`)),
    ...lacking(to[key], from[key]).map((name) => harmless(`the ${noun} ${shown(name)} is added.`)),
  ];
  return [...compare("shortNames", "short name"), ...compare("categories", "category")];
}

function hasWebhook({ spec }: Crd): boolean {
  return spec.conversion?.strategy === "Webhook";
}

function compareConversion(installed: Crd, next: Crd): Finding[] {
  if (hasWebhook(installed) === hasWebhook(next)) {
    const [from, to] = [installed, next].map(
      ({ spec }) => spec.conversion?.webhook?.conversionReviewVersions ?? [],
    );
    return String(from) === String(to)
      ? []
      : [harmless(`the conversion webhook now takes reviews of ${listed(to ?? [])}.`)];
  }
  if (hasWebhook(next))
    return [harmless("a webhook now converts between versions, so the operator must be running for that.")];
  const inUse = new Set([
    ...storedVersionsOf(installed),
    ...next.spec.versions.filter(({ served, storage }) => served || storage).map(({ name }) => name),
  ]);
  return inUse.size > 1
    ? [
        breaks(
          "the conversion webhook is removed, so an object of one version is only relabelled as another.",
        ),
      ]
    : [harmless("the conversion webhook is removed, as only one version is in use.")];
}

function comparePruning(installed: Crd, next: Crd): Finding[] {
  const [kept, keeps] = [installed, next].map(({ spec }) => spec.preserveUnknownFields === true);
  if (kept === keeps) return [];
  return keeps
    ? [harmless("unknown fields are now kept.")]
    : [breaks("unknown fields are no longer kept, and the server drops them from stored objects.")];
}

/** A key that only the installed CRD has may be Helm's or an administrator's, so only those of the code count. */
function compareMetadata(installed: Crd, next: Crd): Finding[] {
  return (["label", "annotation"] as const).flatMap((noun) =>
    Object.entries(next.metadata[`${noun}s`] ?? {})
      .filter(([key, value]) => ownField(installed.metadata[`${noun}s`], key) !== value)
      .map(([key, value]) => harmless(`the CRD's ${noun} ${key} is set to ${shown(value)}.`)),
  );
}

function versionOf({ spec }: Crd, name: string): Version | undefined {
  return spec.versions.find((version) => version.name === name);
}

function storageOf({ spec }: Crd): Version | undefined {
  return spec.versions.find(({ storage }) => storage);
}

/** The versions in which objects may lie in the cluster. */
function storedVersionsOf(installed: Crd): string[] {
  return [installed.status?.storedVersions ?? [], storageOf(installed)?.name ?? []].flat();
}

function versionChanges(installed: Crd, next: Crd, name: string): CrdChange[] {
  const [before, after] = [versionOf(installed, name), versionOf(next, name)];
  const isStored = storedVersionsOf(installed).includes(name);
  if (!before) return [changeOf(harmless(`the version ${name} is new.`), name)];
  if (!after) return [changeOf(removalOf(before, isStored), name)];

  const { findings, redescribed } = compareSchemas(rootSchemaOf(before), rootSchemaOf(after));
  const changes = [
    ...compareVersion(before, after).map((finding) => changeOf(finding, name)),
    ...findings.map((finding) => changeOf(finding, name, finding.path)),
  ];
  if (redescribed.length > 0) {
    const subject = redescribed.length > 1 ? "descriptions" : "description";
    const verb = redescribed.length > 1 ? "change" : "changes";
    changes.push(changeOf(harmless(`the ${subject} of ${placesOf(redescribed)} ${verb}.`), name));
  }
  // A version with neither clients nor objects has nothing to break.
  return before.served || isStored ? changes : changes.map((change) => ({ ...change, breaking: false }));
}

function placesOf(paths: readonly string[]): string {
  return listed([...new Set(paths)].map((path) => path || "the object itself"));
}

function removalOf({ name, served }: Version, isStored: boolean): Finding {
  if (isStored) {
    return breaks(
      `the version ${name} is removed while objects may be stored in it, which the server refuses. ` +
        'Keep it until another version is the stored one and "keelson migrate" has run.',
    );
  }
  return served
    ? breaks(`the version ${name} is removed while it is still served, so requests for it fail.`)
    : harmless(`the version ${name} is removed. It was neither served nor stored.`);
}

function storageChanges(installed: Crd, next: Crd): CrdChange[] {
  const [from, to] = [storageOf(installed), storageOf(next)];
  if (!from || !to || from.name === to.name) return [];
  const move = harmless(
    `objects are now stored as ${to.name} instead of ${from.name}. ` +
      'Run "keelson migrate" after the upgrade to rewrite those that exist.',
  );
  // Without a webhook, the server takes each old object as it is for one of the new version.
  const old = rootSchemaOf(versionOf(next, from.name) ?? from);
  const misfits = hasWebhook(next) ? [] : compareSchemas(old, rootSchemaOf(to)).findings;
  const paths = misfits.filter(({ breaking }) => breaking).map(({ path }) => path);
  if (paths.length === 0) return [changeOf(move, to.name)];
  const misfit = breaks(
    `nothing converts objects of ${from.name} to ${to.name}, whose schema may not fit them at ${placesOf(paths)}. ` +
      `Give ${from.name} the functions toStored and fromStored.`,
  );
  return [changeOf(move, to.name), changeOf(misfit, to.name)];
}
