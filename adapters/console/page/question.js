// The form for what a tool asks her. The server checks her answer, and asks again if it does not fit.

import { exact, make } from "./dom.js";

/**
 * @typedef {{const: string, title?: string}} Titled
 * @typedef {{type?: string, title?: string, description?: string, default?: unknown, enum?: string[],
 *   oneOf?: Titled[], anyOf?: Titled[], items?: Field}} Field
 */

/** @param {string} question @param {unknown} schema It is the tool's, and may be anything. */
export function form(question, schema) {
  const fields = Object.entries(Object(Object(schema).properties)).map(([name, given]) => {
    /** @type {Field} */
    const field = Object(given);
    const control = controlFor(field);
    const label = make("label", "", make("span", "", String(field.title ?? name)), control);
    if (field.description) label.append(make("span", "meta", String(field.description)));
    return { name, control, label };
  });
  // Its last paragraph says how to answer without a form.
  const asked = question.slice(0, question.lastIndexOf("\n\n") >>> 0);
  const element = make(
    "form",
    "question",
    make("p", "prose", exact(asked)),
    ...fields.map(({ label }) => label),
  );
  const answer = () => {
    const values = fields.map(({ name, control }) => [name, valueIn(control)]);
    return Object.fromEntries(values.filter(([, value]) => value !== ""));
  };
  return { element, answer };
}

/** @param {Field} field */
function controlFor(field) {
  const { enum: plain, oneOf, anyOf } = Object(field.items ?? field);
  const offered = [plain, oneOf, anyOf].filter(Array.isArray).flat();
  if (offered.length) {
    const select = Object.assign(make("select", ""), { multiple: field.type === "array" });
    if (!select.multiple) select.append(new Option("", ""));
    for (const choice of offered) {
      const value = choice?.const ?? choice;
      select.append(
        new Option(choice?.title ?? value, value, false, [field.default].flat().includes(value)),
      );
    }
    return select;
  }
  const input = make("input", "");
  if (field.type === "boolean") [input.type, input.checked] = ["checkbox", field.default === true];
  else input.value = String(field.default ?? "");
  return input;
}

/** @param {HTMLInputElement | HTMLSelectElement} control */
function valueIn(control) {
  if (control instanceof HTMLInputElement)
    return control.type === "checkbox" ? control.checked : control.value;
  return control.multiple
    ? Array.from(control.selectedOptions, ({ value }) => value)
    : control.value;
}
