// The tree of cohorts and queues, with a bar for each quota.

import { count, figure, h, show, table } from "./dom.js";

/**
 * @typedef {{flavor: string, resource: string, used: number} &
 *   Record<"nominal" | "borrowed" | "lent" | "draining" | "claimed", number | null>} Quota
 * @typedef {{kind: string, name: string, inactive: string | null, running: number, waiting: number,
 *   quotas: Quota[], children: Branch[]}} Branch
 */

const PARTS = ["used", "borrowed", "draining", "claimed", "lent"];
const DEEPEST = 6;
/** A larger tree starts with its inner cohorts folded. */
const MOST_UNFOLDED = 60;

/**
 * What drains is the top of what is used, and a claim shows where it goes beyond that.
 * @type {(quota: Quota) => Element}
 */
function bar(quota) {
  const [nominal, draining] = [quota.nominal ?? 0, quota.draining ?? 0];
  const borrowed = Math.max(0, (quota.borrowed ?? 0) - draining);
  const claimed = Math.max(0, (quota.claimed ?? 0) - draining);
  const lent = Math.max(0, Math.min(quota.lent ?? 0, nominal - quota.used - claimed));
  const whole = Math.max(nominal, quota.used + claimed) || 1;
  let x = 0;
  const parts = [quota.used - draining - borrowed, borrowed, draining, claimed, lent].map((units, at) => {
    const width = (100 * units) / whole;
    x += width;
    return width > 0 && h("rect", { class: PARTS[at], x: `${x - width}%`, width: `${width}%`, height: "100%" });
  });
  return h("svg", { class: "bar", "aria-hidden": "true" }, parts);
}

/** @type {(quota: Quota) => Element[]} */
function gauge(quota) {
  const spell = (/** @type {number} */ units) => figure(units, quota.resource);
  const extras = [quota.borrowed, quota.draining, quota.claimed, quota.lent];
  const words = extras.flatMap((units, at) => (units ? [`${spell(units)} ${PARTS[at + 1]}`] : []));
  return [
    h("td", {}, quota.resource, h("span", { class: "faint" }, ` ${quota.flavor}`)),
    h("td", { class: "gauge" }, quota.nominal !== null && bar(quota)),
    h("td", { class: "tight" }, spell(quota.used), quota.nominal !== null && ` / ${spell(quota.nominal)}`),
    h("td", { class: "faint" }, words.map((word) => h("div", { class: "tight" }, word))),
  ];
}

/** @type {(tree: Branch[]) => number} */
const size = (tree) => tree.reduce((sum, branch) => sum + 1 + size(branch.children), 0);

/** @type {(tree: Branch[], chosen: string, toggled: Set<string>) => void} */
export function showTree(tree, chosen, toggled) {
  const isLarge = size(tree) > MOST_UNFOLDED;
  /** @type {(branch: Branch, depth: number) => Element[]} */
  const rows = (branch, depth) => {
    const id = `${branch.kind}/${branch.name}`;
    const isOpen = (isLarge && (depth > 0 || tree.length > 1)) === toggled.has(id);
    const rowspan = Math.max(1, branch.quotas.length);
    const fold = { "data-fold": id, "aria-expanded": String(isOpen), "aria-label": `Queues in ${branch.name}` };
    const name = h(
      "td",
      { rowspan, class: `name depth-${Math.min(depth, DEEPEST)}` },
      branch.children.length > 0 ? h("button", { class: "fold", ...fold }) : h("span", { class: "fold" }),
      h("button", { class: branch.kind, "data-node": id, "aria-pressed": String(id === chosen) }, branch.name),
      branch.inactive && h("div", { class: "fault" }, branch.inactive),
    );
    const first = [name, ...[branch.running, branch.waiting].map((number) => h("td", { rowspan }, count(number)))];
    const gauges = branch.quotas.length > 0 ? branch.quotas.map(gauge) : [[h("td", { colspan: 4, class: "faint" }, "no quota")]];
    const own = gauges.map((cells, at) => h("tr", { class: `${at ? "more" : ""} ${id === chosen ? "chosen" : ""}` }, at ? [] : first, cells));
    return [...own, ...(isOpen ? branch.children.flatMap((child) => rows(child, depth + 1)) : [])];
  };
  const columns = ["Name", "Run", "Wait", "Resource", "", "Used", ""];
  show("tree", table(columns, tree.flatMap((root) => rows(root, 0)), "There are no queues to show."));
  show("key", PARTS.map((part) => swatch(part, part)));
}

/** @type {(style: string, label: string) => Element} */
export function swatch(style, label) {
  const square = h("rect", { class: style, width: 10, height: 10, rx: 2 });
  return h("span", {}, h("svg", { width: 10, height: 10, "aria-hidden": "true" }, square), label);
}
