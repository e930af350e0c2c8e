// One piece of work in depth, in the lines of `muster explain`.

import { amounts, count, h, span, until } from "./dom.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{namespace: string, name: string}} Name
 * @typedef {Name & {workload: string | null, clusterQueue: string | null, localQueue: string | null, priority: number | null,
 *   state: string, since: string, reason: string, message: string, pods: number, needs: Record<string, string>,
 *   place: {position: number, of: number, exact: boolean} | null, estimatedStart: string | null, endsBy: string | null,
 *   gang: {fit: number | null, running: number} | null, progress: {running: number, of: number} | null,
 *   flavors: string[], nodes: string[], madeBy: string | null}} Work
 * @typedef {Name & {priority: number | null, holds: Record<string, string>, endsBy: string | null, nodes: string[],
 *   moves: boolean, message: string}} Other
 * @typedef {{podSet: string, message: string}} Site
 * @typedef {{time: string, reason: string, message: string}} Eviction
 * @typedef {Work & {shortfalls: {flavor: string, message: string}[], isItemised: boolean, holders: Other[],
 *   remainingHolders: number, victims: Other[], checks: {name: string, state: string, message: string}[],
 *   troubles: {pods: number, pod: string | null, message: string, command: string | null}[],
 *   eviction: Eviction | null, remedies: string[], commands: (string | null)[], sites: Site[], movesTo: Site[],
 *   loss: {message: string} | null, behind: Name | null, startNote: string | null, notes: string[]}} Explanation
 * @typedef {{explanation: Explanation, victims: number}} Detail
 */

const MOST_NAMES = 4;

/** @type {(work: Name & {workload: string | null}) => string} */
export const idOf = ({ namespace, name, workload }) => `${namespace}/${workload ?? name}`;

/** @type {(work: Name) => Child[]} */
export const named = (work) => [work.name, h("span", { class: "faint" }, ` ${work.namespace}`)];

/** @type {(names: string[]) => string} */
export const someOf = (names) => names.slice(0, MOST_NAMES).join(", ") + (names.length > MOST_NAMES ? ` and ${count(names.length - MOST_NAMES)} more` : "");

/** @type {(line: string | null) => Child} */
const command = (line) => line && h("code", {}, line);

/** @type {(others: Other[], more: number, now: number) => (Child | Child[])[]} */
function othersOf(others, more, now) {
  const rows = others.map((other) => {
    const end = other.endsBy ? `ends ${until(other.endsBy, now)}` : "no known end";
    const on = other.nodes.length > 0 ? ` on ${someOf(other.nodes)}` : "";
    return [...named(other), `: ${amounts(other.holds)}${on}, priority ${other.priority ?? "unknown"}, ${end}`, other.message && `; ${other.message}`];
  });
  return more > 0 ? [...rows, `and ${count(more)} more, which muster explain -o wide lists`] : rows;
}

/** @type {(detail: Detail, now: number) => Element} */
export function explain({ explanation: it, victims }, now) {
  const when = it.estimatedStart && h("b", {}, `${until(it.estimatedStart, now)}, `);
  const where = (/** @type {Site[]} */ all) => all.map((site) => (all.length > 1 ? `pod set ${site.podSet}: ` : "") + site.message);
  const remedies = (/** @type {boolean} */ areFixes) =>
    it.remedies.flatMap((words, at) => (Boolean(it.commands[at]) === areFixes ? [[words, command(it.commands[at])]] : []));
  const troubles = it.troubles.map(({ pods, pod, message, command: line }) => {
    const which = pod ? pod + (pods > 1 ? ` and ${count(pods - 1)} more` : "") : `${count(pods)} of its pods`;
    return [h("b", {}, which), `: ${message}`, command(line)];
  });
  const queue = [it.clusterQueue && `ClusterQueue ${it.clusterQueue}`, it.localQueue && `LocalQueue ${it.localQueue}`];
  /** @type {[string, (Child | Child[])[]][]} */
  const sections = [
    ["Why", it.isItemised || ["Running", "Moving"].includes(it.state) ? [] : [it.message]],
    ["Pods", troubles],
    ["Lacks", it.loss ? [it.loss.message] : []],
    ["Behind", it.behind ? [named(it.behind)] : []],
    [it.isItemised ? "Why" : "Quota", it.shortfalls.map((row) => ["flavor ", h("b", {}, row.flavor), `: ${row.message}`])],
    ["Checks", it.checks.map((check) => [h("b", {}, check.name), ` is ${check.state}. ${check.message}`])],
    ["Where", it.sites.length > 0 || it.nodes.length === 0 ? where(it.sites) : [someOf(it.nodes)]],
    ["Moves to", where(it.movesTo)],
    ["Queue", [[...queue, it.workload && `Workload ${it.workload}`, it.madeBy && `made by ${it.madeBy}`].filter(Boolean).join(", ")]],
    [it.eviction?.reason === "Moved" ? "Moved" : "Evicted", it.eviction ? [`${span(it.eviction.time, now)} ago: ${it.eviction.message}`] : []],
    ["Held by", othersOf(it.holders, it.remainingHolders, now)],
    [it.victims.every((victim) => victim.moves) ? "Moves" : "Evicts", othersOf(it.victims, victims - it.victims.length, now)],
    ["Fix", remedies(true)],
    ["Advice", remedies(false)],
    ["Start", it.startNote ? [[when, it.startNote]] : []],
    ["Note", it.notes],
  ];
  const terms = sections.filter(([, lines]) => lines.length > 0);
  return h("dl", {}, terms.flatMap(([term, lines]) => [h("dt", {}, term), h("dd", {}, lines.map((line) => h("div", {}, line)))]));
}
