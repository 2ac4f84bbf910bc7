// Scripts and Deployments that were written for a release find their commands and flags in the present command.
import { expect, test } from "vitest";
import { type Project, projectOf } from "./project.js";
import { releases } from "./releases.js";

test.for(releases)("every command, flag and choice of release %s is still there", async (release) => {
  const released = await usageOf(await projectOf(release, "released"));
  const present = await usageOf(await projectOf(release, "present"));

  // If the help's layout were misread, there would be nothing to miss.
  expect(released).toEqual(
    expect.arrayContaining([
      "keelson --version",
      "keelson run",
      "keelson run -n VALUE",
      "keelson run --no-leader-election",
      'keelson run --shard-by "namespace"',
    ]),
  );
  expect(released.filter((usage) => !present.includes(usage))).toEqual([]);
});

/** Every way to call a command and its subcommands that `--help` offers, such as "keelson run --shards VALUE". */
async function usageOf(project: Project, path: string[] = []): Promise<string[]> {
  const help = await project.node(project.command, ...path, "--help");
  const command = ["keelson", ...path].join(" ");
  const usages = [command];

  for (const section of help.split("\n\n")) {
    // An entry is indented by two spaces, and the further lines of its description by more.
    const [heading, ...entries] = section.split(/\n {2}(?=\S)/);
    for (const entry of entries) {
      const [term] = entry.split(/\s{2,}/);
      const words = term.split(/,? /);
      if (heading === "Commands:" && words[0] !== "help") {
        usages.push(...(await usageOf(project, [...path, words[0]])));
      }
      const choices = /\(choices:([^)]*)\)/.exec(entry)?.[1].match(/"[^"]*"/g) ?? [];
      const takes = [
        ...(term.includes("<") ? [] : [""]),
        ...(/[<[]/.test(term) ? ["VALUE"] : []),
        ...choices,
      ];
      for (const flag of words.filter((word) => word.startsWith("-"))) {
        usages.push(...takes.map((value) => `${command} ${flag} ${value}`.trim()));
      }
    }
  }
  return usages;
}
