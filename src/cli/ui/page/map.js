// The map: a tile for each rack with a square for each node, and who holds what in the tile that is open.

import { amounts, byId, count, h, pager, show, table } from "./dom.js";
import { explain, idOf, named } from "./explanation.js";
import { swatch } from "./tree.js";

/**
 * @typedef {[isUsable: boolean, isFree: boolean, isFound: boolean, shares: number[]]} Cell
 * @typedef {{id: string, name: string, cells: Cell[]}} Tile
 * @typedef {Record<string, string>} Amounts
 * @typedef {import("./explanation.js").Name & {workload: string | null, tenure: string, pods: number, uses: Amounts}} Holder
 * @typedef {{node: {name: string, isUsable: boolean, isFree: boolean, allocatable: Amounts, free: Amounts},
 *   holders: Holder[], total: number, hasOthers: boolean}} Row
 * @typedef {{flavors: string[], flavor: string, level: string | null, resource: string,
 *   nodes: {all: number, free: number, failed: number}, domains: {all: number, free: number},
 *   tiles: {total: number, page: number, size: number, rows: Tile[]}, open: {name: string, rows: Row[]} | null}} Map
 */

const SHARES = ["running", "expected", "stopping", "claimed", "unqueued"];
/** From the bottom of a node up. A claim is last, since it counts on the room of what stops. */
const STACK = [4, 0, 1, 2, 3];
const SIDE = 10;
const STEP = SIDE + 2;
/** Up to so many nodes are drawn twice as large. */
const FEW = 200;

/**
 * One path for each look, and not an element for each node, keeps thousands of them quick.
 * @type {(cells: Cell[], columns: number, scale: number) => Element}
 */
function squares(cells, columns, scale) {
  /** @type {Record<string, string>} */
  const paths = Object.fromEntries(["free", ...SHARES, "claim", "failed", "dimmed"].map((look) => [look, ""]));
  cells.forEach(([isUsable, , isFound, shares], at) => {
    const [x, y] = [1 + (at % columns) * STEP, 1 + Math.floor(at / columns) * STEP];
    const box = (/** @type {number} */ from, /** @type {number} */ to) => `M${x} ${y + SIDE - to}h${SIDE}v${to - from}h-${SIDE}z`;
    paths.free += box(0, SIDE);
    let top = 0;
    for (const part of STACK) {
      const share = shares[part] - (part === 3 ? shares[2] : 0);
      const next = share > 0 ? Math.min(SIDE, top + Math.max(1, (SIDE * share) / 100)) : top;
      if (next > top) paths[SHARES[part]] += box(top, next);
      top = next;
    }
    if (shares[3] > 0) paths.claim += `M${x + 0.5} ${y + 0.5}h${SIDE - 1}v${SIDE - 1}h-${SIDE - 1}z`;
    if (!isUsable) paths.failed += `M${x + 1} ${y + 1}l${SIDE - 2} ${SIDE - 2}m0 -${SIDE - 2}l-${SIDE - 2} ${SIDE - 2}`;
    if (!isFound) paths.dimmed += `M${x - 1} ${y - 1}h${STEP}v${STEP}h-${STEP}z`;
  });
  const [width, height] = [columns * STEP, Math.ceil(cells.length / columns) * STEP];
  const size = { viewBox: `0 0 ${width} ${height}`, width: width * scale, height: height * scale, "aria-hidden": "true" };
  return h("svg", size, Object.entries(paths).map(([look, d]) => d && h("path", { class: look, d })));
}

/**
 * What the squares show, in words.
 * @type {(tile: Tile) => string}
 */
function summary({ name, cells }) {
  const some = (/** @type {(cell: Cell) => unknown} */ is) => cells.filter(is).length;
  const parts = SHARES.map((share, at) => [some((cell) => cell[3][at]), `with ${share} work`]);
  const others = [...parts, [some((cell) => !cell[0]), "failed"]].filter(([nodes]) => nodes).map((part) => part.join(" "));
  return [`${name}: ${some((cell) => cell[1])} of ${cells.length} nodes free`, ...others].join(", ");
}

/** @type {(row: Row, resource: string, open: string) => Element} */
function nodeRow({ node, holders, total, hasOthers }, resource, open) {
  const held = holders.map((it) => {
    const button = h("button", { "data-work": idOf(it), "aria-expanded": String(idOf(it) === open) }, named(it));
    const pods = `${it.pods} pod${it.pods === 1 ? "" : "s"}`;
    return h("div", {}, button, " ", h("span", { class: `badge ${it.tenure}` }, it.tenure), ` ${pods}, ${amounts(it.uses)}`);
  });
  const rest = [total > held.length && `and ${count(total - held.length)} more`, hasOthers && "pods that Muster does not queue"];
  const taken = Object.entries(node.allocatable).filter(([name, all]) => name === resource || node.free[name] !== all);
  const free = taken.map(([name, all]) => h("div", {}, `${node.free[name]} of ${all} ${name}`));
  return h(
    "tr",
    {},
    h("td", { class: "tight" }, node.name),
    h("td", { class: "tight" }, node.isUsable ? free : h("span", { class: "fault" }, "not ready, or cordoned")),
    h("td", {}, held, rest.map((words) => words && h("div", { class: "faint" }, words))),
  );
}

/** @type {(map: Map | null, chosen: string, open: string, detail: import("./explanation.js").Detail | null, now: number) => void} */
export function showMap(map, chosen, open, detail, now) {
  byId("map").hidden = !map;
  if (!map) return;
  const { nodes, domains, tiles } = map;
  show("flavor", map.flavors.map((name) => h("option", { value: name }, name)));
  /** @type {HTMLSelectElement} */ (byId("flavor")).value = map.flavor;
  const sums = [
    map.level && `${count(domains.free)} of ${count(domains.all)} ${map.level} domains wholly free`,
    `${count(nodes.free)} of ${count(nodes.all)} nodes free`,
    nodes.failed > 0 && `${count(nodes.failed)} failed`,
  ];
  show("map-sums", `${sums.filter(Boolean).join(", ")}. A square is the ${map.resource} of one node.`);
  const cross = h("svg", { width: 10, height: 10, "aria-hidden": "true" }, h("path", { class: "failed", d: "M1 1l8 8m0 -8l-8 8" }));
  show("map-key", [...SHARES, "free"].map((look) => swatch(look, look)), h("span", {}, cross, "failed"));

  const largest = Math.max(1, ...tiles.rows.map((tile) => tile.cells.length));
  const columns = largest <= 8 ? largest : Math.ceil(Math.sqrt(largest * 1.2));
  // Tab stops at one tile, and the arrow keys lead to the others.
  const focused = document.activeElement?.getAttribute("data-tile");
  const stop = [focused, chosen].find((id) => tiles.rows.some((tile) => tile.id === id)) ?? tiles.rows[0]?.id;
  const buttons = tiles.rows.map((tile) => {
    const [words, tabindex] = [summary(tile), tile.id === stop ? 0 : -1];
    const attributes = { "data-tile": tile.id, "aria-pressed": String(tile.id === chosen), "aria-label": words, title: words, tabindex };
    return h("button", attributes, squares(tile.cells, columns, nodes.all > FEW ? 1 : 2), h("span", {}, tile.name));
  });
  const empty = nodes.all ? "Nothing is found." : "No node has the labels of this flavor and its topology.";
  show("tiles", buttons.length > 0 ? buttons : h("p", { class: "empty" }, empty));
  show("sheets", pager("sheet", tiles));

  const isHeld = detail && idOf(detail.explanation) === open && map.open?.rows.some((row) => row.holders.some((it) => idOf(it) === open));
  const rows = map.open?.rows.map((row) => nodeRow(row, map.resource, open)) ?? [];
  show(
    "rack",
    map.open && [h("h3", {}, map.open.name), h("div", { class: "scroll" }, table(["Node", "Free", "Held by"], rows, ""))],
    isHeld && h("div", { class: "detail" }, h("h3", {}, named(detail.explanation)), explain(detail, now)),
  );
}

byId("tiles").addEventListener("keydown", (event) => {
  const all = /** @type {HTMLElement[]} */ ([...byId("tiles").querySelectorAll("[data-tile]")]);
  const at = all.indexOf(/** @type {HTMLElement} */ (event.target));
  const across = all.filter((tile) => tile.offsetTop === all[0].offsetTop).length;
  /** @type {Record<string, number>} */
  const targets = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - across, ArrowDown: at + across, Home: 0, End: all.length - 1 };
  const next = all[targets[event.key]];
  if (at < 0 || !next || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  all.forEach((tile) => (tile.tabIndex = tile === next ? 0 : -1));
  next.focus();
});
