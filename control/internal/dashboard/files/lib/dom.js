// Builds elements. A string only ever becomes text.

/** @import { Child, Properties } from "../../types.js" */

/** @param {Child[]} children */
const present = (children) => children.filter((child) => child !== false && child !== undefined);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string | Properties<HTMLElementTagNameMap[Tag]>} properties A string is the class. @param {Child[]} children
 */
export function h(tag, properties = "", ...children) {
  const made = document.createElement(tag);
  Object.assign(made, typeof properties === "string" ? { className: properties } : properties);
  made.append(...present(children));
  return made;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} title @param {Child[]} children */
export const card = (title, ...children) => h("section", "card", h("h2", "", title), ...children);

/** A place for a failure, which takes no room until it has one. */
export const failureLine = () => h("p", { className: "error", role: "alert" });

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Fills an element again only if its inputs have changed, so that focus, selections and tooltips last.
 * @param {Element} parent @param {unknown} inputs @param {() => Child[]} children
 */
export function fill(parent, inputs, children) {
  const key = JSON.stringify(inputs);
  if (drawnFrom.get(parent) === key) return;
  drawnFrom.set(parent, key);
  parent.replaceChildren(...present(children()));
}

/** @param {Element} parent @param {string} text */
export const setText = (parent, text) => fill(parent, text, () => [text]);

/** @param {Element} list @param {[string, string | null | undefined][]} pairs Those with no value are left out. */
export function setFacts(list, pairs) {
  fill(list, pairs, () => pairs.flatMap(([name, value]) => (typeof value === "string" ? [h("dt", "", name), h("dd", "", value)] : [])));
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} text */
export function notify(text) {
  byId("notice").textContent = text;
  byId("notice").showPopover();
}

/** Whether a person may be about to press something in an element. A finger cannot be seen coming. @param {Element} element */
export const isAimedAt = (element) => element.matches(":hover, :has(:focus-visible)") || matchMedia("(hover: none)").matches;

// A button that cannot be pressed keeps its place and its focus, so it has aria-disabled and not disabled.
let locked = false;
const off = new WeakSet(), busy = new WeakSet();

/** @param {Element} button */
const sync = (button) => button.setAttribute("aria-disabled", String(locked || off.has(button) || busy.has(button)));

/** Turns every button of the page off, or back to what it was. @param {boolean} lock */
export function lockButtons(lock) {
  if (locked === lock) return;
  locked = lock;
  byId("page").querySelectorAll("button").forEach(sync);
}

/** @template {Element} T @param {T} button @param {unknown} on */
export function enable(button, on) {
  off[on ? "delete" : "add"](button);
  sync(button);
  return button;
}

/** Keeps a button off while work runs. @param {Element} button @param {() => unknown} work */
export async function whileBusy(button, work) {
  busy.add(button);
  sync(button);
  try {
    await work();
  } finally {
    busy.delete(button);
    sync(button);
  }
}

/**
 * @param {string} label @param {() => void} act It may return a promise, whose failure is shown as a notice.
 * @param {{ask?: () => string, className?: string}} [options] ask gives a question that must be confirmed first.
 */
export function button(label, act, { ask, className = "" } = {}) {
  const made = h("button", { type: "button", className }, label);
  made.onclick = () => {
    if (!ask?.() || confirm(ask())) whileBusy(made, act).catch((error) => notify(`${label} failed: ${messageOf(error)}.`));
  };
  return enable(made, true);
}

// The second click of a double click may land on a button that the first has put there.
addEventListener("click", (click) => {
  const pressed = click.target instanceof Element && click.target.closest("button");
  if (!pressed || (pressed.ariaDisabled !== "true" && click.detail < 2)) return;
  click.preventDefault();
  click.stopPropagation();
}, { capture: true });
