import { expect, test } from "vitest";
import { ForbiddenError, NotFoundError } from "../../src/core/errors.js";
import {
  ConfigMap,
  Role,
  RoleBinding,
  Secret,
  SelfSubjectReview,
  ServiceAccount,
} from "../../src/kinds/index.js";
import { useCluster } from "../support/cluster.js";
import { ManualClock } from "../support/manual-clock.js";
import { recordingLogger } from "../support/recording-logger.js";
import { answer, authority, clientFor, failure, refuse, serve, Thing, thing } from "./support.js";

const cluster = useCluster();
const generated = { metadata: { generateName: "made-" } };

async function setUp(user = cluster.config.user) {
  const namespace = await cluster.namespace();
  const root = clientFor({ ...cluster.config, namespace, user });
  const allow = async (name, resource) => {
    const metadata = { namespace, name };
    await cluster.client.create(Role, {
      metadata,
      rules: [{ apiGroups: [""], resources: [resource], verbs: ["create"] }],
    });
    await cluster.client.create(RoleBinding, {
      metadata,
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name },
      subjects: [{ kind: "ServiceAccount", name, namespace }],
    });
  };
  return { namespace, root, allow, as: (name) => root.derive({ serviceAccount: { name, create: true } }) };
}

const whoIs = async (client) => (await client.create(SelfSubjectReview, { metadata: {} })).status.userInfo;

test("each account can write only what RBAC grants it", async () => {
  const { namespace, root, allow, as } = await setUp();
  await Promise.all([allow("maps", "configmaps"), allow("secrets", "secrets")]);
  const [maps, secrets] = [as("maps"), as("secrets")];
  await expect.poll(() => maps.create(ConfigMap, generated)).toBeDefined();
  await expect.poll(() => secrets.create(Secret, generated)).toBeDefined();

  const error = await failure(maps.create(Secret, generated));
  expect(error).toBeInstanceOf(ForbiddenError);
  expect(error.message).toMatch(
    new RegExp(`system:serviceaccount:${namespace}:maps.*Grant that with a Role`),
  );
  await expect(secrets.derive({ fieldManager: "x" }).create(ConfigMap, generated)).rejects.toThrow(
    ForbiddenError,
  );

  await maps.close();
  await expect(maps.create(ConfigMap, generated)).rejects.toThrow(/closed/);
  await secrets.create(Secret, generated);
  await root.close();
  await expect(secrets.create(Secret, generated)).rejects.toThrow(/closed/);
});

test("the parent's impersonation is dropped", async () => {
  const { namespace, root, as } = await setUp({
    ...cluster.config.user,
    impersonate: { user: "boss", groups: ["system:masters"] },
  });
  expect((await whoIs(root)).username).toBe("boss");
  const { username, groups } = await whoIs(as("a"));
  expect(username).toBe(`system:serviceaccount:${namespace}:a`);
  expect(groups).not.toContain("system:masters");
});

test("a missing account or permission is explained, and is not taken for a missing object", async () => {
  const { namespace, root, as } = await setUp();
  const client = root.derive({ serviceAccount: "late" });
  const error = await failure(client.get(ConfigMap, "a"));
  expect(error.message).toMatch(/Cannot act as service account .*late.*set create: true/);
  expect(error).not.toBeInstanceOf(NotFoundError);
  await root.create(ServiceAccount, { metadata: { name: "late" } });
  expect((await whoIs(client)).username).toBe(`system:serviceaccount:${namespace}:late`);
  await expect(whoIs(as("weak").derive({ serviceAccount: "late" }))).rejects.toThrow(
    /serviceaccounts\/token.*Grant that/,
  );
});

/** A real server caches a token's validity and takes an hour to expire one, so renewal uses a scripted one. */
async function scripted() {
  const clock = new ManualClock();
  const state = { issued: 0, revoked: new Set(), down: false, seen: [] };
  const server = await serve(
    (request, response) => {
      const { authorization, "user-agent": agent } = request.headers;
      if (!request.url.includes("/token")) {
        state.seen.push({
          authorization,
          agent,
          certificate: request.socket.getPeerCertificate().subject?.CN,
        });
        return state.revoked.has(authorization) ? refuse(response, 401) : answer(response, 200, thing());
      }
      if (state.down) return refuse(response, 500);
      const expirationTimestamp = new Date(clock.date().getTime() + 3_600_000);
      answer(response, 201, { status: { token: `token-${++state.issued}`, expirationTimestamp } });
    },
    { requestCert: true, rejectUnauthorized: false, ca: authority.cert },
  );
  const logger = recordingLogger();
  const root = clientFor({ ...server.config, user: await authority.issue("parent") }, { clock, logger });
  const client = root.derive({ serviceAccount: "worker" });
  const tokenInUse = async () => (await client.get(Thing, "a")) && state.seen.at(-1).authorization;
  return { clock, state, logger, root, client, tokenInUse };
}

test("the parent's certificate is dropped, and the account is named in the user agent", async () => {
  const { state, root, client } = await scripted();
  await root.get(Thing, "a");
  await client.get(Thing, "a");
  expect(state.seen).toMatchObject([
    { certificate: "parent", authorization: undefined },
    {
      certificate: undefined,
      authorization: "Bearer token-1",
      agent: expect.stringMatching(/^keelson\/.*worker$/),
    },
  ]);
});

test("a 401 gets one new token for all who met it", async () => {
  const { state, client } = await scripted();
  state.revoked.add("Bearer token-1");
  await Promise.all(Array.from({ length: 30 }, () => client.get(Thing, "a")));
  expect(state.issued).toBe(2);
  state.revoked.add("Bearer token-2").add("Bearer token-3");
  await expect(client.get(Thing, "a")).rejects.toMatchObject({ code: 401 });
  expect(state.issued).toBe(3);
});

test("a token is renewed before it expires, and kept while renewal fails", async () => {
  const { clock, state, logger, tokenInUse } = await scripted();
  expect(await tokenInUse()).toBe("Bearer token-1");
  clock.stall(47 * 60_000);
  await tokenInUse();
  expect(state.issued).toBe(1);
  clock.stall(2 * 60_000);
  await expect.poll(tokenInUse).toBe("Bearer token-2");

  state.down = true;
  clock.stall(50 * 60_000);
  expect(await tokenInUse()).toBe("Bearer token-2");
  await expect.poll(() => logger.text("warn")).toContain("Could not renew");
  state.down = false;
  clock.stall(11 * 60_000);
  expect(await tokenInUse()).toBe("Bearer token-3");
});
