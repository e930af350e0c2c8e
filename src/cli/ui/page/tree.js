// The tree of cohorts and queues, with a bar for each quota.

import { count, figure, h, pager, show, table } from "./dom.js";

/**
 * @typedef {{flavor: string, resource: string, used: number} &
 *   Record<"nominal" | "borrowed" | "lent" | "draining" | "claimed" | "onNodes", number | null>} Quota
 * @typedef {{kind: string, name: string, inactive: string | null, running: number, waiting: number,
 *   quotas: Quota[], depth: number, isOpen: boolean | null}} Branch
 */

const PARTS = ["used", "borrowed", "draining", "claimed", "lent"];
const DEEPEST = 6;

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
  const short = quota.onNodes !== null && h("div", { class: "tight fault" }, `nodes have ${spell(quota.onNodes)}`);
  return [
    h("td", { class: "resource" }, quota.resource, h("span", { class: "faint" }, ` ${quota.flavor}`)),
    h("td", { class: "gauge" }, quota.nominal !== null && bar(quota)),
    h("td", { class: "tight" }, spell(quota.used), quota.nominal !== null && ` / ${spell(quota.nominal)}`),
    h("td", { class: "faint extras" }, words.map((word) => h("div", { class: "tight" }, word)), short),
  ];
}

/** @type {(tree: import("./dom.js").Paged<Branch>, chosen: string | null) => void} */
export function showTree(tree, chosen) {
  /** @type {(branch: Branch) => Element[]} */
  const rows = (branch) => {
    const [id, { depth, isOpen }] = [`${branch.kind}/${branch.name}`, branch];
    const rowspan = Math.max(1, branch.quotas.length);
    const fold = { "data-fold": id, "aria-expanded": String(isOpen), "aria-label": `Queues in ${branch.name}` };
    const name = h(
      "td",
      { rowspan, class: `name depth-${Math.min(depth, DEEPEST)}` },
      isOpen !== null ? h("button", { class: "fold", ...fold }) : h("span", { class: "fold" }),
      h("button", { class: branch.kind, "data-node": id, "aria-pressed": String(id === chosen) }, branch.name),
      branch.inactive && h("div", { class: "fault" }, branch.inactive),
    );
    const numbers = Object.entries({ run: branch.running, wait: branch.waiting });
    const first = [name, ...numbers.map(([label, number]) => h("td", { rowspan, "data-label": label }, count(number)))];
    const gauges = branch.quotas.length > 0 ? branch.quotas.map(gauge) : [[h("td", { colspan: 4, class: "faint" }, "no quota")]];
    return gauges.map((cells, at) => h("tr", { class: `${at ? "more" : ""} ${id === chosen ? "chosen" : ""}` }, at ? [] : first, cells));
  };
  const columns = ["Name", "Run", "Wait", "Resource", "", "Used", ""];
  show("tree", table(columns, tree.rows.flatMap(rows), "There are no queues to show."));
  show("tree-pager", pager("tree", tree));
  show("key", PARTS.map((part) => swatch(part, part)));
}

/** @type {(style: string, label: string) => Element} */
export function swatch(style, label) {
  const square = h("rect", { class: style, width: 10, height: 10, rx: 2 });
  return h("span", {}, h("svg", { width: 10, height: 10, "aria-hidden": "true" }, square), label);
}
