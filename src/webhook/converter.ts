import { UsageError } from "../core/errors.js";
import { isRecord, type JsonObject } from "../core/json.js";
import { groupOf } from "../core/kind.js";
import { checkOptions } from "../core/options.js";
import { isResource } from "../resource/define-resource.js";
import type { AnyResource } from "../resource/resource.js";
import { encodeExact } from "./exact-json.js";
import { crashFields, readReview, Refusal, type Review } from "./review.js";
import { Weight } from "./review-budget.js";
import { type Answer, type Surroundings, Webhook } from "./webhook.js";

/** One review holds a whole list. */
const format = {
  kind: "ConversionReview",
  group: "apiextensions.k8s.io",
  maxMiB: 128,
  maxValues: 10_000_000,
};
/** Each object as it was parsed, and as it was converted. */
const copies = 2;

/** Describes a webhook that converts between a resource's versions with the functions given to `withVersion`. */
export function defineConverter(options: {
  /**
   * The resource, from `defineResource`.
   * @shown Resource
   */
  readonly for: AnyResource;
}): Webhook {
  checkOptions("defineConverter", options, ["for"]);
  const resource: unknown = options.for;
  if (!isResource(resource) || !resource.convert) {
    throw new UsageError(
      "defineConverter: for must be a resource with conversion functions. " +
        "Add them with withVersion({ toStored, fromStored }), and pass what that returns.",
    );
  }
  const { convert } = resource;
  const name = `${resource.plural}.${groupOf(resource)}`;
  return new Webhook(name, { type: "convert", resource }, async (http, around) => {
    const weight = new Weight(copies);
    try {
      return await convertAll(resource, convert, await readReview(http, format, weight), around);
    } finally {
      weight.release();
    }
  });
}

async function convertAll(
  resource: AnyResource,
  convert: NonNullable<AnyResource["convert"]>,
  review: Review | Refusal,
  { log }: Surroundings,
): Promise<Answer> {
  const refuse = ({ code, message }: Refusal) => {
    log.warn(message);
    return { response: new Response(message, { status: code }), crashed: false };
  };
  if (review instanceof Refusal) return refuse(review);
  const { apiVersion, uid, request } = review;
  const { objects, desiredAPIVersion } = request;
  const isOurs = (object: unknown): object is JsonObject => isRecord(object) && object.kind === resource.kind;
  if (typeof desiredAPIVersion !== "string" || !Array.isArray(objects) || !objects.every(isOurs)) {
    const wanted = `request.desiredAPIVersion, and request.objects of kind ${resource.kind}`;
    return refuse(new Refusal(400, `Malformed ConversionReview: expected ${wanted}.`));
  }
  const answer = (outcome: JsonObject, crashed: boolean) => {
    const body = encodeExact("convert", { apiVersion, kind: format.kind, response: { uid, ...outcome } });
    return { response: new Response(body, { headers: { "content-type": "application/json" } }), crashed };
  };

  const convertedObjects: JsonObject[] = [];
  try {
    for (const object of objects) convertedObjects.push(await convert(object, desiredAPIVersion));
    return answer({ result: { status: "Success" }, convertedObjects }, false);
  } catch (thrown) {
    const metadata = objects[convertedObjects.length]?.metadata;
    const { namespace, name } = isRecord(metadata) ? metadata : ({} as JsonObject);
    log.error({ ...crashFields(thrown, false), namespace, name, review: uid }, "The conversion failed");
    const message = `The conversion failed. The webhook's log has the cause, under review ${uid}.`;
    return answer({ result: { status: "Failure", message } }, true);
  }
}
