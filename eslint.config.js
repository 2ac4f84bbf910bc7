import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import tseslint from "typescript-eslint";

/** A layer imports only from those before it. docs/architecture.md says what each one does. */
const layers = [
  "core",
  "logging",
  "kinds",
  "resource",
  "config",
  "client",
  "cache",
  "queue",
  "cluster",
  "controller",
  "coordination",
  "telemetry",
  "webhook",
  "manager",
  "endpointslice",
  "schemas",
  "zod",
  "testing",
  "cli",
];

function forbidImports(files, regex, message) {
  return {
    files: [files],
    rules: { "no-restricted-imports": ["error", { patterns: [{ regex, message }] }] },
  };
}

const layerOrder = layers.map((layer, position) => {
  const later = layers.slice(position + 1).map((name) => `${name}/`);
  return forbidImports(
    `src/${layer}/**`,
    `^keelson|^(\\.\\./)+(${[...later, "index\\.js"].join("|")})`,
    `${layer}/ may import only from the layers before it.`,
  );
});

export default defineConfig(
  { ignores: ["dist", "bench/out", "**/node_modules"] },
  js.configs.recommended,
  tseslint.configs.strictTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-undef": "off",
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/switch-exhaustiveness-check": [
        "error",
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  {
    files: ["test/**", "bench/**", "**/*.test.ts", "**/*.js", "**/*.mjs", "**/*.cjs", "*.config.ts"],
    extends: [tseslint.configs.disableTypeChecked],
  },
  // `return ctx.setCondition(…)` is how a reconcile ends early.
  { files: ["examples/**"], rules: { "@typescript-eslint/no-confusing-void-expression": "off" } },
  layerOrder,
  {
    files: ["src/controller/{reconcile,children,externals}/**"],
    rules: {
      "@typescript-eslint/no-restricted-imports": [
        "error",
        {
          patterns: [
            {
              regex: "/(cache|client)/|/live-view\\.js",
              allowTypeImports: true,
              message: "reconcile/, children/ and externals/ reach a cluster only through the ClusterView.",
            },
          ],
        },
      ],
      "no-restricted-properties": [
        "error",
        { property: "client", message: "Read and write through the ClusterView, which handles echoes." },
      ],
    },
  },
  forbidImports(
    "src/endpointslice/**",
    "^keelson|^\\.\\./(?!(kinds/)?index\\.js)",
    "endpointslice/ is written on the public API alone.",
  ),
  forbidImports("examples/**", "/(src|dist)/", "Examples import only the package's public names."),
);
