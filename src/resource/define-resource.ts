import { UsageError } from "../core/errors.js";
import { draft } from "../core/json.js";
import { isKind, type KindSchema, type Scope } from "../core/kind.js";
import { checkFunction, checkOptions } from "../core/options.js";
import type { CustomResourceDefinitionVersion } from "../kinds/apiextensions.js";
import { convertObject, type ConvertibleVersion } from "./conversion.js";
import { crdVersion, listOf, versionOptionNames, type VersionOptions } from "./crd-version.js";
import { specProblems } from "./problems.js";
import type { AnyResource, CrdOptions, Resource } from "./resource.js";
import type { Validator } from "./validator.js";

interface Names<Group extends string = string, Name extends string = string> {
  /** A domain that you own, such as `example.com`. */
  readonly group: Group;
  readonly kind: Name;
  /** The lower-case name in URLs and in `kubectl get`. */
  readonly plural: string;
  /** Default: `Namespaced`. */
  readonly scope?: Scope | undefined;
  /** Abbreviations for kubectl. */
  readonly shortNames?: readonly string[] | undefined;
  /** Names such as `all`, by which kubectl lists several kinds at once. */
  readonly categories?: readonly string[] | undefined;
}

interface Version extends ConvertibleVersion {
  readonly definition: CustomResourceDefinitionVersion;
  readonly schema: KindSchema;
}

type AddedVersion = VersionOptions & Pick<ConvertibleVersion, "toStored" | "fromStored">;

/** The stored version comes first. */
type Versions = readonly [Version, ...Version[]];

/** Describes a kind of one's own by its schemas. Throws if a CRD cannot express them, naming the field. */
export function defineResource<
  const Group extends string,
  const Stored extends string,
  const Name extends string,
  Spec extends Validator,
  Status extends Validator | undefined = undefined,
>(
  options: Names<Group, Name> & VersionOptions<Stored, Spec, Status>,
): Resource<Group, Stored, Name, Spec, Status>;
export function defineResource(options: Names & VersionOptions): AnyResource {
  const known = ["group", "kind", "plural", "scope", "shortNames", "categories", ...versionOptionNames];
  checkOptions("defineResource", options, known);
  const { group, kind, plural, scope, shortNames, categories } = options;
  const names = draft({ group, kind, plural, scope, shortNames, categories });
  explained("defineResource", () => checkNames(names));
  return assemble(names, [describeVersion(names, options, true)]);
}

export function isResource(value: unknown): value is AnyResource {
  return isKind(value) && typeof (value as Partial<AnyResource>).crd === "function";
}

function assemble(names: Names, versions: Versions): AnyResource {
  const needsWebhook = versions.some((version) => version.toStored);
  const kindOf = ({ apiVersion, schema }: Version): AnyResource => ({
    apiVersion,
    kind: names.kind,
    plural: names.plural,
    scope: names.scope ?? "Namespaced",
    schema,
    crd: (options = {}) => buildCrd(names, versions, options),
    convert: needsWebhook ? (object, desired) => convertObject(versions, object, desired) : undefined,
  });
  const kinds = versions.map((version) => [version.definition.name, Object.freeze(kindOf(version))] as const);
  return Object.freeze({
    ...kindOf(versions[0]),
    versions: Object.freeze(Object.fromEntries(kinds)),
    withVersion(options: AddedVersion) {
      checkAddedVersion(`${names.kind}.withVersion`, options, versions);
      return assemble(names, [...versions, describeVersion(names, options, false)]);
    },
  });
}

function describeVersion({ group, kind }: Names, options: AddedVersion, storage: boolean): Version {
  const { version, spec, status, toStored, fromStored } = options;
  const hasStatus = status !== undefined;
  const definition = explained(storage ? `defineResource ${kind}` : `${kind}.withVersion ${version}`, () => {
    checkName("version", version, label, '"v1" or "v1alpha1"');
    return draft(crdVersion(options, storage));
  });
  const schema: KindSchema = {
    hasStatus,
    problems: (object) => specProblems(spec, (object as { spec?: unknown }).spec),
  };
  return { apiVersion: `${group}/${version}`, hasStatus, definition, schema, toStored, fromStored };
}

function buildCrd(names: Names, versions: Versions, options: CrdOptions): ReturnType<AnyResource["crd"]> {
  const { group, kind, plural, scope = "Namespaced", shortNames, categories } = names;
  checkOptions(`${kind}.crd`, options, ["conversionWebhook"]);
  const clientConfig = options.conversionWebhook;
  const needsWebhook = versions.some((version) => version.toStored);
  if (needsWebhook && !clientConfig) {
    // Without the webhook the server would only rename the version, and drop every field that moved.
    throw new UsageError(
      `${kind}.crd: ${kind} has conversion functions, so the server must know where to call them. ` +
        "Pass { conversionWebhook: { service or url, caBundle } }.",
    );
  }
  if (clientConfig)
    checkOptions(`${kind}.crd: conversionWebhook`, clientConfig, ["service", "url", "caBundle"]);
  return draft({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        ...(shortNames && { shortNames }),
        ...(categories && { categories }),
      },
      ...(needsWebhook && {
        conversion: { strategy: "Webhook", webhook: { conversionReviewVersions: ["v1"], clientConfig } },
      }),
      versions: versions.map((version) => version.definition),
    },
  } as const);
}

function checkAddedVersion(where: string, options: AddedVersion, versions: Versions): void {
  checkOptions(where, options, [...versionOptionNames, "toStored", "fromStored"]);
  if (versions.some(({ definition }) => definition.name === options.version)) {
    throw new UsageError(`${where}: there is a version ${options.version} already.`);
  }
  if (options.toStored === undefined && options.fromStored === undefined) return;
  checkFunction(where, "toStored", options.toStored);
  checkFunction(where, "fromStored", options.fromStored);
}

const label = /^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/;
const domain = /^(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)+$/;

function checkNames({ group, kind, plural, scope = "Namespaced", shortNames, categories }: Names): void {
  checkName("group", group, domain, '"example.com", with a dot');
  checkName("kind", kind, /^[A-Za-z]([A-Za-z0-9-]{0,57}[A-Za-z0-9])?$/, '"WebApp"');
  checkName("plural", plural, label, '"webapps"');
  checkName("scope", scope, /^(Namespaced|Cluster)$/, '"Namespaced" or "Cluster"');
  for (const name of listOf("shortNames", shortNames)) checkName("one of shortNames", name, label, '"wa"');
  for (const name of listOf("categories", categories)) checkName("one of categories", name, label, '"all"');
}

function checkName(option: string, value: unknown, pattern: RegExp, example: string): void {
  if (typeof value === "string" && pattern.test(value)) return;
  throw new UsageError(`${option} is ${JSON.stringify(value)}. Write it like ${example}.`);
}

/** Says which definition a mistake is in. */
function explained<T>(where: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`${where}: ${error.message}`) : error;
  }
}
