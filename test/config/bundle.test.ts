import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { kubeconfig, sandbox } from "./support.js";

const manual = await readFile(new URL("../../docs/connecting.md", import.meta.url), "utf8");
const banners = { cjs: "", esm: /--banner:js='(.*)'/.exec(manual)[1] };

test.each(["cjs", "esm"])("a bundle in %s form loads a kubeconfig, as the manual says", async (format) => {
  const box = await sandbox();
  const path = await box.write("config", kubeconfig({ server: "http://api.test" }));
  const contents = `
    import { loadConfig } from "../../src/index.js";
    loadConfig({ kubeconfig: process.argv[2] }).then(({ server }) => console.log(server));`;
  const outfile = box.path(format === "esm" ? "operator.mjs" : "operator.cjs");
  await build({
    stdin: { contents, resolveDir: import.meta.dirname },
    bundle: true,
    platform: "node",
    format,
    banner: { js: banners[format] },
    outfile,
  });
  const { stdout } = await promisify(execFile)(process.execPath, [outfile, path]);
  expect(stdout).toBe("http://api.test\n");
});
