import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".tools", ".rouse", "bin"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.node, ...globals.browser }, parserOptions: { ecmaFeatures: { jsx: true } } } },
];
