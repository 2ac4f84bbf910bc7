import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { runtimeEnv } from "../../src/cli/manifests/runtime-env.js";

test.for(["templates/operator/Dockerfile", "docs/production.md"])(
  "%s has the runtime's settings",
  async (file) => {
    const text = await readFile(new URL(`../../${file}`, import.meta.url), "utf8");
    const lastStage = text.split(/^FROM /m).at(-1);
    const settings = [...lastStage.matchAll(/^ENV (?!NODE_ENV=)(\w+)=(.*)$/gm)].map((match) =>
      match.slice(1),
    );
    expect(Object.fromEntries(settings)).toEqual(runtimeEnv);
  },
);
