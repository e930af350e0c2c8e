// The lists of work in each state, and those of gangs, preemptions and pods outside queues.

import { amounts, byId, count, h, pager, show, span, table, until } from "./dom.js";
import { explain, idOf, named, someOf } from "./explanation.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./explanation.js").Work} Work
 * @typedef {import("./explanation.js").Name} Name
 * @typedef {import("./explanation.js").Eviction & {victim: Name}} Preemption
 * @typedef {Name & {pods: number, holds: Record<string, string>, nodes: string[], since: string}} Unqueued
 * @typedef {Record<"waiting" | "running" | "draining" | "ended" | "gangs", import("./dom.js").Paged<Work>> &
 *   {preemptions: import("./dom.js").Paged<Preemption>, unqueued: import("./dom.js").Paged<Unqueued>}} Lists
 * @typedef {Record<string, (work: Work, now: number) => Child | Child[]>} Columns
 */

const STUCK = /^(Misconfigured|ExceedsMaxQuota|NoMatchingFlavor|TopologyPlacementFailed|PodsFailing|PodsMissing|Failed)$/;

/** @type {(work: Work) => Element} */
function badge({ state, reason }) {
  const isSaid = state === "Waiting" || state === "Finished" || reason.startsWith("Pods");
  return h("span", { class: `badge ${STUCK.test(reason) ? "Stuck" : reason === "PodsStarting" ? "Waiting" : state}` }, isSaid ? reason : state);
}

/**
 * A row names the queue already, and has room for little.
 * @type {(work: Work) => Child[]}
 */
const why = (work) => [badge(work), work.reason !== "Admitted" && ` ${work.message.replace(/ClusterQueue \S+ has no room for pod set \S+ in /, "In ")}`];

/** @type {Columns} */
const SHARED = { Queue: (work) => work.clusterQueue ?? work.localQueue ?? "–", Priority: (work) => work.priority ?? "–" };
/** @type {(work: Work) => string} */
const size = (work) => (amounts(work.needs) || "–") + (work.flavors.length > 0 ? ` in ${work.flavors.join(", ")}` : "");
/** @type {Columns} */
const STARTED = {
  ...SHARED,
  Holds: size,
  Pods: ({ progress, pods }) => (progress ? `${count(progress.running)} of ${count(progress.of)}` : count(pods)),
  For: (work, now) => span(work.since, now),
  Ends: (work, now) => (work.endsBy ? until(work.endsBy, now) : "unknown"),
  State: why,
};
/** @type {Record<"waiting" | "running" | "draining" | "ended", Columns>} */
const COLUMNS = {
  waiting: {
    ...SHARED,
    Needs: (work) => amounts(work.needs) || "–",
    Place: ({ place }) => (place ? `${place.exact ? "" : "~"}${count(place.position)} of ${count(place.of)}` : "–"),
    Waited: (work, now) => span(work.since, now),
    Start: (work, now) => (work.estimatedStart ? until(work.estimatedStart, now) : "unknown"),
    Why: why,
  },
  running: STARTED,
  draining: STARTED,
  ended: { ...SHARED, Held: size, Ended: (work, now) => `${span(work.since, now)} ago`, How: why },
};

/**
 * A phone shows no headings, so each cell has its own.
 * @type {(label: string, content: Child | Child[]) => Element}
 */
const cell = (label, content) => h("td", { "data-label": label }, content);

/** @type {(name: keyof Lists, list: import("./dom.js").Paged<unknown>, columns: string[], rows: Element[]) => void} */
function showList(name, list, columns, rows) {
  byId(`${name}-part`).hidden = list.total === 0 && name !== "waiting" && name !== "running";
  show(`${name}-count`, count(list.total));
  show(`${name}-pager`, pager(name, list));
  show(name, table(columns, rows, "None here."));
}

/** @type {(lists: Lists, open: string, detail: import("./explanation.js").Detail | null, now: number) => void} */
export function showLists(lists, open, detail, now) {
  for (const name of /** @type {(keyof COLUMNS)[]} */ (Object.keys(COLUMNS))) {
    const [{ rows, kept = [] }, columns] = [lists[name], Object.entries(COLUMNS[name])];
    const lines = [...kept, ...rows].flatMap((work) => {
      const isOpen = idOf(work) === open;
      const button = h("button", { "aria-expanded": String(isOpen) }, named(work));
      const title = h("td", { class: "title" }, button, kept.includes(work) && h("span", { class: "faint" }, " (from another page)"));
      const cells = columns.map(([label, draw], at) => cell(label, at + 1 < columns.length ? draw(work, now) : h("div", {}, draw(work, now))));
      const row = h("tr", { "data-work": idOf(work), class: isOpen && "chosen" }, title, cells);
      const told = isOpen && detail && idOf(detail.explanation) === open && explain(detail, now);
      return isOpen ? [row, h("tr", { class: "detail" }, h("td", { colspan: columns.length + 1 }, told || "Asking…"))] : [row];
    });
    showList(name, lists[name], ["Work", ...columns.map(([label]) => label)], lines);
  }
  /** @type {<Row>(name: keyof Lists, list: import("./dom.js").Paged<Row>, columns: string[], draw: (row: Row) => (Child | Child[])[]) => void} */
  const showPlain = (name, list, columns, draw) => {
    const line = (/** @type {(Child | Child[])[]} */ [first, ...rest]) => h("tr", {}, h("td", { class: "title" }, first), rest.map((it, at) => cell(columns[at + 1], it)));
    showList(name, list, columns, list.rows.map(draw).map(line));
  };
  showPlain("gangs", lists.gangs, ["Gang", "Queue", "Pods", "For", "State"], (work) => {
    const fit = work.gang?.fit ?? null;
    const pods = fit === null ? `${work.gang?.running} of ${work.pods} run` : `${fit} of ${work.pods} fit`;
    return [named(work), work.clusterQueue ?? "–", pods, span(work.since, now), badge(work)];
  });
  showPlain("preemptions", lists.preemptions, ["Work", "When", "Why"], (it) => [named(it.victim), `${span(it.time, now)} ago`, it.message]);
  showPlain("unqueued", lists.unqueued, ["Owner", "Holds", "Pods", "For", "Nodes"], (it) => [named(it), amounts(it.holds), it.pods, span(it.since, now), someOf(it.nodes)]);
}
