import { createHash } from "node:crypto";
import { pause, systemClock } from "../../core/clock.js";
import { NotFoundError, UsageError } from "../../core/errors.js";
import { defineKind, groupOf, type Kind, type ObjectOf } from "../../core/kind.js";
import { CustomResourceDefinition, type CustomResourceDefinitionVersion } from "../../kinds/apiextensions.js";
import type { Structural } from "../../resource/keywords.js";
import type { AnyResource } from "../../resource/resource.js";
import { say } from "../exit.js";
import { byPreference } from "../types/versions.js";
import type { Job } from "./sweep.js";

type Crd = ObjectOf<typeof CustomResourceDefinition>;

const limitMs = 60_000;
const pollEveryMs = 200;

/** The migration of one CRD: what the cluster had when it began, and how it has gone. */
export class Migration {
  /** The module's definition, at the stored version. */
  readonly resource: AnyResource;
  /** The stored version's name. */
  readonly version: string;
  /** How many objects have been rewritten. */
  objects = 0;
  /** How many objects have had their references to this CRD's objects repaired. */
  references = 0;
  failures = 0;
  readonly #crd: Crd;

  /** Resolves to `undefined` if the CRD is not installed, as is normal in part of a fleet. Throws if it is of another release. */
  static async open({ client, stop }: Job, exported: AnyResource): Promise<Migration | undefined> {
    const ours = exported.crd({ conversionWebhook: {} });
    const { name } = ours.metadata;
    const crd = await client.get(CustomResourceDefinition, name, { signal: stop });
    if (!crd) {
      say(`warning: ${name} is not installed, so it is left out.`);
      return undefined;
    }
    const [version, installed] = [storedIn(ours.spec.versions), storedIn(crd.spec.versions)];
    const refuse = (problem: string) =>
      new UsageError(
        `${name} ${problem}. Apply this release's CRD, or run migrate from the release that is installed.`,
      );
    if (installed !== version)
      throw refuse(`is stored as ${installed} in the cluster, and as ${version} in the module`);
    const converts = crd.spec.conversion?.strategy === "Webhook";
    if (exported.convert && !converts && crd.spec.versions.length > 1)
      throw refuse(
        "has no conversion webhook in the cluster, so a rewrite would drop the fields that have moved",
      );
    const unknown = crd.spec.versions.find(
      (each) => !ours.spec.versions.some(({ name }) => name === each.name),
    );
    if (converts && unknown)
      throw refuse(`has the version ${unknown.name} in the cluster, which the module cannot convert`);
    return new Migration(exported, crd, version);
  }

  private constructor(exported: AnyResource, crd: Crd, version: string) {
    // A module may export only another version's kind, which has the same CRD and conversions.
    const apiVersion = `${crd.spec.group}/${version}`;
    this.resource =
      exported.apiVersion === apiVersion ? exported : { ...exported, apiVersion, schema: undefined };
    this.version = version;
    this.#crd = crd;
  }

  get name(): string {
    return this.#crd.metadata.name;
  }

  /** The other versions in which objects may still be stored. */
  get formerVersions(): string[] {
    return (this.#crd.status?.storedVersions ?? []).filter((each) => each !== this.version);
  }

  /** Whether nothing should name this version any more. A newer one that is served and not deprecated is on its way in. */
  isOld(apiVersion: string | undefined): apiVersion is string {
    if (!apiVersion || apiVersion === this.resource.apiVersion) return false;
    if (groupOf({ apiVersion }) !== this.#crd.spec.group) return false;
    const found = this.#versionAt(apiVersion);
    return !found?.served || found.deprecated === true || byPreference(found.name, this.version) > 0;
  }

  /** The installed schema of a version, unless the version has been removed. */
  schemaAt(apiVersion: string): Structural | undefined {
    return this.#versionAt(apiVersion)?.schema?.openAPIV3Schema as Structural | undefined;
  }

  get hasStatus(): boolean {
    return this.#versionAt(this.resource.apiVersion)?.subresources?.status !== undefined;
  }

  /** The version of every object that is not yet in the stored one, if there is only one such and it is served. */
  get formerKind(): Kind | undefined {
    const [former, ...others] = this.formerVersions.map((name) => `${this.#crd.spec.group}/${name}`);
    if (!former || others.length > 0 || !this.#versionAt(former)?.served) return undefined;
    const { kind, plural, scope } = this.resource;
    return defineKind({ apiVersion: former, kind, plural, scope });
  }

  fail(message: string): void {
    this.failures++;
    say(`failed: ${message}`);
  }

  /**
   * Resolves once the API server that answers says that it stores the new version. A write before that would store
   * the old one again. Discovery has only a hash of the version, and a server that leaves it out is believed.
   */
  async untilInUse({ client, stop }: Job): Promise<void> {
    const { apiVersion, kind, plural } = this.resource;
    const hash = createHash("sha256").update(`${apiVersion}/${kind}`).digest().toString("base64", 0, 8);
    const isInUse = async () => {
      const response = await client.request(`/apis/${apiVersion}`, { signal: stop });
      const { resources } = (await response.json()) as {
        resources?: { name: string; storageVersionHash?: string }[];
      };
      return resources?.some(
        ({ name, storageVersionHash = hash }) => name === plural && storageVersionHash === hash,
      );
    };
    const deadline = systemClock.now() + limitMs;
    while (!(await isInUse().catch(unlessMissing))) {
      if (systemClock.now() > deadline) {
        throw new UsageError(
          `The API server did not begin to store ${this.name} as ${this.version} within ${limitMs / 1000} s. ` +
            "Check the CRD's conditions, and run migrate again.",
        );
      }
      await pause(systemClock, pollEveryMs, stop);
    }
  }

  /** Records that only the stored version is left. Any change of the CRD's spec forbids that, as one may have been undone since. */
  async trim({ client }: Job): Promise<void> {
    const { uid, generation } = this.#crd.metadata;
    const change = (crd: {
      metadata: Crd["metadata"];
      status?: { storedVersions?: unknown } | undefined;
    }) => {
      if (crd.metadata.uid !== uid || crd.metadata.generation !== generation) {
        throw new UsageError(
          `${this.name} was changed during the migration, so objects may have been stored in another version.`,
        );
      }
      if (crd.status) crd.status.storedVersions = [this.version];
    };
    // The write is conditional on the resourceVersion that `change` has seen.
    if (this.formerVersions.length > 0)
      await client.modify(CustomResourceDefinition, this.name, change, { subresource: "status" });
  }

  #versionAt(apiVersion: string): CustomResourceDefinitionVersion | undefined {
    const { group, versions } = this.#crd.spec;
    return versions.find(({ name }) => `${group}/${name}` === apiVersion);
  }
}

function storedIn(versions: readonly Pick<CustomResourceDefinitionVersion, "name" | "storage">[]): string {
  return versions.find(({ storage }) => storage)?.name ?? "";
}

function unlessMissing(error: unknown): false {
  if (error instanceof NotFoundError) return false;
  throw error;
}
