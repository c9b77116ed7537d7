// Forms, and what people type into them.
import { enable, failureLine, h, messageOf, whileBusy } from "./dom.js";

/** @import { Child, Properties } from "../../types.js" */

let lastID = 0;

/** @param {string} label @param {HTMLElement} input @param {string} hint */
function labelled(label, input, hint) {
  input.id = `field-${++lastID}`;
  if (hint) input.setAttribute("aria-describedby", `${input.id}-hint`);
  return h("div", "field", h("label", { htmlFor: input.id }, label), input, hint && h("span", { className: "soft", id: `${input.id}-hint` }, hint));
}

/** @param {string} label @param {string} name @param {Properties<HTMLInputElement>} [properties] */
export const field = (label, name, properties = {}, hint = "") => labelled(label, h("input", { name, autocapitalize: "off", spellcheck: false, ...properties }), hint);

/** @param {string} label @param {string} name */
export const lines = (label, name, hint = "") => labelled(label, h("textarea", { name, rows: 2, autocapitalize: "off", spellcheck: false }), hint);

/** @param {string} label @param {string} name @param {(string | [string, string])[]} options are values, or values with their labels. */
export function choice(label, name, options, chosen = "", hint = "") {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  return labelled(label, h("select", { name }, ...pairs.map(([value, text]) => h("option", { value, defaultSelected: value === chosen }, text))), hint);
}

/** @param {string} label @param {string} name @param {boolean} [defaultChecked] */
export const checkbox = (label, name, defaultChecked = false) => h("label", "check", h("input", { type: "checkbox", name, defaultChecked }), label);

/** Returns the trimmed text of each field in an element. A checkbox has "on" or nothing. @param {Element} parent */
export function valuesIn(parent) {
  const inputs = /** @type {NodeListOf<HTMLInputElement>} */ (parent.querySelectorAll("[name]"));
  return Object.fromEntries([...inputs].map((input) => [input.name, input.type === "checkbox" && !input.checked ? "" : input.value.trim()]));
}

/** @param {HTMLFormElement} parent @param {Record<string, string>} values */
export function setValues(parent, values) {
  for (const [name, value] of Object.entries(values)) /** @type {HTMLInputElement} */ (parent.elements.namedItem(name)).value = value;
}

/**
 * A form that shows why it failed, and then keeps what was typed.
 * @param {string} action @param {Child[]} fields @param {(values: Record<string, string>, form: HTMLFormElement) => unknown} submit
 */
export function form(action, fields, submit) {
  const failure = failureLine(), send = enable(h("button", "primary", action), true);
  const made = h("form", "", h("div", "fields", ...fields), failure, send);
  made.onsubmit = (event) => {
    event.preventDefault();
    failure.replaceChildren();
    whileBusy(send, () => submit(valuesIn(made), made)).catch((error) => failure.replaceChildren(messageOf(error)));
  };
  return made;
}

/** @type {Record<string, number>} */
const units = { d: 86_400, h: 3600, m: 60, s: 1 };

/** Reads a time such as 90, 5m or 1 h 30 min. An empty one is 0. @param {string} label @param {string} text */
export function parseTime(label, text) {
  const part = /\s*(\d+(?:\.\d+)?)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)/giy;
  if (/^\d*$/.test(text)) return Number(text);
  if (text.replace(part, "")) throw new Error(`${label} must be a time such as 90s, 5m, 2h or 7d, not “${text}”.`);
  return Math.round([...text.matchAll(part)].reduce((sum, [, count, unit]) => sum + Number(count) * units[unit[0].toLowerCase()], 0));
}

/** Writes seconds as parseTime reads them. 0 is empty. @param {number | null | undefined} seconds */
export function formatTime(seconds) {
  let left = seconds ?? 0;
  return Object.entries(units).flatMap(([unit, size]) => {
    const count = Math.floor(left / size);
    left -= count * size;
    return count ? `${count}${unit}` : [];
  }).join(" ");
}

/** Reads one KEY=VALUE from each line. @param {string} label @param {string} text */
export function parsePairs(label, text) {
  return Object.fromEntries(text.split("\n").map((line) => line.trim()).filter(Boolean).map((line) => {
    const at = line.indexOf("=");
    if (at < 1) throw new Error(`Each line of ${label} must be KEY=VALUE, not “${line}”.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  }));
}
