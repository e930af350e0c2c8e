// Builds elements, in which a string is always text, and spells amounts and times.

/** @typedef {Node | string | number | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null>} Attributes */
/**
 * One page of a list. `kept` are rows of other pages that stay in sight.
 * @template Row
 * @typedef {{total: number, page: number, size: number, rows: Row[], kept?: Row[]}} Paged
 */

const SVG = new Set(["svg", "rect", "path", "line", "text"]);

/** @type {(tag: string, attributes?: Attributes, ...children: (Child | Child[])[]) => Element} */
export function h(tag, attributes = {}, ...children) {
  const element = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== false) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children.flat()));
  return element;
}

/** @type {(children: Child[]) => Node[]} */
function nodes(children) {
  const present = children.filter((child) => child || child === 0);
  return present.map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string, ...children: (Child | Child[])[]) => void} */
export function show(id, ...children) {
  match(byId(id), nodes(children.flat()));
}

/**
 * Changes only what differs, so that focus, selected text and scrolling outlast a refresh.
 * @type {(parent: Node, wanted: Node[]) => void}
 */
function match(parent, wanted) {
  wanted.forEach((fresh, at) => {
    const old = parent.childNodes[at];
    if (!old) {
      parent.appendChild(fresh);
    } else if (old instanceof Element && fresh instanceof Element && old.tagName === fresh.tagName) {
      old.getAttributeNames().filter((name) => !fresh.hasAttribute(name)).forEach((name) => old.removeAttribute(name));
      for (const { name, value } of fresh.attributes) {
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      }
      match(old, [...fresh.childNodes]);
    } else if (!old.isEqualNode(fresh)) {
      old.replaceWith(fresh);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * Rows are redrawn in place, so the focus is put back on what it was on, wherever that has moved.
 * @type {(draw: () => void) => void}
 */
export function keepingFocus(draw) {
  const before = document.activeElement;
  const keyed = ["data-work", "data-node", "data-fold", "data-tile"].flatMap((name) => {
    const value = before?.closest(`[${name}]`)?.getAttribute(name);
    return value ? [`[${name}="${CSS.escape(value)}"]`] : [];
  });
  const section = before?.closest("section");
  draw();
  if (keyed.length === 0 || document.activeElement?.closest(keyed[0])) return;
  const found = section?.querySelector(keyed[0]) ?? document.querySelector(keyed[0]);
  const button = found?.matches("button") ? found : found?.querySelector("button");
  if (button instanceof HTMLElement) button.focus({ preventScroll: true });
}

/** @type {(columns: string[], rows: Element[], empty: string) => Element} */
export function table(columns, rows, empty) {
  if (rows.length === 0) return h("p", { class: "empty" }, empty);
  const head = h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, rows));
}

/**
 * A button at either end keeps the focus, which a disabled one would lose.
 * @type {(list: string, paged: Paged<unknown>) => Child[]}
 */
export function pager(list, { total, page, size, rows }) {
  const last = page * size + rows.length;
  const button = (/** @type {string} */ label, /** @type {number} */ to, /** @type {boolean} */ isEnd) =>
    h("button", { "data-list": list, "data-page": to, "aria-disabled": String(isEnd) }, label);
  const range = `${count(page * size + 1)}–${count(last)} of ${count(total)}`;
  return total > size ? [range, button("Previous", page - 1, page === 0), button("Next", page + 1, last >= total)] : [];
}

/** @type {(number: number) => string} */
export const count = (number) => number.toLocaleString("en");

/** @type {(resource: string) => boolean} */
export const isBytes = (resource) => /^(memory$|ephemeral-storage$|hugepages-)/.test(resource);

/** @type {(units: number, resource: string) => string} */
export function figure(units, resource) {
  const power = isBytes(resource) && units >= 1 ? Math.min(6, Math.floor(Math.log2(units) / 10)) : 0;
  return Number((units / 1024 ** power).toFixed(power ? 1 : 2)) + ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power];
}

/** @type {(resources: Record<string, string>) => string} */
export const amounts = (resources) => Object.entries(resources).map(([name, amount]) => `${amount} ${name}`).join(", ");

/** @type {(stamp: string, now: number) => string} */
export function span(stamp, now) {
  const seconds = Math.floor(Math.abs(Date.parse(stamp) - now) / 1000);
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)}h${Math.floor((seconds % 3600) / 60)}m`;
  return `${Math.floor(seconds / 86400)}d`;
}

/** @type {(stamp: string, now: number) => string} */
export const until = (stamp, now) => (Date.parse(stamp) <= now ? "any moment" : `in ${span(stamp, now)}`);
