// The types that public signatures may mention although no entry point exports them. Every export is a promise, so a
// type belongs here if a user never has to write its name. Otherwise export it.
import { nameOf, type Surface } from "./surface.js";

/** These compute a type from the arguments of a call. */
const inference = `
  Answer Applied Behaviour Body BySubresource Conversion Conversions Converted Declared DeepPartial DeepReadonly
  EachDemand EachEntry EachFlag EachRead EachWatch Editable Exactly Field Flag FlagAt Flagged Form IfFlagged Infer Input Item
  Listable Listed Literal Made Maybe MergePatch OtherInput Ownable Primitive Readable ReadOf Result Reviewed SameShape Scale
  ScaleInput Section Seen Shape ShapeOf Shapes StatusChange StatusOf RuntimeStatus Undeclared Unflagged Unstored UntypedCondition
  Verbs Written WrittenHead`;

/** These are short enough to write out, such as a union of strings. */
const abbreviations = `
  Amount Fields IndexFunction JsonObject LogFields LogLine LogMethod Mapped Operation PartName Relation Scope StartContext
  StoredNode StoredPod StoredService StoredSlice StringMap Subresource Verb WithId`;

/** These are written as literals in the one call that takes them, or are reached by an index into an exported type. */
const parts = `
  Additions Address AdmissionOptions AnyResource CertificateFiles ClusterApiOptions Controllers ControllerSettings CrdOptions
  CustomSource Definition DiscoveryOptions Entries Entry ExecPlugin ExternalRequest FinishJobsOptions GroupVersionResource
  HandleOptions Impersonation Injection KindPermission KubeConfigLike LabelSelector ListenOptions ManagedFieldsEntry MapOptions
  Names Part Propagation ReadEntry ReadOptions RegisterOptions RulePermission SandboxManagerOptions SecretsOptions
  SelfIssuedCertificates StoredMeta Urls User Validator VersionOptions WatchEntry WebhookConfiguration`;

/** A sentence for each type that is neither exported nor listed here, and for each that is listed for nothing. */
export function namingProblems(surface: Surface): string[] {
  const listed = [inference, abbreviations, parts].flatMap((names) => names.trim().split(/\s+/));
  const unnamed = [...surface.unnamed()].map(([type, user]) => ({ name: nameOf(type), user: nameOf(user) }));
  const here = "scripts/api/unexported.ts";
  return [
    ...unnamed
      .filter(({ name }) => !listed.includes(name))
      .map(
        ({ name, user }) =>
          `${user} mentions ${name}, which users cannot name. Export it, or list it in ${here}.`,
      ),
    ...listed
      .filter((each) => !unnamed.some(({ name }) => name === each))
      .map((name) => `${name} is exported, or no signature mentions it. Take it out of ${here}.`),
  ];
}
