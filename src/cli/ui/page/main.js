// Asks for the board every two seconds and after each choice, and has it drawn. All choices are in the address.

import { showBudgets } from "./budgets.js";
import { showChart } from "./chart.js";
import { byId, count, h, keepingFocus, show, span } from "./dom.js";
import { showMap } from "./map.js";
import { showTree } from "./tree.js";
import { showLists } from "./work.js";

/**
 * @typedef {import("./work.js").Lists & {now: number, lookedAt: number, server: string, scope: string, program: string,
 *   outage: string | null, lost: string | null, notes: string[], chosen: string | null,
 *   counts: Record<"waiting" | "running" | "draining", number>, tree: import("./dom.js").Paged<import("./tree.js").Branch>,
 *   chart: import("./chart.js").Chart | null, map: import("./map.js").Map | null,
 *   budgets: import("./dom.js").Paged<import("./budgets.js").Burn>}} Board
 */

const PAUSE = 2000;
const PATIENCE = 4000;
/** A look that is older than this has its age shown. */
const OLD = 20_000;
const LISTS = ["waiting", "running", "draining", "ended", "gangs", "preemptions", "unqueued"];
/** What each field begins anew. */
const FIELDS = { filter: LISTS, queue: ["tree"], quota: [], flavor: ["sheet", "tile"], find: ["sheet"] };
let choice = new URLSearchParams();
/** @type {import("./explanation.js").Detail | null} */
let detail = null;
let serial = 0;
let timer = 0;

/** @type {(path: string, patience: number) => Promise<any>} */
async function ask(path, patience) {
  const response = await fetch(path, { signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

/** @type {(why: string | null, server?: string) => void} */
function showLink(why, server) {
  document.body.classList.toggle("stale", Boolean(why));
  show("stale", why && `This page is out of date: ${why}.`);
  show("link", h("span", { class: why ? "dot lost" : "dot" }, why ? "not live" : server));
}

/** @type {(board: Board) => void} */
function draw(board) {
  const { now, counts } = board;
  const sums = Object.entries(counts).filter(([state, all]) => all > 0 || state !== "draining").reverse();
  const age = now - board.lookedAt > OLD && `, as of ${span(new Date(board.lookedAt).toISOString(), now)} ago`;
  show("summary", sums.flatMap(([state, all], at) => [at > 0 && ", ", h("b", {}, count(all)), ` ${state}`]), age);
  showLink(board.lost && `the API server does not answer (${board.lost})`, board.server);
  show("outage", board.outage && `${board.outage}.`);
  const gone = choice.has("node") && !board.chosen ? [`${choice.get("node")?.replace("/", " ")} does not exist, so all queues are shown`] : [];
  show("notes", [...gone, ...board.notes].map((note) => h("p", {}, `${note}.`)));
  show("share", `${board.program} ui '#${choice}'`);
  showTree(board.tree, board.chosen);
  showChart(board.chart);
  showBudgets(board.budgets, now);
  const open = choice.get("work") ?? "";
  showMap(board.map, choice.get("tile") ?? "", open, detail, now);
  const places = [board.chosen?.replace("/", " "), board.scope && `namespace ${board.scope}`].filter(Boolean);
  show("work-title", places.length > 0 ? `Work in ${places.join(", ")}` : "Work");
  showLists(board, open, detail, now);
}

/** @type {() => Promise<void>} */
async function refresh() {
  const own = ++serial;
  clearTimeout(timer);
  const query = new URLSearchParams(choice);
  query.set("focus", document.activeElement?.closest("[data-work]")?.getAttribute("data-work") ?? "");
  // An explanation may take the operator a while, and the rest does not wait for it.
  const told = choice.has("work") ? ask(`data/explanation?${choice}`, 40_000).catch(() => detail) : null;
  const board = await ask(`data/board?${query}`, PATIENCE).catch(() => null);
  // A later choice has overtaken this one.
  if (own !== serial) return;
  if (board) keepingFocus(() => draw(board));
  else showLink("muster ui does not answer");
  const fresh = await told;
  if (own !== serial) return;
  detail = fresh;
  if (board && told) keepingFocus(() => draw(board));
  if (!document.hidden) timer = setTimeout(refresh, PAUSE);
}

/**
 * An empty value takes a choice back. Typing makes no step for the Back button.
 * @type {(changes: Record<string, string>, anew: string[], isStep: boolean) => void}
 */
function choose(changes, anew, isStep) {
  anew.forEach((name) => choice.delete(name));
  Object.entries(changes).forEach(([name, value]) => (value ? choice.set(name, value) : choice.delete(name)));
  history[isStep ? "pushState" : "replaceState"](null, "", choice.size > 0 ? `#${choice}` : location.pathname);
  refresh();
}

/** @type {() => void} */
function readAddress() {
  choice = new URLSearchParams(location.hash.slice(1));
  for (const field of ["filter", "queue", "find"]) /** @type {HTMLInputElement} */ (byId(field)).value = choice.get(field) ?? "";
  refresh();
}

document.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target).closest("[data-node], [data-fold], [data-work], [data-list], [data-tile]");
  if (!(target instanceof HTMLElement) || target.ariaDisabled === "true") return;
  const { node, fold, work, list, page, tile } = target.dataset;
  const toggle = (/** @type {string} */ name, /** @type {string} */ value) => ({ [name]: choice.get(name) === value ? "" : value });
  if (node) choose(toggle("node", node), LISTS, true);
  if (work) choose(toggle("work", work), [], true);
  if (tile) choose(toggle("tile", tile), [], true);
  if (list) choose({ [list]: page === "0" ? "" : (page ?? "") }, [], true);
  if (fold) {
    const folds = new Set(choice.get("folds")?.split(","));
    if (!folds.delete(fold)) folds.add(fold);
    choose({ folds: [...folds].join() }, [], false);
  }
});
for (const [field, anew] of Object.entries(FIELDS)) {
  byId(field).addEventListener("input", (event) => choose({ [field]: /** @type {HTMLInputElement} */ (event.target).value }, anew, false));
}
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && choice.has("work")) choose({ work: "" }, [], true);
  if (event.key !== "/" || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId("filter").focus();
});
document.addEventListener("visibilitychange", refresh);
addEventListener("popstate", readAddress);
readAddress();
