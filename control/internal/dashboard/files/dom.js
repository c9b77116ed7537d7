// Builds elements. A string only ever becomes text.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const valueOf = (id) => /** @type {HTMLInputElement} */ (byId(id)).value;

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Fills an element again only if its inputs have changed, so that focus, selections and tooltips last.
 * @param {Element} parent @param {unknown} inputs @param {() => (Node | string)[]} children
 */
export function fill(parent, inputs, children) {
  const key = JSON.stringify(inputs);
  if (drawnFrom.get(parent) === key) return;
  drawnFrom.set(parent, key);
  parent.replaceChildren(...children());
}

/** @param {string} text */
export function notify(text) {
  byId("notice").textContent = text;
  byId("notice").showPopover();
}
