// The lists of work: what waits and why, gangs, and preemptions.

import { amounts, count, h, pager, show, span, table, until } from "./dom.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{namespace: string, name: string}} Name
 * @typedef {Name & {workload: string | null, clusterQueue: string | null, priority: number | null, state: string,
 *   since: string, reason: string, message: string, pods: number, needs: Record<string, string>,
 *   place: {position: number, of: number} | null, estimatedStart: string | null,
 *   gang: {fit: number | null, running: number} | null}} Work
 * @typedef {Name & {priority: number | null, holds: Record<string, string>, endsBy: string | null, nodes: string[],
 *   moves: boolean, message: string}} Other
 * @typedef {{podSet: string, message: string}} Site
 * @typedef {{time: string, reason: string, message: string}} Eviction
 * @typedef {Work & {shortfalls: {flavor: string, message: string}[], holders: Other[], victims: Other[],
 *   checks: {name: string, state: string, message: string}[], eviction: Eviction | null, remedies: string[],
 *   sites: Site[], movesTo: Site[], loss: {message: string} | null, behind: Name | null,
 *   startNote: string | null, notes: string[]}} Explanation
 * @typedef {{explanation: Explanation, isItemised: boolean, holders: number, victims: number}} Detail
 * @typedef {{total: number, page: number, size: number, rows: Work[]}} Waiting
 * @typedef {Eviction & {victim: Name, by: Name}} Preemption
 */

const MOST_NODES = 4;

/**
 * It is also the query that asks for its explanation.
 * @type {(work: Name & {workload: string | null}) => string}
 */
export const idOf = ({ namespace, name, workload }) => String(new URLSearchParams({ namespace, name, workload: workload ?? "" }));

/** @type {(work: Name) => Child[]} */
export const named = (work) => [work.name, h("span", { class: "faint" }, ` ${work.namespace}`)];

/**
 * A row names the queue already, and has room for little.
 * @type {(message: string) => string}
 */
const gist = (message) => message.replace(/ClusterQueue \S+ has no room for pod set \S+ in /, "In ");

/** @type {(work: Work) => Element} */
function badge(work) {
  const isStuck = /Misconfigured|ExceedsMaxQuota|NoMatchingFlavor|TopologyPlacementFailed/.test(work.reason);
  return h("span", { class: `badge ${isStuck ? "Stuck" : work.state}` }, work.state === "Waiting" ? work.reason : work.state);
}

/** @type {(others: Other[], total: number, now: number) => Child[]} */
function othersOf(others, total, now) {
  const rows = others.map((other) => {
    const end = other.endsBy ? `ends ${until(other.endsBy, now)}` : "no known end";
    const more = other.nodes.length > MOST_NODES ? ` and ${other.nodes.length - MOST_NODES} more` : "";
    const on = other.nodes.length > 0 ? ` on ${other.nodes.slice(0, MOST_NODES).join(", ")}${more}` : "";
    const cells = [named(other), amounts(other.holds) + on, `priority ${other.priority ?? "unknown"}`, end, other.message];
    return h("tr", {}, cells.map((cell) => h("td", {}, cell)));
  });
  return total ? [h("table", {}, h("tbody", {}, rows)), total > rows.length && `and ${count(total - rows.length)} more`] : [];
}

/** @type {(detail: Detail, now: number) => Element} */
export function explain({ explanation: it, isItemised, holders, victims }, now) {
  const when = it.estimatedStart && h("b", {}, `${until(it.estimatedStart, now)}, `);
  const where = (/** @type {Site[]} */ all) => all.map((site) => (all.length > 1 ? `pod set ${site.podSet}: ` : "") + site.message);
  /** @type {[string, (Child | Child[])[]][]} */
  const sections = [
    ["Why", isItemised || ["Running", "Moving"].includes(it.state) ? [] : [it.message]],
    ["Lacks", it.loss ? [it.loss.message] : []],
    ["Behind", it.behind ? [named(it.behind)] : []],
    [isItemised ? "Why" : "Quota", it.shortfalls.map((row) => ["flavor ", h("b", {}, row.flavor), `: ${row.message}`])],
    ["Checks", it.checks.map((check) => [h("b", {}, check.name), ` is ${check.state}. ${check.message}`])],
    ["Where", where(it.sites)],
    ["Moves to", where(it.movesTo)],
    [it.eviction?.reason === "Moved" ? "Moved" : "Evicted", it.eviction ? [`${span(it.eviction.time, now)} ago: ${it.eviction.message}`] : []],
    ["Held by", othersOf(it.holders, holders, now)],
    [it.victims.every((victim) => victim.moves) ? "Moves" : "Evicts", othersOf(it.victims, victims, now)],
    ["Fix", it.remedies.map((remedy, at) => (at ? `Or: ${remedy}` : remedy))],
    ["Start", it.startNote ? [[when, it.startNote]] : []],
    ["Note", it.notes],
  ];
  const terms = sections.filter(([, lines]) => lines.length > 0);
  return h("dl", {}, terms.flatMap(([term, lines]) => [h("dt", {}, term), h("dd", {}, lines.map((line) => h("div", {}, line)))]));
}

/** @type {(waiting: Waiting, open: string, detail: Detail | null, now: number) => void} */
export function showWaiting(waiting, open, detail, now) {
  const columns = ["Work", "Queue", "Place", "Priority", "Needs", "Waited", "Start", "Why"];
  const lines = waiting.rows.flatMap((work) => {
    const isOpen = idOf(work) === open;
    const row = h(
      "tr",
      { "data-work": idOf(work), class: isOpen && "chosen" },
      h("td", { class: "name" }, h("button", { class: "row", "aria-expanded": String(isOpen) }, named(work))),
      h("td", {}, work.clusterQueue ?? "–"),
      h("td", { class: "tight" }, work.place ? `${count(work.place.position)} of ${count(work.place.of)}` : "–"),
      h("td", {}, work.priority ?? "–"),
      h("td", {}, amounts(work.needs) || "–"),
      h("td", {}, span(work.since, now)),
      h("td", { class: work.estimatedStart ? "tight" : "faint" }, work.estimatedStart ? until(work.estimatedStart, now) : "unknown"),
      h("td", { class: "why" }, badge(work), ` ${gist(work.message)}`),
    );
    const isKnown = isOpen && detail && idOf(detail.explanation) === open;
    return isKnown ? [row, h("tr", { class: "detail" }, h("td", { colspan: columns.length }, explain(detail, now)))] : [row];
  });
  show("waiting", table(columns, lines, "Nothing waits here."));
  show("pager", pager("data-page", waiting));
}

/** @type {(gangs: {total: number, rows: Work[]}, now: number) => void} */
export function showGangs({ total, rows }, now) {
  const lines = rows.map((work) => {
    const fit = work.gang?.fit ?? null;
    const pods = fit === null ? `${work.gang?.running} of ${work.pods} run` : `${fit} of ${work.pods} fit`;
    return h("tr", {}, [named(work), work.clusterQueue ?? "–", pods, span(work.since, now), badge(work)].map((cell) => h("td", {}, cell)));
  });
  show("gangs-title", total > rows.length ? `Gangs, ${rows.length} of ${count(total)}` : "Gangs");
  show("gangs", table(["Gang", "Queue", "Pods", "For", "State"], lines, "There is no gang here."));
}

/** @type {(preemptions: Preemption[], now: number) => void} */
export function showPreemptions(preemptions, now) {
  const lines = preemptions.map(({ time, victim, message }) =>
    h("tr", {}, h("td", { class: "tight" }, `${span(time, now)} ago`), h("td", {}, named(victim)), h("td", {}, message)),
  );
  show("preemptions", table(["When", "Work", "Why"], lines, "No work here has been preempted or moved of late."));
}
