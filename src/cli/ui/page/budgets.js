// Each limit of a Budget: the hours that are spent against the part of its period that has passed.

import { byId, h, pager, show, until } from "./dom.js";

/**
 * @typedef {{hours: number, spent: number, rate: number, runsOut: string | null, message: string}} Limit
 * @typedef {{name: string, subject: string, whenSpent: string, start: string, created: string, fault: string | null, refill: string | null, limit: Limit}} Burn
 */

const [WIDTH, HEIGHT, TOP, BOTTOM] = [260, 96, 12, 80];
const HOUR = 3_600_000;

/** @type {(time: number) => string} */
const date = (time) => new Date(time).toLocaleString("en-GB", { day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit" });

/** @type {(burn: Burn, now: number) => Element} */
function chart({ start, created, refill, limit }, now) {
  const begin = Date.parse(start);
  const end = refill ? Date.parse(refill) : Math.max(limit.runsOut ? Date.parse(limit.runsOut) : 0, now + (now - begin) / 4 + 1);
  const most = Math.max(limit.hours, limit.spent) || 1;
  const x = (/** @type {number} */ time) => (((time - begin) / (end - begin)) * WIDTH).toFixed(1);
  const y = (/** @type {number} */ hours) => (BOTTOM - (Math.min(hours, most) / most) * (BOTTOM - TOP)).toFixed(1);
  const last = limit.runsOut ? Date.parse(limit.runsOut) : end;
  const ahead = limit.spent + (limit.rate * (last - now)) / HOUR;
  return h(
    "svg",
    { width: WIDTH, height: HEIGHT, role: "img", "aria-label": limit.message },
    h("line", { class: "grid", x1: 0, x2: WIDTH, y1: BOTTOM, y2: BOTTOM }),
    refill && h("line", { class: "pace", x1: 0, x2: WIDTH, y1: BOTTOM, y2: y(limit.hours) }),
    h("path", { class: limit.spent < limit.hours ? "used" : "draining", d: `M${x(Math.max(begin, Date.parse(created)))},${BOTTOM}L${x(now)},${y(limit.spent)}V${BOTTOM}Z` }),
    limit.spent < limit.hours && h("line", { class: "ahead", x1: x(now), x2: x(last), y1: y(limit.spent), y2: y(ahead) }),
    h("line", { class: "limit", x1: 0, x2: WIDTH, y1: y(limit.hours), y2: y(limit.hours) }),
    h("text", { x: 0, y: HEIGHT - 3 }, date(begin)),
    h("text", { x: WIDTH, y: HEIGHT - 3, "text-anchor": "end" }, date(end)),
  );
}

/** @type {(budgets: import("./dom.js").Paged<Burn>, now: number) => void} */
export function showBudgets(budgets, now) {
  byId("budgets").hidden = budgets.total === 0;
  show("budgets-pager", pager("budgets", budgets));
  const cards = budgets.rows.map((burn) => {
    const { spent, hours, runsOut, message } = burn.limit;
    const warning = burn.fault ?? (spent >= hours ? `Spent: ${burn.whenSpent}` : runsOut && `Runs out ${until(runsOut, now)}`);
    return h(
      "div",
      {},
      h("p", {}, h("b", {}, burn.name), h("span", { class: "faint" }, ` ${burn.subject}`)),
      chart(burn, now),
      h("p", {}, message),
      h("p", { class: "faint" }, warning && h("span", { class: "fault" }, `${warning}. `), burn.refill ? `Refill ${until(burn.refill, now)}` : "No refill"),
    );
  });
  show("burns", cards);
}
