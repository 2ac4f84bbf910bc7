import { UsageError } from "../core/errors.js";
import { draft, isDictionary } from "../core/json.js";
import { isKind, type KindSchema, type Scope } from "../core/kind.js";
import { isLabelValue, isQualifiedName } from "../core/labels.js";
import type { StringMap } from "../core/object.js";
import { checkFunction, checkOptions } from "../core/options.js";
import type { CustomResourceDefinitionVersion } from "../kinds/apiextensions.js";
import { convertObject, type ConvertibleVersion } from "./conversion.js";
import {
  crdVersion,
  listOf,
  startInProgress,
  versionOptionNames,
  type VersionOptions,
} from "./crd-version.js";
import { Defaults } from "./defaults.js";
import { declares, fieldsLackedBy } from "./fields.js";
import type { Structural } from "./keywords.js";
import { specProblems } from "./problems.js";
import type { AnyResource, CrdOptions, Resource } from "./resource.js";
import { jsonSchemasOf, type Validator } from "./validator.js";

interface Names<Group extends string = string, Name extends string = string> {
  /** A domain that you own, such as `example.com`. */
  readonly group: Group;
  /** The kind's name, such as `WebApp`. */
  readonly kind: Name;
  /** The lower-case name in URLs and in `kubectl get`. */
  readonly plural: string;
  /** Whether its objects are in namespaces. Default: `"Namespaced"`. */
  readonly scope?: Scope | undefined;
  /** Abbreviations for kubectl. Default: none. */
  readonly shortNames?: readonly string[] | undefined;
  /** Names such as `all`, by which kubectl lists several kinds at once. Default: none. */
  readonly categories?: readonly string[] | undefined;
  /** Labels of the CRD itself, and not of its objects. Default: none. */
  readonly labels?: StringMap | undefined;
  /** Annotations of the CRD itself, and not of its objects. Default: none. */
  readonly annotations?: StringMap | undefined;
}

interface Version extends ConvertibleVersion {
  readonly definition: CustomResourceDefinitionVersion;
  readonly spec: Validator;
}

type AddedVersion = VersionOptions & Pick<ConvertibleVersion, "toStored" | "fromStored">;

/** The stored version comes first. */
type Versions = readonly [Version, ...Version[]];

/**
 * Describes a kind of your own by its schemas. Reads have the schemas' output types, and writes have their input types.
 * An object must have a `spec`.
 *
 * It throws, naming the field, for what a CRD cannot express: a transform, a type that JSON lacks, a recursive schema,
 * a tuple, a record with restricted keys, or named fields beside a typed catch-all. It also throws for a pattern with
 * lookaround, back references or a long class name such as `\p{Letter}`, and for a default or CEL rule on a field that
 * not all members of a union share.
 *
 * A union of objects becomes one object with the fields of all its members, and the server checks that one member fits.
 * Use strict objects to have it refuse another member's fields. A union of different types, other than integer and
 * string, needs the metadata `"x-kubernetes-preserve-unknown-fields": true`, and is then checked only on reading.
 * ArkType's bare `"object"` keeps no fields, so write `"Record<string, unknown>"`.
 *
 * The server must accept whatever the schema does, so the CRD omits a fractional `multipleOf` and a bound past 2^63,
 * and checks URLs, hostnames and email addresses by a pattern. keelson checks the exact rules, and formats that the
 * server does not know, when it reads the spec.
 *
 * keelson fills in the spec's defaults that the server does not: a default of `null`, one that an outdated CRD lacks,
 * and one of a version that is not stored. Runs, an entry's functions, `finalizer.when`, webhooks and conversions see
 * them, while a `Client`, your own informers and handler chains do not. `ctx.update`, `ctx.apply`, merge patches and
 * mutators leave such a default out again when they write to the object that it came from. A write through
 * `ctx.client`, to another object, or of a `transform`'s result sends it like any other field.
 *
 * The warning about an outdated CRD needs no permission. It comes when an object of a resource with one version lacks a
 * default, when the server does not know a status field, or when the server's OpenAPI document lacks a field or default
 * both 10 and 20 seconds after the kind was listed. Changed types, bounds and rules are not compared.
 *
 * Fields from `keelson/zod` or `embed` follow Kubernetes 1.34. An optional field with known values also accepts `""`,
 * unless it is a list's key, and in the parts of a status it accepts any string. Only list keys have defaults, such as
 * a port's `protocol`, so they cause no rollout. Only the first level of `JSONSchemaProps` is checked. A quantity that
 * is stored as a number in a spec is read as a string wherever defaults are filled in, and is written back as that
 * number. A status and a JSON Patch's `test` see the stored value.
 */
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
  const known = ["group", "kind", "plural", "scope", "shortNames", "categories", "labels", "annotations"];
  checkOptions("defineResource", options, [...known, ...versionOptionNames]);
  explained("defineResource", () => checkNames(options));
  const { group, kind, plural, scope, shortNames, categories, labels, annotations } = options;
  explained(`defineResource ${kind}`, () => checkMarks(options));
  const names = draft({ group, kind, plural, scope, shortNames, categories, labels, annotations });
  const startsInProgress = asksForProgress(`defineResource ${kind}`, options);
  return assemble(names, [describeVersion(names, options, true)], startsInProgress);
}

export function isResource(value: unknown): value is AnyResource {
  return isKind(value) && typeof (value as Partial<AnyResource>).crd === "function";
}

function assemble(names: Names, given: Versions, startsInProgress: boolean): AnyResource {
  const versions = startsInProgress ? allInProgress(given) : given;
  const needsWebhook = versions.some((version) => version.toStored);
  const kindOf = (version: Version): AnyResource => ({
    apiVersion: version.apiVersion,
    kind: names.kind,
    plural: names.plural,
    scope: names.scope ?? "Namespaced",
    schema: schemaOf(version, versions.length === 1),
    crd: (options = {}) => buildCrd(names, versions, options),
    convert: needsWebhook ? (object, desired) => convertObject(versions, object, desired) : undefined,
  });
  const kinds = versions.map((version) => [version.definition.name, Object.freeze(kindOf(version))] as const);
  return Object.freeze({
    ...kindOf(versions[0]),
    versions: Object.freeze(Object.fromEntries(kinds)),
    withVersion(options: AddedVersion) {
      checkAddedVersion(`${names.kind}.withVersion`, options, versions);
      const asks = asksForProgress(`${names.kind}.withVersion`, options, versions[0]);
      return assemble(names, [...given, describeVersion(names, options, false)], startsInProgress || asks);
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
  const { input, output } = jsonSchemasOf(spec, "spec");
  const defaults = new Defaults(rootOf(definition).properties?.spec ?? {}, [input, output]);
  return { apiVersion: `${group}/${version}`, hasStatus, definition, spec, defaults, toStored, fromStored };
}

function rootOf(definition: CustomResourceDefinitionVersion): Structural {
  return definition.schema?.openAPIV3Schema as Structural;
}

function schemaOf({ hasStatus, definition, spec, defaults }: Version, isOnlyVersion: boolean): KindSchema {
  const root = rootOf(definition);
  return {
    hasStatus,
    isServed: definition.served,
    problems: (object) => specProblems(spec, (object as { spec?: unknown }).spec),
    declares: (path) => declares(root, path),
    fieldsLackedBy: (published) => fieldsLackedBy(published, root),
    withDefaults: (object) => defaults.fill(object),
    withoutDefaults: (edited, object) => defaults.strip(edited, object),
    // The server fills in the defaults of the version in which an object is stored, and none after converting it.
    defaultsMissedByServer: (stored) => (isOnlyVersion ? defaults.missedByServer(stored) : []),
  };
}

/** Only the stored version's default reaches a new object, so the option cannot hold for one version alone. */
function allInProgress([stored, ...others]: Versions): Versions {
  const change = (version: Version): Version => {
    const definition = draft(version.definition);
    startInProgress(definition);
    return { ...version, definition };
  };
  return [change(stored), ...others.map(change)];
}

/** Whether a version asks for new objects to start in progress. */
function asksForProgress(where: string, options: VersionOptions, stored?: Version): boolean {
  const { startsInProgress = false, status } = options;
  if (typeof startsInProgress !== "boolean")
    throw new UsageError(`${where}: startsInProgress must be true or false.`);
  if (!startsInProgress || (status !== undefined && stored?.hasStatus !== false)) return startsInProgress;
  throw new UsageError(
    `${where}: startsInProgress needs a status${stored ? ", in this version and in the stored one" : ""}. ` +
      "For conditions alone, give status: z.object({}).",
  );
}

function buildCrd(names: Names, versions: Versions, options: CrdOptions): ReturnType<AnyResource["crd"]> {
  const { group, kind, plural, scope = "Namespaced", shortNames, categories, labels, annotations } = names;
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
    metadata: { name: `${plural}.${group}`, ...(labels && { labels }), ...(annotations && { annotations }) },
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

function checkMarks({ labels = {}, annotations = {} }: Names): void {
  for (const [option, marks] of Object.entries({ labels, annotations })) {
    if (!isDictionary(marks))
      throw new UsageError(`${option} must be a plain object, like { team: "storage" }.`);
    for (const [key, value] of Object.entries<unknown>(marks)) {
      const where = `${option} has ${JSON.stringify(key)}`;
      // The server ignores case in an annotation's key.
      if (!isQualifiedName(option === "labels" ? key : key.toLowerCase()))
        throw new UsageError(`${where}. Write a key like "team" or "example.com/team".`);
      if (typeof value !== "string") throw new UsageError(`${where}, whose value must be a string.`);
      if (option === "labels" && !isLabelValue(value)) {
        throw new UsageError(
          `${where}, whose value must be at most 63 letters, digits, "-", "_" or ".", with a letter or digit at ` +
            "each end. Put other text in annotations.",
        );
      }
    }
  }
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
