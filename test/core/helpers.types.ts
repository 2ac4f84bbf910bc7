import { defineKind, findCondition, type MetadataOf, type ObjectOf, quantity, readiness } from "keelson";
import type { ConfigMap, Deployment, DeploymentCondition, Pod, PodCondition } from "keelson/kinds";
import type { WebApp } from "../../examples/webapp/operator.js";

/** Compiles only if the value has this very type, so `any` and `never` do not pass. */
declare function exactly<Wanted>(): <Given>(
  value: Given,
  ...mismatch: (<T>() => T extends Given ? 1 : 2) extends <T>() => T extends Wanted ? 1 : 2 ? [] : [never]
) => void;

export const Untyped = defineKind({ apiVersion: "example.com/v1", kind: "Untyped" });
declare const untyped: ObjectOf<typeof Untyped>;
declare const pod: Pod | undefined;
declare const deployment: ObjectOf<typeof Deployment>;
declare const app: ObjectOf<typeof WebApp> | undefined;
declare const map: ObjectOf<typeof ConfigMap>;
declare const head: MetadataOf<typeof Pod>;

exactly<PodCondition | undefined>()(findCondition(pod, "Ready"));
findCondition(deployment, "Available") satisfies DeploymentCondition | undefined;
exactly<string | undefined>()(findCondition(deployment, "Available")?.lastUpdateTime);
exactly<string | undefined>()(findCondition(app, "Ready")?.lastTransitionTime);
exactly<string | undefined>()(findCondition(untyped, "Ready")?.reason);
exactly<undefined>()(findCondition(map, "Ready"));
exactly<undefined>()(findCondition(head, "Ready"));
// @ts-expect-error It takes the object, and not its conditions.
findCondition(deployment.status?.conditions, "Available");

exactly<"Ready" | "InProgress" | "Failed" | "Terminating">()(readiness(deployment, app, map, untyped).state);
// @ts-expect-error A list has to be spread.
readiness([deployment]);

exactly<bigint>()(quantity("1Gi").add(quantity(1)).multiply(2n).toBigInt());
// @ts-expect-error An absent amount is not taken for 0.
quantity(undefined);
