// Usage over time of one queue, or of the queues of one cohort stacked on each other.

import { byId, figure, h, isBytes, show } from "./dom.js";
import { swatch } from "./tree.js";

/**
 * @typedef {import("./tree.js").Quota} Quota
 * @typedef {{name: string, quotas: Quota[], quota: Quota, times: number[], layers: {name: string, values: number[]}[]}} Chart
 */

const MARGIN = { left: 46, right: 10, top: 16, bottom: 22 };
const HEIGHT = 170;
const SHORTEST = 60_000;

/** @type {(most: number, resource: string) => number} */
function tickSize(most, resource) {
  if (isBytes(resource)) return 2 ** Math.ceil(Math.log2(most / 5));
  const power = 10 ** Math.floor(Math.log10(most / 5));
  return Math.max(most >= 2 ? 1 : 0, power * ([1, 2, 5].find((factor) => factor * power >= most / 5) ?? 10));
}

/** @type {(chart: Chart | null) => void} */
export function showChart(chart) {
  const select = /** @type {HTMLSelectElement} */ (byId("quota"));
  select.hidden = !chart;
  show("charted", chart ? `Usage of ${chart.name}` : "Usage");
  if (!chart) return show("chart", h("p", { class: "empty" }, "There is no quota to chart."));
  const { flavor, resource, nominal } = chart.quota;
  show("quota", chart.quotas.map((it) => h("option", { value: `${it.flavor}/${it.resource}` }, `${it.resource} in ${it.flavor}`)));
  select.value = `${flavor}/${resource}`;

  const { times, layers } = chart;
  const [begin, now] = [times[0], times[times.length - 1]];
  const tops = [times.map(() => 0)];
  layers.forEach((layer, below) => tops.push(layer.values.map((value, at) => value + tops[below][at])));

  const width = Math.max(240, byId("chart").clientWidth);
  // Beside the tree, it is as tall as that.
  const isBeside = byId("chart").offsetLeft > byId("tree").offsetLeft;
  const height = Math.max(HEIGHT, isBeside ? byId("tree").offsetHeight - 30 : 0);
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const most = Math.max(nominal ?? 0, ...tops[layers.length]) || 1;
  const length = Math.max(SHORTEST, now - begin);
  const x = (/** @type {number} */ time) => (right - ((now - time) / length) * (right - MARGIN.left)).toFixed(1);
  const y = (/** @type {number} */ units) => Number((bottom - (units / most) * (bottom - MARGIN.top)).toFixed(1));
  const areas = layers.map((_, at) => {
    const edge = tops[at + 1].map((units, step) => `H${x(times[step])}V${y(units)}`).join("");
    return h("path", { class: `series-${at}`, d: `M${x(begin)},${bottom}${edge}V${bottom}Z` });
  });
  const tick = tickSize(most, resource);
  const levels = Array.from({ length: Math.floor(most / tick) + 1 }, (_, at) => at * tick).flatMap((units) => [
    h("line", { class: "grid", x1: MARGIN.left, x2: right, y1: y(units), y2: y(units) }),
    h("text", { x: MARGIN.left - 6, y: y(units) + 4, "text-anchor": "end" }, figure(units, resource)),
  ]);
  const clock = ["start", "middle", "end"].map((anchor, at) => {
    const time = now - length + (length * at) / 2;
    return h("text", { x: x(time), y: height - 5, "text-anchor": anchor }, new Date(time).toLocaleTimeString("en-GB"));
  });
  const limit = nominal
    ? [
        h("line", { class: "limit", x1: MARGIN.left, x2: right, y1: y(nominal), y2: y(nominal) }),
        h("text", { x: right, y: y(nominal) - 5, "text-anchor": "end" }, `quota ${figure(nominal, resource)}`),
      ]
    : [];
  const label = `${resource} in ${flavor} over time, now ${figure(chart.quota.used, resource)}`;
  show(
    "chart",
    h("svg", { width: "100%", height, role: "img", "aria-label": label }, levels, areas.reverse(), limit, clock),
    h("div", { class: "key" }, layers.map((layer, at) => swatch(`series-${at}`, layer.name))),
  );
}
