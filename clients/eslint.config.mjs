import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    rules: {
      "eqeqeq": "error",
      "prefer-const": "error",
      "no-undef": "off", // tsc knows Node's globals, and checks this
    },
  },
];
