// Asks for the board every two seconds and after each choice, and has it drawn.

import { showBudgets } from "./budgets.js";
import { showChart } from "./chart.js";
import { byId, count, h, show } from "./dom.js";
import { showMap } from "./map.js";
import { showTree } from "./tree.js";
import { showGangs, showPreemptions, showWaiting } from "./work.js";

/**
 * @typedef {{now: number, server: string, scope: string, notes: string[], tree: import("./tree.js").Branch[],
 *   chart: import("./chart.js").Chart | null, map: import("./map.js").Map | null, waiting: import("./work.js").Waiting,
 *   budgets: {total: number, rows: import("./budgets.js").Burn[]},
 *   gangs: {total: number, rows: import("./work.js").Work[]}, preemptions: import("./work.js").Preemption[]}} Board
 */

const PAUSE = 2000;
const choice = { node: "", quota: "", filter: "", page: "0", flavor: "", find: "", sheet: "0", tile: "" };
/** What each field begins anew. */
const FIELDS = { filter: { page: "0" }, quota: {}, flavor: { sheet: "0", tile: "" }, find: { sheet: "0" } };
/** @type {Set<string>} */
const toggled = new Set();
let open = "";
let serial = 0;
let timer = 0;

/** @type {(path: string) => Promise<any>} */
async function ask(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(30_000) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

/** @type {(board: Board, detail: import("./work.js").Detail | null) => void} */
function draw(board, detail) {
  const sum = (/** @type {"running" | "waiting"} */ field) => count(board.tree.reduce((all, root) => all + root[field], 0));
  show("summary", h("b", {}, sum("running")), " running, ", h("b", {}, sum("waiting")), " waiting in queues");
  show("link", h("span", { class: "live" }, board.server));
  show("notes", board.notes.map((note) => h("p", {}, `${note}.`)));
  showTree(board.tree, choice.node, toggled);
  showChart(board.chart, board.now);
  showBudgets(board.budgets, board.now);
  showMap(board.map, choice.tile, open, detail, board.now);
  const places = [choice.node.replace("/", " "), board.scope && `namespace ${board.scope}`].filter(Boolean);
  show("waiting-title", places.length > 0 ? `Waiting in ${places.join(", ")}` : "Waiting");
  showWaiting(board.waiting, open, detail, board.now);
  showGangs(board.gangs, board.now);
  showPreemptions(board.preemptions, board.now);
}

/** @type {() => Promise<void>} */
async function refresh() {
  const own = ++serial;
  clearTimeout(timer);
  const asked = [ask(`data/board?${new URLSearchParams(choice)}`), open ? ask(`data/explanation?${open}`) : null];
  const answers = await Promise.all(asked).catch(() => null);
  // A later choice has overtaken this one.
  if (own !== serial) return;
  if (!document.hidden) timer = setTimeout(refresh, PAUSE);
  document.body.classList.toggle("stale", !answers);
  if (answers) draw(answers[0], answers[1]);
  else show("link", h("span", { class: "fault" }, "muster ui does not answer, so this is out of date"));
}

document.addEventListener("click", (event) => {
  const target = /** @type {Element} */ (event.target).closest("[data-node], [data-fold], [data-work], [data-page], [data-tile], [data-sheet]");
  if (!(target instanceof HTMLElement)) return;
  const { node, fold, work, page, tile, sheet } = target.dataset;
  if (node) Object.assign(choice, { node: node === choice.node ? "" : node, page: "0" });
  if (fold && !toggled.delete(fold)) toggled.add(fold);
  if (work) open = work === open ? "" : work;
  if (page) choice.page = page;
  if (tile) choice.tile = tile === choice.tile ? "" : tile;
  if (sheet) choice.sheet = sheet;
  refresh();
});
for (const [field, anew] of Object.entries(FIELDS)) {
  byId(field).addEventListener("input", (event) => {
    Object.assign(choice, { [field]: /** @type {HTMLInputElement} */ (event.target).value }, anew);
    refresh();
  });
}
document.addEventListener("visibilitychange", refresh);
refresh();
